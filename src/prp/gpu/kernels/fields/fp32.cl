// Single precision. floating.cl has the rest.
typedef float Part;
typedef float2 Elem;
constant Part ROOT_OF_HALF = M_SQRT1_2_F;

INLINE ulong chunk_of(Elem a, uint i) { return as_ulong(a); }
INLINE Elem with_chunk(Elem a, uint i, ulong chunk) { return as_float2(chunk); }

// Adding 1.5 * 2^23 rounds any number below 2^22 to a whole one, which is then the low bits.
constant Part ROUNDER = 12582912.0f;
constant uint ROUNDER_HIGH_WORD = 0x4b400000u;
constant uint EXPONENT_SHIFT = 23;

INLINE uint high_word(Part x) { return as_uint(x); }
INLINE Part with_high_word(Part x, uint word) { return as_float(word); }
INLINE int lifted_to_int(Part lifted) { return as_uint(lifted) - ROUNDER_HIGH_WORD; }

// A float keeps only 24 bits, and gaming cards are slow to convert from 64. So a long digit first
// drops the low bits that do not fit an int. It may be four times as large as a true digit.
INLINE Part from_digit(Sum digit) {
    const uint dropped = SMALL_BITS > 28 ? SMALL_BITS - 28 : 0;
    return HAS_FINITE_FIELD ? (int)((long)digit >> dropped) * (float)(1 << dropped) : digit;
}

INLINE void note_roundoff(Strain *strain, Part error) { note_strain(strain, error); }
