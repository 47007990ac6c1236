// Sums and carries as whole numbers in floating point, for a ring that has no finite field.

typedef Sum Whole;  // what a ring's `join` gives

// Any sum that can be rounded has room for its carry.
INLINE void note_carry(Strain *strain, Whole sum, bool big) {}

// The base of a digit, and its inverse.
INLINE Sum base(bool big) { return big ? 2 << SMALL_BITS : 1 << SMALL_BITS; }
INLINE Sum over_base(bool big) {
    return big ? (Sum)1 / (2 << SMALL_BITS) : (Sum)1 / (1 << SMALL_BITS);
}

// Round to nearest: signed digits cancel, so sums grow like sqrt(LENGTH) rather than LENGTH.
INLINE Sum quotient(Sum value, bool big) {
    return fma(value, over_base(big), SUM_ROUNDER) - SUM_ROUNDER;
}

// Leave a true digit in the even word. The odd one keeps the rest, so a carry ends here.
INLINE void absorb(Sums *sums, bool even_big) {
    const Sum high = quotient(sums->even, even_big);
    sums->even = fma(-high, base(even_big), sums->even);
    sums->odd += high;
}

// Take out of a point what does not fit its two digits.
INLINE Sum take_carry(Sums *sums, bool even_big, bool odd_big) {
    const Sum carry = quotient(fma(sums->even, over_base(even_big), sums->odd), odd_big);
    sums->odd = fma(-carry, base(odd_big), sums->odd);
    return carry;
}

INLINE Sum split_point(Sums *sums, Whole even, Whole odd, bool even_big, bool odd_big) {
    sums->even = even;
    sums->odd = odd;
    return take_carry(sums, even_big, odd_big);
}

// Give small ints with the same residues modulo the checksum's prime.
INLINE int residue_of_digit(Sum digit) { return SUM_TO_INT(digit + SUM_ROUNDER); }

INLINE int residue_of_sum(Sum sum) {
    const uint primes = SUM_TO_INT(fma(sum, (Sum)1 / CHECK_PRIME, SUM_ROUNDER));
    return residue_of_digit(sum) - primes * CHECK_PRIME;
}

INLINE int residue_of_whole(Whole whole) { return residue_of_sum(whole); }
