// Transforms of up to MAX_RADIX points in one thread's registers.

// In place on u[0], u[step], ... for n = 1, 2, 4 or an odd prime.
INLINE void prime_dft(Elem *u, uint n, uint step) {
    if (n == 2) {
        const Elem a = u[0], b = u[step];
        u[0] = add(a, b);
        u[step] = sub(a, b);
    } else if (n == 4) {
        const Elem even_sum = add(u[0], u[2 * step]), even_gap = sub(u[0], u[2 * step]);
        const Elem odd_sum = add(u[step], u[3 * step]);
        const Elem odd_gap = times_minus_i(sub(u[step], u[3 * step]));
        u[0] = add(even_sum, odd_sum);
        u[step] = add(even_gap, odd_gap);
        u[2 * step] = sub(even_sum, odd_sum);
        u[3 * step] = sub(even_gap, odd_gap);
    } else if (n > 1) {
        // Points j and n - j meet conjugate roots: cosines scale their sum, sines their gap.
        Elem sums[MAX_RADIX / 2], gaps[MAX_RADIX / 2];
        const Elem first = u[0];
        UNROLL for (uint j = 1; j <= n / 2; j++) {
            sums[j] = add(u[j * step], u[(n - j) * step]);
            gaps[j] = times_minus_i(sub(u[j * step], u[(n - j) * step]));
            u[0] = add(u[0], sums[j]);
        }
        UNROLL for (uint k = 1; k <= n / 2; k++) {
            Elem cosines = scale_add(sums[1], unit_root(n, k).x, first);
            Elem sines = scale(gaps[1], unit_root(n, k).y);
            UNROLL for (uint j = 2; j <= n / 2; j++) {
                cosines = scale_add(sums[j], unit_root(n, j * k % n).x, cosines);
                sines = scale_add(gaps[j], unit_root(n, j * k % n).y, sines);
            }
            u[k * step] = sub(cosines, sines);
            u[(n - k) * step] = add(cosines, sines);
        }
    }
}

INLINE Elem times_unit_root(Elem a, uint order, uint j) {
    return j == 0 ? a : 4 * j == order ? times_minus_i(a) : mul(a, unit_root(order, j));
}

// In place on u[0], u[step], ..., as `rows` by `columns` smaller transforms. Coprime factors
// need no roots in between (Good-Thomas). The inverse is the same, read backwards.
INLINE void dft(Elem *u, uint n, uint step, bool inverse) {
    const uint rows = n % 4 == 0 ? 4 : n % 2 == 0 ? 2 : n % 3 == 0 ? 3 : n, columns = n / rows;
    const bool coprime = n != 8 && n != 9 && n != 16;
    Elem grid[MAX_RADIX];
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
