// Numbers modulo 2^31 - 1. They lie in [0, M31], so zero has two forms.
#define M31 0x7fffffffu

INLINE uint fold31(uint x) { return min(x, x - M31); }  // from [0, 2 M31]
INLINE uint plus31(uint a, uint b) { return fold31(a + b); }
INLINE uint minus31(uint a, uint b) { return min(a - b, a - b + M31); }
INLINE uint negative31(uint a) { return a ^ M31; }

INLINE uint times31(uint a, uint b) {
    const ulong product = plus_product(0, a, b);
    return plus31((uint)product & M31, product >> 31);
}

// a b + c d
INLINE uint dot31(uint a, uint b, uint c, uint d) {
    const ulong total = plus_product(plus_product(0, a, b), c, d);
    return plus31((uint)total & M31, fold31((uint)(total >> 31)));
}

INLINE uint rotate31(uint x, uint places) { return (x << places & M31) | x >> (31 - places); }
INLINE uint from_signed31(int x) { return minus31(x, 0); }
INLINE int to_signed31(uint x) { return x > M31 / 2 ? x - M31 : x; }
