// What a transform needs of a field, in complex floating point. Nothing needs reducing here.
typedef Part Factor;
typedef Elem Twiddle;
typedef Part Weight;

INLINE Elem add(Elem a, Elem b) { return a + b; }
INLINE Elem sub(Elem a, Elem b) { return a - b; }
INLINE Elem reduced(Elem a) { return a; }
INLINE Elem conjugate(Elem a) { return (Elem)(a.x, -a.y); }
INLINE Elem times_minus_i(Elem a) { return (Elem)(a.y, -a.x); }
INLINE Elem times_eighth_root(Elem a) { return (Elem)(a.x + a.y, a.y - a.x) * ROOT_OF_HALF; }
INLINE Elem shifted_down(Elem a, uint bits) { return a * ((Part)1 / (1 << bits)); }
INLINE Elem scale(Elem a, Factor s) { return a * s; }
INLINE Elem scale_add(Elem a, Factor s, Elem c) { return (Elem)(fma(a.x, s, c.x), fma(a.y, s, c.y)); }

INLINE Elem scale_two_add(Elem a, Factor s, Elem b, Factor t, Elem c) {
    return scale_add(b, t, scale_add(a, s, c));
}

INLINE Elem mul(Elem a, Elem b) {
    return (Elem)(fma(a.x, b.x, -a.y * b.y), fma(a.x, b.y, a.y * b.x));
}

INLINE Elem mul_add(Elem a, Elem b, Elem c) {
    return (Elem)(fma(a.x, b.x, fma(-a.y, b.y, c.x)), fma(a.x, b.y, fma(a.y, b.x, c.y)));
}

INLINE Elem squared(Elem a) { return (Elem)(fma(a.x, a.x, -a.y * a.y), (a.x + a.x) * a.y); }

INLINE Elem square_add(Elem a, Elem c) {
    return (Elem)(fma(a.x, a.x, fma(-a.y, a.y, c.x)), fma(a.x + a.x, a.y, c.y));
}

INLINE Elem twiddled(Elem a, Twiddle w, bool conjugated) {
    return mul(a, conjugated ? conjugate(w) : w);
}

INLINE Twiddle nudged(Elem root, Twiddle nudge) { return mul_add(root, nudge, root); }

// Halving or doubling a weight only steps its exponent, which spares the floating-point unit.
INLINE Weight join_weights(Weight a, Weight b, bool wrapped, bool inverse) {
    const Weight weight = a * b;
    uint word = high_word(weight);
    if (wrapped) word += inverse ? 1 << EXPONENT_SHIFT : -(1 << EXPONENT_SHIFT);
    return with_high_word(weight, word);
}

INLINE Part weighted(Sum digit, Weight weight) { return from_digit(digit) * weight; }

// Round value * weight - less to a whole number, and give that plus ROUNDER.
// A number that is too large can show no round-off at all, but it changes that sum's exponent.
INLINE Part lifted(Part value, Weight weight, Part less, Strain *strain) {
    const Part near = fma(value, weight, -less);
    const Part result = HAS_FINITE_FIELD ? near + ROUNDER : fma(value, weight, ROUNDER);
    const Part whole = result - ROUNDER;
    note_roundoff(strain, HAS_FINITE_FIELD ? near - whole : fma(value, weight, -whole));
    strain->stray_bits |= (high_word(result) ^ ROUNDER_HIGH_WORD) & (~0u << EXPONENT_SHIFT);
    return result;
}
