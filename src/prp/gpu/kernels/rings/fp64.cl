// Double precision, for floating.cl.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef double Part;
typedef double2 Elem;
#define ROOT_OF_HALF M_SQRT1_2

INLINE ulong chunk_of(Elem a, uint i) { return as_ulong(i ? a.y : a.x); }
INLINE Elem with_chunk(Elem a, uint i, ulong chunk) {
    return i ? (Elem)(a.x, as_double(chunk)) : (Elem)(as_double(chunk), a.y);
}

// Adding 1.5 * 2^52 rounds any number below 2^51 to a whole one.
#define ROUNDER 6755399441055744.0
#define ROUNDER_HIGH_WORD 0x43380000u  // as_uint2 of a constant crashes rusticl's compiler
#define EXPONENT_SHIFT 20              // in the high word

INLINE uint high_word(Part x) { return as_uint2(x).y; }
INLINE Part with_high_word(Part x, uint word) { return as_double((uint2)(as_uint2(x).x, word)); }
INLINE float from_high_word(uint word) { return as_double((uint2)(0, word)); }
