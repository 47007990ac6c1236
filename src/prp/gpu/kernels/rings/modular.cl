// Complex arithmetic over a ring's fields, and the way between it and whole digits.

INLINE Elem add(Elem a, Elem b) { return point(plus(real(a), real(b)), plus(imag(a), imag(b))); }
INLINE Elem sub(Elem a, Elem b) { return point(minus(real(a), real(b)), minus(imag(a), imag(b))); }
INLINE Elem conjugate(Elem a) { return point(real(a), negative(imag(a))); }
INLINE Elem times_minus_i(Elem a) { return point(imag(a), negative(real(a))); }
INLINE Elem plus_real(Elem a, Part x) { return point(plus(real(a), x), imag(a)); }
INLINE Elem scale(Elem a, Part s) { return point(times(real(a), s), times(imag(a), s)); }

// These may leave out a reduction, so only `add` and `sub` can take their results.
INLINE Elem loose_add(Elem a, Elem b) {
    return point(loose_plus(real(a), real(b)), loose_plus(imag(a), imag(b)));
}

INLINE Elem loose_sub(Elem a, Elem b) {
    return point(loose_minus(real(a), real(b)), loose_minus(imag(a), imag(b)));
}

INLINE Elem mul(Elem a, Elem b) {
    return point(gap_of_products(real(a), real(b), imag(a), imag(b)),
                 sum_of_products(real(a), imag(b), imag(a), real(b)));
}

INLINE Elem scale_add(Elem a, Part s, Elem c) { return add(scale(a, s), c); }
INLINE Elem mul_add(Elem a, Elem b, Elem c) { return add(mul(a, b), c); }

// The root is (1 - i) 2^((e - 1) / 2), because 2^e is 1.
INLINE Elem times_eighth_root(Elem a) {
    return point(rotated(plus(real(a), imag(a)), WEIGHT_ORDER / 2),
                 rotated(minus(imag(a), real(a)), WEIGHT_ORDER / 2));
}

typedef long Sum;

// A weight is a number of places to rotate by, so to halve it is to take one away.
INLINE Weight add_places(Weight a, Weight b) { return min(a + b, a + b - WEIGHT_ORDER); }

INLINE Weight join_weights(Weight a, Weight b, bool wrapped, bool inverse) {
    const Weight halved = add_places(b, inverse ? (Weight)1 : WEIGHT_ORDER - 1);
    return add_places(a, wrapped ? halved : b);
}

INLINE Part weigh(Sum digit, Weight weight) { return rotated(from_digit(digit), weight); }

// The largest size of a sum, on a scale where the modulus is 2^31.
typedef struct { uint worst; } Strain;

// The whole sum is what this gives, plus `excess` times 2^(SMALL_BITS + 1).
INLINE Sum unweigh(Part weighted, Weight weight, Strain *strain, Sum *excess) {
    uint size;
    const Sum sum = whole_sum(rotated(weighted, weight), &size, excess);
    strain->worst = max(strain->worst, size);
    return sum;
}

INLINE float worst_strain(Strain strain) { return strain.worst * 0x1p-31f; }

// Round to nearest: signed digits cancel, so sums grow like sqrt(LENGTH) rather than LENGTH.
INLINE Sum quotient(Sum value, bool big) { return ((value >> (SMALL_BITS + big - 1)) + 1) >> 1; }
INLINE Sum less_multiple(Sum value, Sum multiple, bool big) {
    return value - (multiple << (SMALL_BITS + big));
}
INLINE Sum plus_fraction(Sum high, Sum low, bool big) { return high + quotient(low, big); }
