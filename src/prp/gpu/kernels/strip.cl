// A strip of columns in one field: its words' weights, and its place in the matrix.

constant Weight STEP_WEIGHTS[2][FIRST_RADIX] = STEP_WEIGHT_VALUES;

// Give the weight of the word at a place of a thread's point i, or its inverse.
INLINE Weight weight_at(global const Tables *tables, uint place, uint i, bool inverse) {
    const uint row = own_row(0), phase = phase_at(tables, row, place);
    const Weight first = join_weights(tables->row_weights[inverse][row],
                                      tables->place_weights[inverse][place],
                                      phase < tables->row_phases[row], inverse);
    if (i == 0) return first;
    return join_weights(first, STEP_WEIGHTS[inverse][i], phase + STEP_PHASES[i] < phase, inverse);
}

// A convolution sum as this field sees it. It is still to be multiplied by the weight.
typedef struct { Part value; Weight weight; } View;

INLINE View view_of(Elem point, global const Tables *tables, uint place, uint i) {
    const View view = {place % 2 ? point.y : point.x, weight_at(tables, place, i, true)};
    return view;
}

// A thread that sits a stage out leaves its points unset, and compilers then hold their
// registers for the whole loop over strips.
INLINE void clear(Elem *u) {
    UNROLL for (uint i = 0; i < THREAD_POINTS; i++) u[i] = 0;
}

// Give the pair of the last of the rows that a thread's k-th butterfly yields.
INLINE uint last_pair_of(uint k, global const Tables *tables) {
    return IRREGULAR_PAIRS ? tables->last_pairs[k] : last_stage().blocks - k;
}

// Load or store a transformed strip. Rows past the middle are the second sides of the pairs.
INLINE void move_strip(global void *matrix, Elem *u, global const Tables *tables, uint strip,
                       bool store) {
    const Stage last = last_stage();
    const uint radix = last.radix, blocks = last.blocks;
    global Elem *column = points_in(matrix) + column_offset(strip * LANES + own_lane());
    uint last_pairs[MAX_RADIX / 2];  // read before any store, which it would have to wait for
    EACH_ROUND(last, round) last_pairs[round] = last_pair_of(frequency_of(last, round), tables);
    EACH_ROUND(last, round) {
        const uint k = frequency_of(last, round);
        Elem *points = u + round * radix;
        UNROLL for (uint i = 0; i < radix / 2; i++) {
            const size_t rising = pair_at(k, i * blocks, 0);
            const size_t falling = pair_at(last_pairs[round], i * blocks, 1);
            if (store) {
                store_point(column + rising, points[i]);
                store_point(column + falling, conjugate(points[radix - 1 - i]));
            } else {
                points[i] = load_point(column + rising);
                points[radix - 1 - i] = conjugate(load_point(column + falling));
            }
        }
        const uint own = IRREGULAR_PAIRS ? k : 0;
        if (store && k == own && last_pairs[round] == blocks + k) {  // their own partners
            column[pair_offset(own, 1)] = conjugate(points[0]);
            column[pair_offset(HEIGHT / 2 + own, 0)] = points[radix / 2];
        }
    }
}

// Ask for a strip while the arithmetic units are busy with the one before.
INLINE void prefetch_strip(global const void *matrix, uint strip) {
    global const Elem *own = points_in(matrix) + column_offset(strip * LANES);
    own += pair_offset(thread_id(), 0);
    UNROLL for (uint pair = 0; pair < HEIGHT / 2; pair += THREADS) {
        if (pair + thread_id() < HEIGHT / 2) prefetch_line(own + pair_offset(pair, 0));
    }
}

INLINE void load_strip(global void *matrix, Elem *u, global const Tables *tables, uint strip) {
    clear(u);
    move_strip(matrix, u, tables, strip, false);
}

INLINE void store_strip(global void *matrix, Elem *u, global const Tables *tables, uint strip) {
    move_strip(matrix, u, tables, strip, true);
}

INLINE void weight_digits(Elem *u, const Sums *digits, global const Tables *tables, uint strip) {
    const uint place = own_place(strip);
    clear(u);
    EACH_POINT(i) {
        u[i] = (Elem)(weighted(digits[i].even, weight_at(tables, place, i, false)),
                      weighted(digits[i].odd, weight_at(tables, place + 1, i, false)));
    }
}

INLINE void prefetch_places(global const Tables *tables, uint strip) {
    prefetch_line(tables->place_weights[0] + 2 * LANES * strip);
    prefetch_line(tables->place_weights[1] + 2 * LANES * strip);
}
