// Complex double-precision arithmetic, and the way between it and whole digits.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef double Part;
typedef double2 Elem;
#define as_part as_double

// UNIT_ROOTS[n][j] = exp(-2 pi i j / n)
constant Part UNIT_ROOTS[MAX_RADIX + 1][MAX_RADIX][2] = UNIT_ROOT_VALUES;

INLINE Elem unit_root(uint order, uint j) {
    return (Elem)(UNIT_ROOTS[order][j][0], UNIT_ROOTS[order][j][1]);
}

INLINE Elem add(Elem a, Elem b) { return a + b; }
INLINE Elem sub(Elem a, Elem b) { return a - b; }
INLINE Elem conjugate(Elem a) { return (Elem)(a.x, -a.y); }
INLINE Elem times_minus_i(Elem a) { return (Elem)(a.y, -a.x); }
INLINE Elem scale(Elem a, Part s) { return a * s; }
INLINE Elem scale_add(Elem a, Part s, Elem c) { return (Elem)(fma(a.x, s, c.x), fma(a.y, s, c.y)); }

INLINE Elem mul(Elem a, Elem b) {
    return (Elem)(fma(a.x, b.x, -a.y * b.y), fma(a.x, b.y, a.y * b.x));
}

INLINE Elem mul_add(Elem a, Elem b, Elem c) {
    return (Elem)(fma(a.x, b.x, fma(-a.y, b.y, c.x)), fma(a.x, b.y, fma(a.y, b.x, c.y)));
}

// (1 + w) / 4, given w / 4.
INLINE Elem plus_quarter(Elem quarter_w) { return (Elem)(quarter_w.x + 0.25, quarter_w.y); }
INLINE Elem quarter(Elem a) { return a * 0.25; }

// A convolution sum or a carry: a whole number, which a double holds exactly.
typedef double Sum;

// Halving or doubling a weight only steps its exponent, which spares the FP64 unit.
INLINE Part wrap_weight(Part weight, bool wrapped, bool inverse) {
    int2 words = as_int2(weight);
    if (wrapped) words.y += inverse ? 1 << 20 : -(1 << 20);
    return as_double(words);
}

INLINE Part weigh(Sum digit, Part weight) { return digit * weight; }

// The high words of doubles: they order like the doubles do, and NaN counts as huge.
typedef struct { uint worst, stray_bits; } Roundoff;

// Adding 1.5 * 2^52 rounds any number below 2^51 to a whole one.
#define ROUNDER 6755399441055744.0
#define ROUNDER_HIGH_WORD 0x43380000u  // as_uint2 of a constant crashes rusticl's compiler

INLINE Sum unweigh(Part weighted, Part weight, Roundoff *roundoff) {
    const Part lifted = fma(weighted, weight, ROUNDER), sum = lifted - ROUNDER;
    roundoff->worst = max(roundoff->worst, as_uint2(fma(weighted, weight, -sum)).y & 0x7fffffffu);
    roundoff->stray_bits |= as_uint2(lifted).y ^ ROUNDER_HIGH_WORD;
    return sum;
}

// A sum past 2^51 can show no round-off at all, but it changes the exponent of `lifted`.
INLINE uint worst_roundoff(Roundoff roundoff) {
    return roundoff.stray_bits >> 20 ? 0x7ff00000u : roundoff.worst;
}

// The base of a digit, and its inverse.
INLINE Part base(bool big) { return big ? 2 << SMALL_BITS : 1 << SMALL_BITS; }
INLINE Part over_base(bool big) { return big ? 0.5 / (1 << SMALL_BITS) : 1.0 / (1 << SMALL_BITS); }

// Round to nearest: signed digits cancel, so sums grow like sqrt(LENGTH) rather than LENGTH.
INLINE Sum quotient(Sum value, bool big) { return fma(value, over_base(big), ROUNDER) - ROUNDER; }
INLINE Sum less_multiple(Sum value, Sum multiple, bool big) {
    return fma(-multiple, base(big), value);
}
INLINE Sum plus_fraction(Sum high, Sum low, bool big) { return fma(low, over_base(big), high); }
