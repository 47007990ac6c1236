// Complex floating-point arithmetic, and the way between it and whole digits.

INLINE Elem add(Elem a, Elem b) { return a + b; }
INLINE Elem sub(Elem a, Elem b) { return a - b; }
INLINE Elem conjugate(Elem a) { return (Elem)(a.x, -a.y); }
INLINE Elem times_minus_i(Elem a) { return (Elem)(a.y, -a.x); }
INLINE Elem scale(Elem a, Part s) { return a * s; }
INLINE Elem scale_add(Elem a, Part s, Elem c) { return (Elem)(fma(a.x, s, c.x), fma(a.y, s, c.y)); }
INLINE Elem plus_real(Elem a, Part x) { return (Elem)(a.x + x, a.y); }

#define loose_add add
#define loose_sub sub

INLINE Elem mul(Elem a, Elem b) {
    return (Elem)(fma(a.x, b.x, -a.y * b.y), fma(a.x, b.y, a.y * b.x));
}

INLINE Elem mul_add(Elem a, Elem b, Elem c) {
    return (Elem)(fma(a.x, b.x, fma(-a.y, b.y, c.x)), fma(a.x, b.y, fma(a.y, b.x, c.y)));
}

INLINE Elem times_eighth_root(Elem a) { return mul(a, (Elem)(ROOT_OF_HALF, -ROOT_OF_HALF)); }

typedef Part Weight;
typedef Part Sum;  // a convolution sum or a carry: a whole number, and small enough to be exact

// Halving a weight or its inverse only steps an exponent, which spares the floating-point unit.
INLINE Weight join_weights(Weight a, Weight b, bool wrapped, bool inverse) {
    const Weight weight = a * b;
    uint word = high_word(weight);
    if (wrapped) word += inverse ? 1 << EXPONENT_SHIFT : -(1 << EXPONENT_SHIFT);
    return with_high_word(weight, word);
}

INLINE Part weigh(Sum digit, Weight weight) { return digit * weight; }

// High words: they order like their numbers do, and NaN counts as huge.
typedef struct { uint worst, stray_bits; } Strain;

INLINE Sum unweigh(Part weighted, Weight weight, Strain *strain, Sum *excess) {
    const Part lifted = fma(weighted, weight, ROUNDER), sum = lifted - ROUNDER;
    strain->worst = max(strain->worst, high_word(fma(weighted, weight, -sum)) & 0x7fffffffu);
    strain->stray_bits |= high_word(lifted) ^ ROUNDER_HIGH_WORD;
    return sum;
}

// A sum that is too large can show no round-off at all, but it changes the exponent of `lifted`.
INLINE float worst_strain(Strain strain) {
    return strain.stray_bits >> EXPONENT_SHIFT ? INFINITY : from_high_word(strain.worst);
}

// The base of a digit, and its inverse.
INLINE Part base(bool big) { return big ? 2 << SMALL_BITS : 1 << SMALL_BITS; }
INLINE Part over_base(bool big) {
    return big ? (Part)1 / (2 << SMALL_BITS) : (Part)1 / (1 << SMALL_BITS);
}

// Round to nearest: signed digits cancel, so sums grow like sqrt(LENGTH) rather than LENGTH.
INLINE Sum quotient(Sum value, bool big) { return fma(value, over_base(big), ROUNDER) - ROUNDER; }
INLINE Sum less_multiple(Sum value, Sum multiple, bool big) {
    return fma(-multiple, base(big), value);
}
INLINE Sum plus_fraction(Sum high, Sum low, bool big) { return fma(low, over_base(big), high); }
