// The field of 2^31 - 1 alone, for modular.cl.
typedef uint Part;
typedef uint2 Elem;
typedef uint Weight;
#define WEIGHT_ORDER 31u

INLINE ulong chunk_of(Elem a, uint i) { return as_ulong(a); }
INLINE Elem with_chunk(Elem a, uint i, ulong chunk) { return as_uint2(chunk); }

#define plus plus31
#define minus minus31
#define loose_plus plus31
#define loose_minus minus31
#define negative negative31
#define times times31
#define rotated rotate31
#define sum_of_products dot31
#define gap_of_products wedge31

INLINE Part from_digit(long digit) { return from_signed31(digit); }

INLINE long whole_sum(Part x, uint *size, long *excess) {
    const int sum = to_signed31(x);
    *size = abs(sum);
    return sum;
}
