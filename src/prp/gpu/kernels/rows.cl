// The product pass in one field: transform a pair of rows, multiply, and transform back.
// A work-group takes one line: a whole pair, or the piece of it that `middle` has split off.
//
// The oracle first multiplies row k by the twiddles w^(k column). Here they are part of each
// stage's own twiddles, so every line has a table to itself.

INLINE void move_line(global Elem *matrix, Elem *u, bool store) {
    const uint line = get_group_id(0), lines_per_pair = WIDTH / LINE_WIDTH;
    const uint side = thread_id() % 2, column = line % lines_per_pair * LINE_WIDTH + thread_id() / 2;
    matrix += (size_t)pair_offset(line / lines_per_pair, side) + column_offset(column);
    EACH_POINT(i) {
        if (store) store_point(matrix + column_offset(i * THREADS / 2), u[i]);
        else u[i] = load_point(matrix + column_offset(i * THREADS / 2));
    }
}

// The last stage's twiddles would fill a table as large as the matrix. So each is the product of
// one for its item and one for its line.
INLINE Twiddle last_twiddle(global const Tables *tables, uint item, uint i, bool inverse) {
    const Elem root = tables->item_roots[i][item];
    const Twiddle nudge = tables->line_nudges[way(inverse)][get_group_id(0)][i];
    return nudged(way(inverse) ? conjugate(root) : root, nudge);
}

// Run the last stage on both sides of an item, or undo it. `root` is its first twiddle, forwards.
INLINE void run_last_stage(Elem *u, global const Tables *tables, uint item, Twiddle root,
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

// Give -t from (b - a)(c - d). See `product` in oracle.py, whose w^m is here `root` turned by some
// eighths.
INLINE Elem minus_t(Elem gaps, Twiddle root, uint eighths) {
    return shifted_down(add(gaps, turned(twiddled(gaps, root, false), eighths)), 2);
}

// In the right-angle transform the two sides do not mix, so there is no correction.
INLINE void square_pair(Elem *a, Elem *b, Twiddle root, uint eighths) {
    const Elem gaps = squared(reduced(sub(*a, *b)));
    const Elem correction = minus_t(times_minus_i(times_minus_i(gaps)), root, eighths);
    *a = RIGHT_ANGLE ? squared(*a) : square_add(*a, correction);
    *b = RIGHT_ANGLE ? squared(*b) : square_add(*b, correction);
}

INLINE void multiply_pair(Elem *a, Elem *b, Elem c, Elem d, Twiddle root, uint eighths) {
    const Elem correction = minus_t(mul(reduced(sub(*b, *a)), reduced(sub(c, d))), root, eighths);
    *a = RIGHT_ANGLE ? mul(*a, c) : mul_add(*a, c, correction);
    *b = RIGHT_ANGLE ? mul(*b, d) : mul_add(*b, d, correction);
}

INLINE Elem operand_at(Operand operand, uint at) {
    const Elem other = points_in(operand.other)[at];  // if not a difference, the same point
    return reduced(sub(points_in(operand.spectrum)[at], operand.difference ? other : 0));
}

INLINE void prefetch_spectrum(global const void *spectrum) {
    const uint points = 2 * LINE_LENGTH;
    prefetch_bytes(points_in(spectrum) + get_group_id(0) * points, points * sizeof(Elem));
}

// An exchange may write the spectrum that it reads, so no read can start before an earlier write.
// Where registers allow, it therefore reads the operand for several pairs of points at once.
INLINE uint pairs_read_at_once(Product kind) {
    if (CRAMPED || kind != EXCHANGE) return 1;
    return last_stage().radix < 4 ? last_stage().radix : 4;
}

INLINE void product(Product kind, Plane plane, global void *matrix, Operand operand,
                    global const Tables *tables) {
    const Stage last = last_stage();
    const uint line = get_group_id(0);
    Elem u[THREAD_POINTS];
    if (kind != RESTORE) move_line(points_in(matrix), u, false);
    UNROLL for (uint half_of_table = 0; half_of_table <= way(true); half_of_table++) {
        prefetch_bytes(tables->row_twiddles[half_of_table][line], last.items * sizeof(Twiddle));
        prefetch_bytes(tables->line_nudges[half_of_table][line], last.radix * sizeof(Twiddle));
    }
    if (kind != RESTORE) transform(plane, u, tables->row_twiddles[0][line]);
    if (kind == MULTIPLY || kind == EXCHANGE) prefetch_spectrum(operand.spectrum);
    EACH_ROUND(last, round) {
        const uint item = item_of(round);
        Elem *points = u + round * last.size;
        const Twiddle root = last_twiddle(tables, item, 1, false);
        if (kind != RESTORE) run_last_stage(points, tables, item, root, false);
        Elem factors[SCRATCH_POINTS(6)];
        UNROLL for (uint i = 0; i < last.radix; i++) {
            if (!in_turn()) continue;
            const uint saved = line * 2 * LINE_LENGTH + 2 * i * last.items + item;
            const uint eighths = 8 * i / last.radix;
            Elem a = reduced(points[2 * i]), b = reduced(points[2 * i + 1]);
            if (kind == PREPARE) {
                points_in(operand.spectrum)[saved] = a;
                points_in(operand.spectrum)[saved + last.items] = b;
            } else if (kind == SQUARE) {
                square_pair(&a, &b, root, eighths);
            } else if (kind == RESTORE) {
                a = points_in(operand.spectrum)[saved];
                b = points_in(operand.spectrum)[saved + last.items];
            } else {
                const uint pairs = pairs_read_at_once(kind), own = i % pairs;
                UNROLL for (uint j = 0; j < 2 * pairs; j++) {
                    if (own == 0) factors[j] = operand_at(operand, saved + j * last.items);
                }
                if (kind == EXCHANGE) {
                    points_in(operand.other)[saved] = a;
                    points_in(operand.other)[saved + last.items] = b;
                }
                multiply_pair(&a, &b, factors[2 * own], factors[2 * own + 1], root, eighths);
            }
            FINISH(a);
            FINISH(b);
            points[2 * i] = a;
            points[2 * i + 1] = b;
        }
        run_last_stage(points, CRAMPED ? afresh(tables) : tables, item_of(round), root, true);
    }
    if (kind == PREPARE) return;
    transform_back(plane, u, afresh(tables->row_twiddles[way(true)][line]));
    move_line(points_in(matrix), u, true);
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
