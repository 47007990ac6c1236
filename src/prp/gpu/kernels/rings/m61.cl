// The field of 2^61 - 1 alone, for modular.cl.
typedef ulong Part;
typedef ulong2 Elem;
typedef uint Weight;
#define WEIGHT_ORDER 61u

INLINE ulong chunk_of(Elem a, uint i) { return i ? a.y : a.x; }
INLINE Elem with_chunk(Elem a, uint i, ulong chunk) {
    return i ? (Elem)(a.x, chunk) : (Elem)(chunk, a.y);
}

#define plus plus61
#define minus minus61
#define loose_plus loose_plus61
#define loose_minus loose_minus61
#define negative negative61
#define times times61
#define rotated rotate61
#define sum_of_products dot61
#define gap_of_products wedge61

INLINE Part from_digit(long digit) { return from_signed61(digit); }

INLINE long whole_sum(Part x, uint *size, long *excess) {
    const long sum = to_signed61(x);
    *size = abs((int)(sum >> 30));
    return sum;
}
