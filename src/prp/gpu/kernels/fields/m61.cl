// Numbers modulo M61 = 2^61 - 1. modular.cl has the rest.
//
// They are signed, and additions do not reduce them. Sizes below are in units of U = 2^60, so a
// long holds 8. A *tight* number is at most 1.07, and a *loose* one at most 6.5. Every function
// that multiplies or rotates gives a tight number. butterfly.cl keeps its sums loose.
typedef long Part;
typedef long2 Elem;
constant uint FIELD_BITS = 61;
#define M61 0x1fffffffffffffffL
#define U 0x1000000000000000L

// A factor w is kept in limbs, with w = s0 + s1 2^30 and w 2^32 = s2 + s3 2^30. A loose number x
// is two ints, x0 + x1 2^32, so x w = (x0 s0 + x1 s2) + (x0 s1 + x1 s3) 2^30.
// The low limbs are at most 2^29 and the high ones 2^30, so the two sums are at most 1.9 and 3.7.
typedef int4 Factor;
typedef int8 Twiddle;

INLINE ulong chunk_of(Elem a, uint i) { return i ? a.y : a.x; }
INLINE Elem with_chunk(Elem a, uint i, ulong chunk) {
    return i ? (Elem)(a.x, chunk) : (Elem)(chunk, a.y);
}

INLINE Part plus(Part a, Part b) { return a + b; }
INLINE Part minus(Part a, Part b) { return a - b; }
INLINE Part negative(Part a) { return -a; }

// Adding BIAS makes any number of size under 7 positive. `folded` takes BIAS away again.
#define BIAS ((ulong)U + 3 * M61)
INLINE Part folded(ulong biased) { return (biased & M61) - U + (biased >> 61); }
INLINE Part tight(Part a) { return folded(a + BIAS); }

INLINE int signed_low_bits(uint x, uint bits) { return (int)(x << (32 - bits)) >> (32 - bits); }

// Give x 2^by. The result is at most 1 + |x| 2^(by - 61). The low 61 bits are read as a signed
// number, so if that is negative, 2^61 = 1 makes up for it.
INLINE Part rotated(Part x, uint by) {
    const uint2 low = halves(shift_left(x, by));
    const int upper = signed_low_bits(low.y, 29);
    return joined(low.x, upper) + shift_right(x, 61 - by) + ((uint)upper >> 31);
}

// This is `rotated` by 30, in fewer steps.
INLINE Part times_root_of_half(Part x) {
    const long raised = x + (1 << 30);
    return plus_product((raised >> 31) - U, halves(raised).x & 0x7fffffff, 1 << 30);
}

// A digit is below 2^56, so this is tight.
INLINE Part weighted(Sum digit, uint weight) { return rotated(digit, weight); }

// For a loose x, this is loose.
INLINE Part unweighted(Part x, uint by) { return (shift_left(x, by) & M61) + shift_right(x, 61 - by); }

// Give s0 and s1 of a tight number.
INLINE int2 limbs(Part w) { return (int2)(signed_low_bits(w, 30), (w + (1 << 29)) >> 30); }

// w 2^32 is 2 s1 + 4 s0 2^30. What overflows either of those limbs goes round into the other.
INLINE Factor as_factor(Part w) {
    const int2 s = limbs(w), overflow = (s + (1 << 28)) >> 29;
    return (Factor)(s, signed_low_bits(2u * s.y, 30) + overflow.x,
                    signed_low_bits(4u * s.x, 31) + overflow.y);
}

// A sum of products, which stands for low + high 2^30. Both start from a bias that keeps them
// positive. That of the high sum is 2^63, which adds 2^93 = 2^32 to the total.
typedef struct { ulong low, high; } Products;

INLINE Products starting_from(Part addend) {
    const Products sums = {addend + BIAS - (1UL << 32), 1UL << 63};
    return sums;
}

INLINE Products plus_limbs_times(Products sums, int x0, int x1, Factor w) {
    sums.low = plus_signed_product(plus_signed_product(sums.low, x0, w.s0), x1, w.s2);
    sums.high = plus_signed_product(plus_signed_product(sums.high, x0, w.s1), x1, w.s3);
    return sums;
}

INLINE int upper_int(Part x) { return as_int2(x).y + ((uint)x >> 31); }

INLINE Products plus_times(Products sums, Part x, Factor w) {
    return plus_limbs_times(sums, x, upper_int(x), w);
}

// Give x w - y v. Where a sum can be negated for free, y v is added up first, from the opposite
// bias. Elsewhere that would take more registers than to negate y.
INLINE Products difference_of_products(Part x, Factor w, Part y, Factor v) {
    const Products bias = starting_from(0), opposite = {-bias.low, -bias.high};
    if (!NEGATES_FOR_FREE) return plus_times(plus_times(bias, x, w), negative(y), v);
    Products sums = plus_times(opposite, y, v);
    sums.low = plus_signed_product(signed_product_minus(sums.low, x, w.s0), upper_int(x), w.s2);
    sums.high = plus_signed_product(signed_product_minus(sums.high, x, w.s1), upper_int(x), w.s3);
    return sums;
}

// For a tight w and an x of at most 2.2, which is cut at bit 31: w 2^31 is s1 + 2 s0 2^30.
// The low sum grows by at most 1 + 0.54 |x|, and the high one by 2.2 + 0.5 |x|.
INLINE Products plus_times_part(Products sums, Part x, Part w) {
    const int2 s = limbs(w);
    return plus_limbs_times(sums, x & 0x7fffffff, x >> 31, (Factor)(s, s.y, 2 * s.x));
}

// The high sum's upper word stands at 2^62, which is 2, and its lower word adds from 0 to 4. So
// with BIAS, which is 7, the addend and the low sum together may be of any size under 5.
INLINE Part total(Products sums) {
    const uint2 high = halves(sums.high);
    const ulong most = plus_product(sums.low, high.x, 1 << 30);
    // This is `folded` plus twice the upper word, in three terms, which a card can add at once.
    // A wide product by 2 would cost as much as four other instructions.
    return (most & M61) + joined(high.y, -U >> 32) + (high.y + (halves(most).y >> 29));
}
