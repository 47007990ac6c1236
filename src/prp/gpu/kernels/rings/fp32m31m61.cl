// The finite fields tell the sum modulo M31 M61, as in m31m61.cl. The floats estimate the sum
// divided by that, and so tell how many times k it is to be added.
INLINE Whole join(View_fp32 near, View_m31 small, View_m61 large, Strain *strain) {
    const long residue = unweighted_m61(large.value, large.weight);
    const int t = crt_multiple_m31(rotated_m31(small.value, small.weight), residue);
    const int k = lifted_to_int_fp32(lifted_fp32(near.value, near.weight, t * 0x1p-31f, strain));
    return plus_multiple_of_m61(residue, t + (long)k * M31);
}
