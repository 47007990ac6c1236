// Transforms of up to MAX_RADIX points in one thread's registers, in one field.
// They take tight points and give loose ones. The sizes in the comments are those of m61.cl.

// UNIT_ROOTS[n][j] is w^j, where w has order n. ROOT_HALVES[n][j] is its cosine and its sine.
constant Factor UNIT_ROOTS[MAX_RADIX + 1][MAX_RADIX][2] = UNIT_ROOT_VALUES;
constant Factor ROOT_HALVES[MAX_RADIX + 1][MAX_RADIX][2] = ROOT_HALF_VALUES;

// The results are 4 times as large as tight points. With `reducing`, b and d may be larger, and
// add only 1 to the size of a + c.
INLINE void dft4(Elem *u, uint step, Elem a, Elem b, Elem c, Elem d, bool reducing) {
    const Elem even_sum = add(a, c), even_gap = sub(a, c);
    Elem odd_sum = add(b, d), odd_gap = sub((Elem)(b.y, d.x), (Elem)(d.y, b.x));  // -i (b - d)
    if (reducing) odd_sum = reduced(odd_sum), odd_gap = reduced(odd_gap);
    u[0] = add(even_sum, odd_sum);
    u[step] = add(even_gap, odd_gap);
    u[2 * step] = sub(even_sum, odd_sum);
    u[3 * step] = sub(even_gap, odd_gap);
}

// The even results are at most 4.3 + 1, and the odd ones 4.3 + 2.
INLINE void dft8(Elem *u) {
    const Elem gap0 = sub(u[0], u[4]), gap1 = times_eighth_root(sub(u[1], u[5]));
    const Elem gap2 = times_minus_i(sub(u[2], u[6]));
    const Elem gap3 = times_eighth_root(times_minus_i(sub(u[3], u[7])));
    dft4(u, 2, add(u[0], u[4]), add(u[1], u[5]), add(u[2], u[6]), add(u[3], u[7]), true);
    dft4(u + 1, 2, gap0, gap1, gap2, gap3, false);
}

// In a finite field w is real, and w^2 is -1 - w. The results are 3 times as large as the points.
INLINE void finite_dft3(Elem *u, uint step) {
    const Elem a = u[0], b = u[step], c = u[2 * step];
    const Elem turned_gap = scale(sub(b, c), UNIT_ROOTS[3][1][0]);
    u[0] = add(add(a, b), c);
    u[step] = add(sub(a, c), turned_gap);
    u[2 * step] = sub(sub(a, b), turned_gap);
}

// Add terms 1 to `count`, each times the cosine or the sine of its angle at frequency k.
INLINE Elem plus_scaled(Elem sum, const Elem *terms, uint count, uint n, uint k, bool sines) {
    UNROLL for (uint j = 2; j <= count; j += 2) {
        sum = scale_two_add(terms[j - 1], ROOT_HALVES[n][(j - 1) * k % n][sines],
                            terms[j], ROOT_HALVES[n][j * k % n][sines], sum);
    }
    return count % 2 ? scale_add(terms[count], ROOT_HALVES[n][count * k % n][sines], sum) : sum;
}

// Points j and n - j meet inverse roots: cosines scale their sum, and sines their gap.
// A finite field comes here only with n = 5, whose results are at most 5.4.
INLINE void odd_prime_dft(Elem *u, uint n, uint step) {
    Elem sums[SCRATCH_POINTS(2)], gaps[SCRATCH_POINTS(2)];
    Elem first = u[0];
    UNROLL for (uint j = 1; j <= n / 2; j++) {
        const Elem rising = u[j * step], falling = u[(n - j) * step];
        sums[j] = add(rising, falling);
        gaps[j] = EXACT ? sub(falling, rising) : times_minus_i(sub(rising, falling));
        u[0] = add(u[0], sums[j]);
    }
    // The cosines add up to -1/2. Where products are dear, that spares those with the last sum.
    const uint scaled_sums = EXACT || n == 3 ? n / 2 - 1 : n / 2;
    if (scaled_sums < n / 2) {
        first = sub(first, shifted_down(sums[n / 2], 1));
        UNROLL for (uint j = 1; j < n / 2; j++) sums[j] = sub(sums[j], sums[n / 2]);
    }
    UNROLL for (uint k = 1; k <= n / 2; k++) {
        const Elem cosines = plus_scaled(first, sums, scaled_sums, n, k, false);
        const Elem sines = plus_scaled(0, gaps, n / 2, n, k, true);
        u[k * step] = sub(cosines, sines);
        u[(n - k) * step] = add(cosines, sines);
    }
}

// In place on u[0], u[step], ... for n = 1, 2, 4 or an odd prime.
INLINE void small_dft(Elem *u, uint n, uint step) {
    if (n == 2) {
        const Elem a = u[0], b = u[step];
        u[0] = add(a, b);
        u[step] = sub(a, b);
    } else if (n == 4) {
        dft4(u, step, u[0], u[step], u[2 * step], u[3 * step], false);
    } else if (n == 3 && EXACT) {
        finite_dft3(u, step);
    } else if (n > 1) {
        odd_prime_dft(u, n, step);
    }
}

// Multiply a tight point by w^eighths, where w has order 8.
INLINE Elem turned(Elem a, uint eighths) {
    if (eighths & 1) a = times_eighth_root(a);
    if (eighths & 2) a = times_minus_i(a);
    return eighths & 4 ? times_minus_i(times_minus_i(a)) : a;
}

// Multiply a loose point by w^j. In a finite field, a root of odd order is real.
INLINE Elem times_unit_root(Elem a, uint order, uint j) {
    if (8 * j % order == 0) return turned(reduced(a), 8 * j / order);
    if (EXACT && order % 2) return scale(a, UNIT_ROOTS[order][j][0]);
    return twiddled(a, (Twiddle)(UNIT_ROOTS[order][j][0], UNIT_ROOTS[order][j][1]), false);
}

// In place on u[0], u[step], ..., as `rows` by `columns` smaller transforms. Coprime factors
// need no roots in between (Good-Thomas). The inverse is the same, read backwards.
INLINE void dft(Elem *u, uint n, uint step, bool inverse) {
    const uint rows = n == 8 ? 8 : n % 4 == 0 ? 4 : n % 2 == 0 ? 2 : n % 3 == 0 ? 3 : n;
    const uint columns = n / rows;
    const bool coprime = n != 9 && n != 16;
    Elem grid[SCRATCH_POINTS(1)];
    UNROLL for (uint j = 0; j < n; j++) {
        const uint row = j / columns, column = j % columns;
        grid[j] = u[(coprime ? (row * columns + column * rows) % n : j) * step];
    }
    UNROLL for (uint column = 0; column < columns; column++) {
        if (n == 8) dft8(grid);
        else small_dft(grid + column, rows, columns);
    }
    UNROLL for (uint j = 0; j < n; j++) {
        const uint power = coprime ? 0 : j / columns * (j % columns);
        // Six tight points add up to a loose one, so those need no reducing on the way.
        if (columns > 1 && n != 6) grid[j] = times_unit_root(grid[j], n, power);
    }
    UNROLL for (uint row = 0; row < rows; row++) small_dft(grid + row * columns, columns, 1);
    UNROLL for (uint k = 0; k < n; k++) {
        const uint column = coprime ? k % columns : k / rows;
        u[(inverse ? (n - k) % n : k) * step] = grid[k % rows * columns + column];
    }
}
