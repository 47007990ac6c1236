// The finite fields tell the sum modulo M31 M61, as in m31m61.cl. The floats estimate the sum
// divided by that, and so tell how many times k it is to be added.
INLINE Whole join(View_fp32 near, View_m31 small, View_m61 large, Strain *strain) {
    const long residue = unweighted_m61(large.value, large.weight);
    const int t = crt_multiple_m31(rotated_m31(small.value, small.weight), residue);
    const int k = lifted_to_int_fp32(lifted_fp32(near.value, near.weight, t * 0x1p-31f, strain));
    return plus_multiple_of_m61(residue, t + (long)k * M31);
}

// Three times the carry, which is high 2^(61 - bits), must fit a long. At 0.5 it would not.
INLINE void note_carry(Strain *strain, Whole sum, bool big) {
    const float scale = 0x1.8p30f / (1L << SMALL_BITS);
    note_strain(strain, (int)((sum.high + 0x80000000L) >> 32) * (big ? scale / 2 : scale));
}
