// 2^-p modulo a candidate f, by Montgomery's reduction. See Schedule in engine.py.
//
// A limb has 29 bits. So a doubled limb still fits 32 bits and a column of products 64, and no
// carry flag is needed, which OpenCL does not offer.

#define LIMB_MASK ((1u << LIMB_BITS) - 1)
#define EACH_LIMB(i) UNROLL for (int i = 0; i < LIMBS; i++)

typedef struct { uint limb[LIMBS]; } Number;
typedef struct { uint first_bit, divisions, squarings, doublings; } Schedule;

INLINE uint low_limb(ulong column) { return (uint)column & LIMB_MASK; }

// With three limbs a column is less than 8 whole products, so its carry fits 32 bits.
INLINE ulong carry_of(ulong column) {
    return LIMBS == 3 ? (uint)(column >> LIMB_BITS) : column >> LIMB_BITS;
}

// Give -1 / f modulo 2^32, by Newton's method. Each step doubles the 5 bits that are right at first.
INLINE uint minus_inverse_of(Number f) {
    uint inverse = -(3 * f.limb[0] ^ 2), error = f.limb[0] * inverse + 1;
    UNROLL for (uint step = 0; step < 3; step++) {
        inverse += inverse * error;
        error *= error;
    }
    return inverse;
}

// Add the multiple of f that clears the lowest limb, and drop that limb.
INLINE Number divide_by_limb(Number x, Number f, uint minus_inverse) {
    const uint multiple = x.limb[0] * minus_inverse & LIMB_MASK;
    Number quotient;
    ulong column = 0;
    EACH_LIMB(i) {
        column = plus_product((uint)(column >> LIMB_BITS) + x.limb[i], multiple, f.limb[i]);
        if (i > 0) quotient.limb[i - 1] = low_limb(column);
    }
    quotient.limb[LIMBS - 1] = column >> LIMB_BITS;
    return quotient;
}

// Give x^2 2^doubling, divided by 2^29 for each limb. It is below 3f, if x was. The products and
// the multiples of f are added up column by column, so each product also does an addition.
INLINE Number square(Number x, uint doubling, Number f, uint minus_inverse) {
    Number multiples, result;
    ulong column = 0;
    UNROLL for (int k = 0; k < 2 * LIMBS - 1; k++) {
        EACH_LIMB(i) {
            const int j = k - i;
            if (i <= j && j < LIMBS) {
                column = plus_product(column, x.limb[i], x.limb[j] << (doubling + (i < j)));
            }
        }
        EACH_LIMB(i) {
            const int j = k - i;
            if (j == 0) multiples.limb[i] = (uint)column * minus_inverse & LIMB_MASK;
            if (0 <= j && j < LIMBS) column = plus_product(column, multiples.limb[i], f.limb[j]);
        }
        if (k >= LIMBS) result.limb[k - LIMBS] = low_limb(column);
        column = carry_of(column);
    }
    result.limb[LIMBS - 1] = column;
    return result;
}

INLINE Number power(Number f, uint minus_inverse, Schedule schedule) {
    Number x = {{1u << schedule.first_bit}};
    for (uint i = 0; i < schedule.divisions; i++) x = divide_by_limb(x, f, minus_inverse);
#pragma unroll 4
    for (uint i = 0; i < schedule.squarings; i++) {
        x = square(x, schedule.doublings >> i & 1, f, minus_inverse);
    }
    return x;
}
