// By the Chinese remainder theorem, the sum is its residue modulo M61 plus t times M61.
INLINE Whole join(View_m31 small, View_m61 large, Strain *strain) {
    const long residue = unweighted_m61(large.value, large.weight);
    const int t = crt_multiple_m31(rotated_m31(small.value, small.weight), residue);
    note_strain(strain, t * 0x1p-31f);
    return plus_multiple_of_m61(residue, t);
}
