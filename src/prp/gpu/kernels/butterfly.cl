// Transforms of up to MAX_RADIX points in one thread's registers.

// UNIT_ROOTS[n][j] = w^j, where w has order n. For ROOT_HALVES, see rings/base.py.
constant Part UNIT_ROOTS[MAX_RADIX + 1][MAX_RADIX][2] = UNIT_ROOT_VALUES;
constant Part ROOT_HALVES[MAX_RADIX + 1][MAX_RADIX][2] = ROOT_HALF_VALUES;

// When it inlines, NVIDIA's compiler can give two arrays of one type the same storage while both
// are in use. So a function's own array of points is longer than any of its callers'.
#define SCRATCH_POINTS(depth) (MAX_RADIX + (depth))

// An exact ring has tables of inverse twiddles, at index BACK. Otherwise they are the conjugates.
#define BACK EXACT
INLINE Elem directed(Elem twiddle, bool inverse) {
    return inverse && !EXACT ? conjugate(twiddle) : twiddle;
}

// In place on u[0], u[step], ... for n = 1, 2, 4 or an odd prime.
INLINE void prime_dft(Elem *u, uint n, uint step) {
    if (n == 2) {
        const Elem a = u[0], b = u[step];
        u[0] = add(a, b);
        u[step] = sub(a, b);
    } else if (n == 4) {
        const Elem a = u[0], b = u[step], c = u[2 * step], d = u[3 * step];
        const Elem even_sum = loose_add(a, c), even_gap = loose_sub(a, c);
        const Elem odd_sum = loose_add(b, d);
        // -i (b - d), with no negation
        const Elem odd_gap = loose_sub(point(imag(b), real(d)), point(imag(d), real(b)));
        u[0] = add(even_sum, odd_sum);
        u[step] = add(even_gap, odd_gap);
        u[2 * step] = sub(even_sum, odd_sum);
        u[3 * step] = sub(even_gap, odd_gap);
    } else if (n > 1) {
        // Points j and n - j meet inverse roots: cosines scale their sum, sines their gap.
        Elem sums[SCRATCH_POINTS(2)], gaps[SCRATCH_POINTS(2)];
        const Elem first = u[0];
        UNROLL for (uint j = 1; j <= n / 2; j++) {
            sums[j] = add(u[j * step], u[(n - j) * step]);
            const Elem rising = u[j * step], falling = u[(n - j) * step];
            gaps[j] = EXACT ? sub(falling, rising) : times_minus_i(sub(rising, falling));
            u[0] = add(u[0], sums[j]);
        }
        UNROLL for (uint k = 1; k <= n / 2; k++) {
            Elem cosines = scale_add(sums[1], ROOT_HALVES[n][k][0], first);
            Elem sines = scale(gaps[1], ROOT_HALVES[n][k][1]);
            UNROLL for (uint j = 2; j <= n / 2; j++) {
                cosines = scale_add(sums[j], ROOT_HALVES[n][j * k % n][0], cosines);
                sines = scale_add(gaps[j], ROOT_HALVES[n][j * k % n][1], sines);
            }
            u[k * step] = sub(cosines, sines);
            u[(n - k) * step] = add(cosines, sines);
        }
    }
}

INLINE Elem times_unit_root(Elem a, uint order, uint j) {
    if (8 * j % order) return mul(a, point(UNIT_ROOTS[order][j][0], UNIT_ROOTS[order][j][1]));
    const uint eighths = 8 * j / order;
    if (eighths & 1) a = times_eighth_root(a);
    if (eighths & 2) a = times_minus_i(a);
    return eighths & 4 ? times_minus_i(times_minus_i(a)) : a;
}

// In place on u[0], u[step], ..., as `rows` by `columns` smaller transforms. Coprime factors
// need no roots in between (Good-Thomas). The inverse is the same, read backwards.
INLINE void dft(Elem *u, uint n, uint step, bool inverse) {
    const uint rows = n % 4 == 0 ? 4 : n % 2 == 0 ? 2 : n % 3 == 0 ? 3 : n, columns = n / rows;
    const bool coprime = n != 8 && n != 9 && n != 16;
    Elem grid[SCRATCH_POINTS(1)];
    UNROLL for (uint j = 0; j < n; j++) {
        const uint row = j / columns, column = j % columns;
        grid[j] = u[(coprime ? (row * columns + column * rows) % n : j) * step];
    }
    UNROLL for (uint column = 0; column < columns; column++)
        prime_dft(grid + column, rows, columns);
    UNROLL for (uint j = 0; j < n; j++) {
        if (!coprime) grid[j] = times_unit_root(grid[j], n, j / columns * (j % columns));
    }
    UNROLL for (uint row = 0; row < rows; row++) prime_dft(grid + row * columns, columns, 1);
    UNROLL for (uint k = 0; k < n; k++) {
        const uint column = coprime ? k % columns : k / rows;
        u[(inverse ? (n - k) % n : k) * step] = grid[k % rows * columns + column];
    }
}
