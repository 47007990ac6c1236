// The sum is the nearest whole number.
INLINE Whole join(View_fp64 near, Strain *strain) {
    return lifted_fp64(near.value, near.weight, 0, strain) - ROUNDER_fp64;
}
