// Both fields at once, for modular.cl. Together they tell a sum of 92 bits.
typedef ulong2 Part;  // modulo M61, and modulo M31
typedef struct { ulong x61, y61; uint x31, y31; } Elem;
typedef uint2 Weight;
#define WEIGHT_ORDER ((uint2)(61, 31))

INLINE Part real(Elem a) { return (Part)(a.x61, a.x31); }
INLINE Part imag(Elem a) { return (Part)(a.y61, a.y31); }

INLINE Elem point(Part x, Part y) {
    const Elem a = {x.x, y.x, (uint)x.y, (uint)y.y};
    return a;
}

INLINE ulong chunk_of(Elem a, uint i) {
    return i == 0 ? a.x61 : i == 1 ? a.y61 : as_ulong((uint2)(a.x31, a.y31));
}

INLINE Elem with_chunk(Elem a, uint i, ulong chunk) {
    const uint2 small = i == 2 ? as_uint2(chunk) : (uint2)(a.x31, a.y31);
    return point((Part)(i == 0 ? chunk : a.x61, small.x), (Part)(i == 1 ? chunk : a.y61, small.y));
}

INLINE Part plus(Part a, Part b) { return (Part)(plus61(a.x, b.x), plus31(a.y, b.y)); }
INLINE Part minus(Part a, Part b) { return (Part)(minus61(a.x, b.x), minus31(a.y, b.y)); }
INLINE Part loose_plus(Part a, Part b) { return (Part)(loose_plus61(a.x, b.x), plus31(a.y, b.y)); }
INLINE Part loose_minus(Part a, Part b) {
    return (Part)(loose_minus61(a.x, b.x), minus31(a.y, b.y));
}
INLINE Part times(Part a, Part b) { return (Part)(times61(a.x, b.x), times31(a.y, b.y)); }
INLINE Part negative(Part a) { return (Part)(negative61(a.x), negative31(a.y)); }

INLINE Part sum_of_products(Part a, Part b, Part c, Part d) {
    return (Part)(dot61(a.x, b.x, c.x, d.x), dot31(a.y, b.y, c.y, d.y));
}

INLINE Part gap_of_products(Part a, Part b, Part c, Part d) {
    return (Part)(wedge61(a.x, b.x, c.x, d.x), wedge31(a.y, b.y, c.y, d.y));
}

INLINE Part rotated(Part x, Weight by) { return (Part)(rotate61(x.x, by.x), rotate31(x.y, by.y)); }

INLINE Part from_digit(long digit) {
    return (Part)(from_signed61(digit), plus31((uint)digit & M31, from_signed31(digit >> 31)));
}

// The sum is r + t M61 for the larger residue r, and 1 / M61 is -2 modulo M31.
INLINE long whole_sum(Part x, uint *size, long *excess) {
    const uint gap = minus31(plus31((uint)x.x & M31, x.x >> 31), x.y);
    const int t = to_signed31(plus31(gap, gap));
    const long rest = (long)x.x - t;
    *size = abs(t);
    *excess = (rest >> (SMALL_BITS + 1)) + ((ulong)t << (60 - SMALL_BITS));
    return rest & ((2L << SMALL_BITS) - 1);
}

// A matrix holds one field after the other, and the product pass takes them one at a time.
#define LARGE(matrix) ((global ulong2 *)(matrix))
#define SMALL(matrix) ((global uint2 *)(LARGE(matrix) + MATRIX_POINTS))

INLINE Elem load_point(global const Elem *matrix, size_t at) {
    const ulong2 large = LARGE(matrix)[at];
    const uint2 small = SMALL(matrix)[at];
    return point((Part)(large.x, small.x), (Part)(large.y, small.y));
}

INLINE void store_point(global Elem *matrix, size_t at, Elem a) {
    LARGE(matrix)[at] = (ulong2)(a.x61, a.y61);
    SMALL(matrix)[at] = (uint2)(a.x31, a.y31);
}

INLINE void prefetch_point(global const Elem *matrix, size_t at) {
    prefetch_line(LARGE(matrix) + at);
    prefetch_line(SMALL(matrix) + at);
}
