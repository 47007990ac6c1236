// Numbers modulo 2^31 - 1. They lie in [0, M31], so zero has two forms.
#define M31 0x7fffffffu

INLINE uint fold31(uint x) { return min(x, x - M31); }  // from [0, 2 M31]
INLINE uint plus31(uint a, uint b) { return fold31(a + b); }
INLINE uint minus31(uint a, uint b) { return min(a - b, a - b + M31); }
INLINE uint negative31(uint a) { return a ^ M31; }

// Products are doubled, so that the bits which wrap around fill a word of their own.
INLINE uint times31(uint a, uint b) {
    const uint2 twice = as_uint2(plus_product(0, 2 * a, b));
    return plus31(twice.x >> 1, twice.y);
}

// a b + c d
INLINE uint dot31(uint a, uint b, uint c, uint d) {
    const uint2 twice = as_uint2(plus_product(plus_product(0, 2 * a, b), 2 * c, d));
    return plus31(twice.x >> 1, fold31(twice.y));
}

// a b - c d
INLINE uint wedge31(uint a, uint b, uint c, uint d) { return dot31(a, b, c, negative31(d)); }

INLINE uint rotate31(uint x, uint by) { return (x << by & M31) | x >> (31 - by); }
INLINE uint from_signed31(int x) { return minus31(x, 0); }
INLINE int to_signed31(uint x) { return x > M31 / 2 ? x - M31 : x; }
