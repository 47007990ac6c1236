// The sum is its residue plus k times M61. The floats estimate sum / M61, and so tell k.
INLINE Whole join(View_fp32 near, View_m61 large, Strain *strain) {
    const long residue = unweighted_m61(large.value, large.weight);
    const float share = as_int2(residue).y * 0x1p-29f;  // residue / M61
    const int k = lifted_to_int_fp32(lifted_fp32(near.value, near.weight, share, strain));
    return plus_multiple_of_m61(residue, k);
}
