// The sum is the number nearest to zero that has this residue.
INLINE Whole join(View_m61 large, Strain *strain) {
    const long sum = tight_m61(unweighted_m61(large.value, large.weight));
    note_strain(strain, as_int2(sum).y * 0x1p-29f);
    return plus_multiple_of_m61(sum, 0);
}
