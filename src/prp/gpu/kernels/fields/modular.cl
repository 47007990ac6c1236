// What the two finite fields share. A weight is a number of places to rotate by.
typedef uint Weight;

INLINE Elem add(Elem a, Elem b) { return (Elem)(plus(a.x, b.x), plus(a.y, b.y)); }
INLINE Elem sub(Elem a, Elem b) { return (Elem)(minus(a.x, b.x), minus(a.y, b.y)); }
INLINE Elem reduced(Elem a) { return (Elem)(tight(a.x), tight(a.y)); }
INLINE Elem conjugate(Elem a) { return (Elem)(a.x, negative(a.y)); }
INLINE Elem times_minus_i(Elem a) { return (Elem)(a.y, negative(a.x)); }

INLINE Part one_product(Part a, Factor b, Part addend) {
    return total(plus_times(starting_from(addend), a, b));
}

INLINE Part two_products(Part a, Factor b, Part c, Factor d) {
    return total(plus_times(plus_times(starting_from(0), a, b), c, d));
}

INLINE Part two_products_of_parts(Part a, Part b, Part c, Part d, Part addend) {
    return total(plus_times_part(plus_times_part(starting_from(addend), a, b), c, d));
}

INLINE Elem scale_add(Elem a, Factor s, Elem c) {
    return (Elem)(one_product(a.x, s, c.x), one_product(a.y, s, c.y));
}

INLINE Elem scale(Elem a, Factor s) { return scale_add(a, s, 0); }

INLINE Elem scale_two_add(Elem a, Factor s, Elem b, Factor t, Elem c) {
    return add(c, (Elem)(two_products(a.x, s, b.x, t), two_products(a.y, s, b.y, t)));
}

// The root is (1 - i) times the root of a half, which is 2^((FIELD_BITS - 1) / 2).
INLINE Elem times_eighth_root(Elem a) {
    return (Elem)(times_root_of_half(plus(a.x, a.y)), times_root_of_half(minus(a.y, a.x)));
}

INLINE Elem shifted_down(Elem a, uint bits) {
    return (Elem)(rotated(a.x, FIELD_BITS - bits), rotated(a.y, FIELD_BITS - bits));
}

INLINE Elem twiddled(Elem a, Twiddle w, bool conjugated) {
    if (conjugated) {
        return (Elem)(two_products(a.x, w.lo, a.y, w.hi),
                      total(difference_of_products(a.y, w.lo, a.x, w.hi)));
    }
    return (Elem)(total(difference_of_products(a.x, w.lo, a.y, w.hi)),
                  two_products(a.y, w.lo, a.x, w.hi));
}

INLINE Twiddle nudged(Elem root, Twiddle nudge) {
    const Elem product = twiddled(root, nudge, false);
    return (Twiddle)(as_factor(product.x), as_factor(product.y));
}

// a, b and c must be tight. In M61, the low sum is then at most 1.07 + 2 (1 + 0.54 * 1.07) = 4.3.
INLINE Elem mul_add(Elem a, Elem b, Elem c) {
    return (Elem)(two_products_of_parts(a.x, b.x, negative(a.y), b.y, c.x),
                  two_products_of_parts(a.y, b.x, a.x, b.y, c.y));
}

INLINE Elem square_add(Elem a, Elem c) {
    return (Elem)(total(plus_times_part(starting_from(c.x), plus(a.x, a.y), tight(minus(a.x, a.y)))),
                  total(plus_times_part(starting_from(c.y), plus(a.x, a.x), a.y)));
}

INLINE Elem mul(Elem a, Elem b) { return mul_add(a, b, 0); }
INLINE Elem squared(Elem a) { return square_add(a, 0); }

INLINE Weight add_places(Weight a, Weight b) { return min(a + b, a + b - FIELD_BITS); }

// To halve a weight is to take one place away.
INLINE Weight join_weights(Weight a, Weight b, bool wrapped, bool inverse) {
    return add_places(a, wrapped ? add_places(b, inverse ? 1 : FIELD_BITS - 1) : b);
}
