// Sums and carries as 64-bit integers, for a ring with a finite field.

// What a ring's `join` gives: the sum is low + high 2^61, which may be far too long for a Sum.
typedef struct { Sum low, high; } Whole;

INLINE Whole plus_multiple_of_m61(Sum residue, Sum multiple) {
    const Whole whole = {residue - multiple, multiple};
    return whole;
}

// With three fields a carry, which is high 2^(61 - bits), can be so large that three times it does
// not fit a long. That is a strain of 0.5.
INLINE void note_carry(Strain *strain, Whole sum, bool big) {
    if (FIELDS < 3) return;
    const float scale = 0x1.8p30f / (1L << SMALL_BITS);
    note_strain(strain, (int)((sum.high + 0x80000000L) >> 32) * (big ? scale / 2 : scale));
}

// Split a number into the digit nearest to zero, which is left in its place, and a carry.
// Signed digits cancel, so sums grow like sqrt(LENGTH) rather than LENGTH.
INLINE Sum take_digit(Sum *number, bool big) {
    const Sum half_base = big ? 1L << SMALL_BITS : 1L << (SMALL_BITS - 1);
    const Sum mask = big ? (2L << SMALL_BITS) - 1 : (1L << SMALL_BITS) - 1;
    const Sum raised = *number + half_base;
    *number = (raised & mask) - half_base;
    return raised >> (SMALL_BITS + big);
}

// Leave a true digit in the even word. The odd one keeps the rest, so a carry ends here.
INLINE void absorb(Sums *sums, bool even_big) { sums->odd += take_digit(&sums->even, even_big); }

// Take out of a point what does not fit its two digits.
INLINE Sum take_carry(Sums *sums, bool even_big, bool odd_big) {
    absorb(sums, even_big);
    return take_digit(&sums->odd, odd_big);
}

INLINE Sum split_point(Sums *sums, Whole even, Whole odd, bool even_big, bool odd_big) {
    sums->even = even.low;
    sums->odd = odd.low + (even.high << (61 - SMALL_BITS - even_big));
    return take_carry(sums, even_big, odd_big) + (odd.high << (61 - SMALL_BITS - odd_big));
}

// Give ints that are the numbers divided by 2^32, modulo the checksum's prime.
INLINE int residue_of_digit(Sum digit) { return montgomery(digit); }
INLINE int residue_of_sum(Sum sum) { return montgomery(sum); }

INLINE int residue_of_whole(Whole whole) {
    if (FIELDS < 3) return montgomery(plus_signed_product(whole.low, whole.high, TWO_TO_61));
    return montgomery(plus_signed_product(whole.low, montgomery(whole.high), TWO_TO_93));
}
