// Numbers modulo M31 = 2^31 - 1. They lie in [0, M31], so zero has two forms, and all are tight.
// modular.cl has the rest.
typedef uint Part;
typedef uint2 Elem;
typedef uint Factor;  // kept doubled, as Products are
typedef uint2 Twiddle;
constant uint FIELD_BITS = 31;
#define M31 0x7fffffffu

INLINE ulong chunk_of(Elem a, uint i) { return as_ulong(a); }
INLINE Elem with_chunk(Elem a, uint i, ulong chunk) { return as_uint2(chunk); }

INLINE Part folded(uint x) { return min(x, x - M31); }  // from [0, 2 M31]
INLINE Part plus(Part a, Part b) { return folded(a + b); }
INLINE Part minus(Part a, Part b) { return min(a - b, a - b + M31); }
INLINE Part negative(Part a) { return a ^ M31; }
INLINE Part tight(Part a) { return a; }
INLINE Part rotated(Part x, uint by) { return (x << by & M31) | x >> (31 - by); }
INLINE Part times_root_of_half(Part x) { return rotated(x, 15); }
INLINE Factor as_factor(Part a) { return 2 * a; }

// A sum of up to two products and an addend. It is kept doubled, so that the bits which wrap
// around fill a word of their own.
typedef ulong Products;

INLINE Products starting_from(Part addend) { return 2 * addend; }
INLINE Products plus_times(Products sum, Part x, Factor w) { return plus_product(sum, x, w); }
INLINE Products plus_times_part(Products sum, Part x, Part w) { return plus_product(sum, x, 2 * w); }

INLINE Products difference_of_products(Part x, Factor w, Part y, Factor v) {
    return plus_times(plus_times(0, x, w), negative(y), v);
}

INLINE Part total(Products sum) { return plus((uint)sum >> 1, folded(sum >> 32)); }

// The high word counts twice, since 2^32 is 2. It must not be the lowest int.
INLINE Part from_long(long x) {
    const Part high = minus(x >> 32, 0);
    return plus(folded(((uint)x >> 31) + ((uint)x & M31)), plus(high, high));
}

// A digit is below 2^56, so what lies above its lowest 31 bits fits an int.
INLINE Part weighted(Sum digit, uint weight) {
    const Part of_long = plus((uint)digit & M31, minus((long)digit >> 31, 0));
    return rotated(SMALL_BITS < 28 ? minus((uint)digit, 0) : of_long, weight);
}

INLINE int centred(Part x) { return x > M31 / 2 ? x - M31 : x; }

// Give the t nearest to zero for which large + t M61 is `small` here. 1 / M61 is -2.
INLINE int crt_multiple(Part small, long large) {
    const Part gap = minus(from_long(large), small);
    return centred(plus(gap, gap));
}
