// A line of the product pass in one field: its place in the matrix and in a spectrum, and its
// twiddles.
//
// The oracle first multiplies row k by the twiddles w^(k column). Here they are part of each
// stage's own twiddles, so every line has a table to itself.

INLINE uint own_line(void) { return get_group_id(0); }
INLINE uint last_item(uint round) { return item_of(last_stage(), round); }

INLINE global Elem *first_own_point(global void *matrix) {
    const uint line = own_line(), lines_per_pair = WIDTH / LINE_WIDTH;
    const uint side = thread_id() % 2, column = line % lines_per_pair * LINE_WIDTH + thread_id() / 2;
    const size_t row = pair_offset(line / lines_per_pair, side);
    return points_in(matrix) + (row + column_offset(column));
}

INLINE void load_line(global void *matrix, Elem *u) {
    global const Elem *own = first_own_point(matrix);
    EACH_POINT(i) u[i] = load_point(own + column_offset(i * FIRST_ITEMS / 2));
}

INLINE void store_line(global void *matrix, const Elem *u) {
    global Elem *own = first_own_point(matrix);
    EACH_POINT(i) store_point(own + column_offset(i * FIRST_ITEMS / 2), u[i]);
}

INLINE void prefetch_twiddles(global const Tables *tables) {
    const Stage last = last_stage();
    UNROLL for (uint back = 0; back <= way(true); back++) {
        prefetch_bytes(tables->row_twiddles[back][own_line()], last.items * sizeof(Twiddle));
        prefetch_bytes(tables->line_nudges[back][own_line()], last.radix * sizeof(Twiddle));
    }
}

// The last stage's twiddles would fill a table as large as the matrix. So each is the product of
// one for its item and one for its line.
INLINE Twiddle last_twiddle(global const Tables *tables, uint item, uint i, bool inverse) {
    const uint back = way(inverse);
    return nudged(tables->item_roots[back][i][item], tables->line_nudges[back][own_line()][i]);
}

// An item's root is its first twiddle in the last stage.
INLINE void find_roots(Twiddle *roots, global const Tables *tables) {
    EACH_ROUND(last_stage(), round) roots[round] = last_twiddle(tables, last_item(round), 1, false);
}

INLINE void run_last_item(Elem *u, global const Tables *tables, uint item, Twiddle root,
                          bool inverse) {
    const uint radix = last_stage().radix;
    UNROLL for (uint side = 0; side < 2; side++) {
        if (inverse) dft(u + side, radix, 2, true);
        u[side] = reduced(u[side]);
    }
    UNROLL for (uint i = 1; i < radix; i++) {
        if (!in_turn()) continue;
        const Twiddle w = i == 1 && !way(inverse) ? root : last_twiddle(tables, item, i, inverse);
        UNROLL for (uint at = 2 * i; at < 2 * i + 2; at++) {
            u[at] = inverse ? untwiddled(u[at], w) : twiddled(u[at], w, false);
            FINISH(u[at]);
        }
    }
    UNROLL for (uint side = 0; side < 2; side++) {
        if (!inverse) dft(u + side, radix, 2, false);
    }
}

// Run the last stage on both sides of each item, or undo it.
INLINE void run_last_stage(Elem *u, const Twiddle *roots, global const Tables *tables, bool inverse) {
    EACH_ROUND(last_stage(), round) {
        run_last_item(u + round * last_stage().size, tables, last_item(round), roots[round], inverse);
    }
}

INLINE Elem *sides_of(Elem *u, uint round, uint i) { return u + round * last_stage().size + 2 * i; }

INLINE void set_sides(Elem *sides, Elem a, Elem b) {
    FINISH(a);
    FINISH(b);
    sides[0] = a;
    sides[1] = b;
}

INLINE uint spectrum_place(uint round, uint i, uint side) {
    return own_line() * 2 * LINE_LENGTH + (2 * i + side) * last_stage().items + last_item(round);
}

INLINE void save_sides(global void *spectrum, Elem *u, uint round, uint i) {
    UNROLL for (uint side = 0; side < 2; side++) {
        points_in(spectrum)[spectrum_place(round, i, side)] = reduced(sides_of(u, round, i)[side]);
    }
}

INLINE void prefetch_spectrum(global const void *spectrum) {
    const uint points = 2 * LINE_LENGTH;
    prefetch_bytes(points_in(spectrum) + own_line() * points, points * sizeof(Elem));
}

// Split each of the `pieces` of every row into MIDDLE_RADIX shorter ones, in place, or undo that.
INLINE void middle_stage(global void *matrix, global const Tables *tables, uint pieces,
                         uint first_twiddle, bool inverse) {
    const uint stride = STRIPS * tile_points() / (pieces * MIDDLE_RADIX);
    const uint piece = get_global_id(0) / stride, place = get_global_id(0) % stride;
    const uint pair = get_global_id(1) * TILE_PAIRS + place % tile_points() / (2 * LANES);
    if (piece >= pieces || pair >= PAIRS) return;
    global Elem *points = points_in(matrix) + pair_offset(get_global_id(1) * TILE_PAIRS, 0);
    points += piece * stride * MIDDLE_RADIX + place;
    global const Twiddle *twiddles = tables->middle_twiddles[way(inverse)];
    twiddles += first_twiddle + (pair * pieces + piece) * MIDDLE_RADIX;
    Elem u[MIDDLE_RADIX];
    UNROLL for (uint i = 0; i < MIDDLE_RADIX; i++) u[i] = points[i * stride];
    if (inverse) {
        dft(u, MIDDLE_RADIX, 1, true);
        u[0] = reduced(u[0]);
        UNROLL for (uint i = 1; i < MIDDLE_RADIX; i++) u[i] = untwiddled(u[i], twiddles[i]);
    } else {
        u[0] = reduced(u[0]);
        UNROLL for (uint i = 1; i < MIDDLE_RADIX; i++) u[i] = twiddled(u[i], twiddles[i], false);
        dft(u, MIDDLE_RADIX, 1, false);
    }
    UNROLL for (uint i = 0; i < MIDDLE_RADIX; i++) points[i * stride] = u[i];
}
