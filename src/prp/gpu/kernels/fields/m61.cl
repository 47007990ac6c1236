// Numbers modulo 2^61 - 1. They lie in [0, M61 + 7], where one fold puts any 64 bits.
// A loose number has not been folded yet, and lies in [0, 3 M61 + 7].
#define M61 0x1fffffffffffffffUL

INLINE ulong fold61(ulong x) { return (x & M61) + (x >> 61); }
INLINE ulong loose_plus61(ulong a, ulong b) { return a + b; }
INLINE ulong loose_minus61(ulong a, ulong b) { return a - b + 2 * M61; }

// These take loose numbers too.
INLINE ulong plus61(ulong a, ulong b) { return fold61(a + b); }
INLINE ulong minus61(ulong a, ulong b) { return fold61(a - b + 4 * M61); }
INLINE ulong negative61(ulong a) { return minus61(0, a); }

INLINE uint2 halves61(ulong x) { return (uint2)((uint)x & 0x7fffffffu, (uint)(x >> 31)); }

// Products are made from halves of 31 and 30 bits. The cross terms stand at 2^31, and the high
// halves meet at 2^62, which is 2. With two products, nothing here reaches 2^64, even if one
// factor is as large as 2 M61.
INLINE ulong plus_cross(ulong sum, ulong a, ulong b) {
    const uint2 s = halves61(a), t = halves61(b);
    return plus_product(plus_product(sum, s.x, t.y), s.y, t.x);
}

INLINE ulong plus_outer(ulong sum, ulong a, ulong b) {
    const uint2 s = halves61(a), t = halves61(b);
    return plus_product(plus_product(sum, s.x, t.x), 2 * s.y, t.y);
}

INLINE ulong placed(ulong cross) { return plus_product(cross >> 30, cross & 0x3fffffff, 1u << 31); }

INLINE ulong times61(ulong a, ulong b) {
    return fold61(plus_outer(placed(plus_cross(0, a, b)), a, b));
}

// a b + c d
INLINE ulong dot61(ulong a, ulong b, ulong c, ulong d) {
    const ulong cross = plus_cross(plus_cross(0, a, b), c, d);
    return fold61(plus_outer(plus_outer(placed(cross), a, b), c, d));
}

// a b - c d
INLINE ulong wedge61(ulong a, ulong b, ulong c, ulong d) { return dot61(a, b, c, 2 * M61 - d); }

INLINE ulong rotate61(ulong x, uint by) { return (x << by & M61) + (x >> (61 - by)); }
INLINE ulong from_signed61(long x) { return x + (x >> 63 & M61); }
INLINE long to_signed61(ulong x) { return x > M61 / 2 ? x - M61 : x; }
