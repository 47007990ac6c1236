// The sum is the number nearest to zero that has this residue.
INLINE Whole join(View_m31 small, Strain *strain) {
    const int sum = centred_m31(rotated_m31(small.value, small.weight));
    note_strain(strain, sum * 0x1p-31f);
    return plus_multiple_of_m61(sum, 0);
}
