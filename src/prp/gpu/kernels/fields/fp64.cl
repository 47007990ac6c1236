// Double precision. floating.cl has the rest.
typedef double Part;
typedef double2 Elem;
constant Part ROOT_OF_HALF = M_SQRT1_2;

INLINE ulong chunk_of(Elem a, uint i) { return as_ulong(i ? a.y : a.x); }
INLINE Elem with_chunk(Elem a, uint i, ulong chunk) {
    return i ? (Elem)(a.x, as_double(chunk)) : (Elem)(as_double(chunk), a.y);
}

// Adding 1.5 * 2^52 rounds any number below 2^51 to a whole one.
constant Part ROUNDER = 6755399441055744.0;
constant uint ROUNDER_HIGH_WORD = 0x43380000u;
constant uint EXPONENT_SHIFT = 20;  // in the high word

INLINE uint high_word(Part x) { return as_uint2(x).y; }
INLINE Part with_high_word(Part x, uint word) { return as_double((uint2)(as_uint2(x).x, word)); }
INLINE int lifted_to_int(Part lifted) { return as_uint2(lifted).x; }  // its low 32 bits
INLINE Part from_digit(Sum digit) { return digit; }

// High words order like their numbers do, and comparing them spares the double-precision unit.
INLINE void note_roundoff(Strain *strain, Part error) {
    strain->worst_high_word = max(strain->worst_high_word, high_word(error) & 0x7fffffffu);
}
