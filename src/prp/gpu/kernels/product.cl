// The second pass: finish the transform of a pair of rows, multiply, and transform back.
// A work-group takes one line in one field: a whole pair, or the piece that `middle` has split off.
//
// After `prepare`, a thread holds both sides of a few frequencies, and a root for each item.

// `soon_needed` is a spectrum to start fetching on the way, or 0.
INLINE void prepare(Plane plane, Elem *u, Twiddle *roots, global void *matrix,
                    global const Tables *tables, global const void *soon_needed) {
    load_line(matrix, u);
    prefetch_twiddles(tables);
    transform(plane, u, tables->row_twiddles[0][own_line()]);
    if (soon_needed) prefetch_spectrum(soon_needed);
    find_roots(roots, tables);
    run_last_stage(u, roots, tables, false);
}

INLINE void prepare_back(Plane plane, Elem *u, const Twiddle *roots, global void *matrix,
                         global const Tables *tables) {
    run_last_stage(u, roots, CRAMPED ? afresh(tables) : tables, true);
    transform_back(plane, u, afresh(tables->row_twiddles[way(true)][own_line()]));
    store_line(matrix, u);
}

// Give -t from (b - a)(c - d). See `product` in oracle.py, whose w^m is the root of frequency i's
// item, turned by some eighths.
INLINE Elem minus_t(Elem gaps, Twiddle root, uint i) {
    const uint eighths = 8 * i / last_stage().radix;
    return shifted_down(add(gaps, turned(twiddled(gaps, root, false), eighths)), 2);
}

// In the right-angle transform the two sides do not mix, so there is no correction.
INLINE void multiply_sides(Elem *sides, Elem c, Elem d, Twiddle root, uint i) {
    const Elem a = reduced(sides[0]), b = reduced(sides[1]);
    const Elem correction = minus_t(mul(reduced(sub(b, a)), reduced(sub(c, d))), root, i);
    set_sides(sides, RIGHT_ANGLE ? mul(a, c) : mul_add(a, c, correction),
                     RIGHT_ANGLE ? mul(b, d) : mul_add(b, d, correction));
}

INLINE void square_sides(Elem *sides, Twiddle root, uint i) {
    const Elem a = reduced(sides[0]), b = reduced(sides[1]);
    const Elem gaps = squared(reduced(sub(a, b)));
    const Elem correction = minus_t(times_minus_i(times_minus_i(gaps)), root, i);
    set_sides(sides, RIGHT_ANGLE ? squared(a) : square_add(a, correction),
                     RIGHT_ANGLE ? squared(b) : square_add(b, correction));
}

// Without a difference, `minus` is the spectrum itself. Reading it anyway spares a branch.
INLINE Elem operand_at(global const void *spectrum, global const void *minus, bool difference,
                       uint at) {
    const Elem other = points_in(minus)[at];
    return reduced(sub(points_in(spectrum)[at], difference ? other : 0));
}

// Multiply the matrix by a spectrum, or by the difference of two.
INLINE void product(Plane plane, global void *matrix, global const void *spectrum,
                    global const void *minus, bool difference, global const Tables *tables) {
    Elem u[THREAD_POINTS];
    Twiddle roots[MOST_ROUNDS];
    prepare(plane, u, roots, matrix, tables, spectrum);
    EACH_FREQUENCY(round, i) {
        const Elem c = operand_at(spectrum, minus, difference, spectrum_place(round, i, 0));
        const Elem d = operand_at(spectrum, minus, difference, spectrum_place(round, i, 1));
        multiply_sides(sides_of(u, round, i), c, d, roots[round], i);
    }
    prepare_back(plane, u, roots, matrix, tables);
}

// The product of the matrix with itself.
INLINE void square(Plane plane, global void *matrix, global const Tables *tables) {
    Elem u[THREAD_POINTS];
    Twiddle roots[MOST_ROUNDS];
    prepare(plane, u, roots, matrix, tables, 0);
    EACH_FREQUENCY(round, i) square_sides(sides_of(u, round, i), roots[round], i);
    prepare_back(plane, u, roots, matrix, tables);
}

INLINE void make_spectrum(Plane plane, global void *matrix, global void *spectrum,
                          global const Tables *tables) {
    Elem u[THREAD_POINTS];
    Twiddle roots[MOST_ROUNDS];
    prepare(plane, u, roots, matrix, tables, 0);
    EACH_FREQUENCY(round, i) save_sides(spectrum, u, round, i);
}

// ONCE FOR ALL FIELDS

#define SQUARE(field) IF_OWN(field, square_##field((Plane)plane, matrix, tables))

KERNEL(THREADS) square(global uint *matrix, global const Tables *tables) {
    local ulong2 plane[PLANE_BYTES / 16];
    EACH_FIELD(SQUARE)
}

#define MIDDLE(field) middle_stage_##field(matrix, tables, pieces, first_twiddle, inverse);

// Rows too long for a work-group first go through stages in global memory.
KERNEL(MIDDLE_THREADS) middle(global uint *matrix, global const Tables *tables, uint pieces,
                              uint first_twiddle, int inverse) {
    EACH_FIELD(MIDDLE)
}
