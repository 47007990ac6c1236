// Single precision, for floating.cl.
typedef float Part;
typedef float2 Elem;
#define ROOT_OF_HALF M_SQRT1_2_F

INLINE ulong chunk_of(Elem a, uint i) { return as_ulong(a); }
INLINE Elem with_chunk(Elem a, uint i, ulong chunk) { return as_float2(chunk); }

// Adding 1.5 * 2^23 rounds any number below 2^22 to a whole one.
#define ROUNDER 12582912.0f
#define ROUNDER_HIGH_WORD 0x4b400000u
#define EXPONENT_SHIFT 23

INLINE uint high_word(Part x) { return as_uint(x); }
INLINE Part with_high_word(Part x, uint word) { return as_float(word); }
INLINE float from_high_word(uint word) { return as_float(word); }
