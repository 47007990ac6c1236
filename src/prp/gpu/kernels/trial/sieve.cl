// The sieve of one tile, in local memory. A set bit is a cell that is still alive. See sieve.py.

typedef struct { ulong of_a, of_b; uint prime, bias; } Offset;
typedef struct { Offset line, row; uint start, run_step; } Pattern;
typedef struct __attribute__((aligned(16))) { Offset offset; int left, right; } Walk;

#define THREAD_WORDS (ROWS * LINES / THREADS)
#define RUN_WORDS (RUN_ROWS / 32)

// Give offset / prime in units of 2^-32, plus about half a step, so that rounding down is safe.
INLINE uint fraction_of(Offset offset, long2 corner) {
    return (uint)((corner.x * offset.of_a + corner.y * offset.of_b) >> 32) + offset.bias;
}

INLINE uint whole(Offset offset, long2 corner) {
    return mul_hi(fraction_of(offset, corner), offset.prime);
}

// Where a tile begins in a pattern: its first line, and its row in that.
typedef struct { uint start, row, prime, run_step; } Place;

INLINE Place place_in(Pattern pattern, long2 corner) {
    const uint prime = pattern.row.prime;
    const Place place = {pattern.start + whole(pattern.line, corner) * (prime + RUN_ROWS),
                         whole(pattern.row, corner), prime, pattern.run_step};
    return place;
}

// Fill the tile with the cells of the mask that no small prime strikes. Each 32 threads take one
// line, so that they read neighbouring words.
INLINE void apply_patterns(local uint *tile, global const uint *mask, uint rows, uint columns,
                           local const Place *places, uint patterns, global const uint *words) {
    const uint line = get_local_id(0) / 32, first_row = get_local_id(0) % 32;
    uint alive[THREAD_WORDS];
    UNROLL for (uint i = 0; i < THREAD_WORDS; i++) alive[i] = mask[line * ROWS + first_row + 32 * i];
    for (uint n = 32 * line < columns ? 0 : patterns; n < patterns; n++) {
        const Place place = places[n];
        const uint own = place.start + line * (place.prime + RUN_ROWS) + first_row;
        uint row = place.row;
        UNROLL for (uint run = 0; run < ROWS / RUN_ROWS; run++) {
            if (run * RUN_ROWS < rows) {
                global const uint *ready = words + (own + row);
                UNROLL for (uint i = 0; i < RUN_WORDS; i++) alive[run * RUN_WORDS + i] &= ready[32 * i];
                row = min(row + place.run_step, row + place.run_step - place.prime);
            }
        }
    }
    UNROLL for (uint i = 0; i < THREAD_WORDS; i++) tile[(first_row + 32 * i) * LINES + line] = alive[i];
}

// Atomics keep the result the same in every run, so that the oracle can check it exactly.
INLINE void strike(local uint *tile, uint cell) {
    atomic_and(tile + cell / 32, ~(1u << cell % 32));
}

INLINE void sieve_class(local uint *tile, uint rows, Walk walk, long2 corner) {
    for (uint cell = whole(walk.offset, corner); cell < rows * COLUMNS; cell += walk.offset.prime) {
        strike(tile, cell);
    }
}

// The cells that a prime strikes form a lattice, which two steps span: one goes down and to the
// left, and one down and to the right.
INLINE void sieve_conic(local uint *tile, uint rows, uint columns, Walk walk, long2 corner) {
    const uint to_left = (uint)-walk.left % COLUMNS, to_right = (uint)walk.right % COLUMNS;
    const uint edge = to_right > to_left ? columns - 1 : 0;

    // The offset gives a cell on one edge, far down. Go back from there to just above the tile, by
    // a mix of both steps that nearly keeps the column.
    const uint fraction = fraction_of(walk.offset, corner);
    const uint lefts = mul_hi(fraction, to_right) + 1, rights = mul_hi(fraction, to_left) + 1;
    int cell = COLUMNS * mul_hi(fraction, walk.offset.prime) + edge - lefts * walk.left -
               rights * walk.right;
    // If that has crossed the edge, then undoing the wider step leads back inside.
    if (edge + lefts * to_left - rights * to_right >= columns) {
        cell -= to_right > to_left ? walk.right : walk.left;
    }

    // Take whichever step stays within the columns, or both if neither does.
    while (cell < (int)(rows * COLUMNS)) {
        if (cell >= 0) strike(tile, cell);
        const uint column = (uint)cell % COLUMNS;
        if (column >= columns - to_right) cell += walk.left;
        if (column < to_left) cell += walk.right;
    }
}
