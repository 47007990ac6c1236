// Trial factoring. A work-group takes one tile: it sieves it, shares the survivors out equally
// among its threads, and tests them. LATTICE says whether the tiles are those of a conic.

// A batch is cut into short launches, each with its own offset.
INLINE uint own_tile(void) { return get_global_id(0) / THREADS; }

// See Grid in tiles.py.
typedef struct { ulong column_step, row_step; uint of_column, of_row, split; } Grid;

// Add a b to a number that is held as columns of products. Both are below 2^58.
INLINE void add_product(ulong *columns, ulong a, ulong b) {
    const uint a_high = a >> LIMB_BITS, b_high = b >> LIMB_BITS;
    columns[0] = plus_product(columns[0], low_limb(a), low_limb(b));
    columns[1] = plus_product(plus_product(columns[1], low_limb(a), b_high), a_high, low_limb(b));
    columns[2] = plus_product(columns[2], a_high, b_high);
}

INLINE Number candidate(Grid grid, long2 corner, uint cell) {
    ulong columns[4] = {0, 0, 0, 0};
    if (LATTICE) {
        const ulong u = abs(corner.x + (long)(cell % COLUMNS * grid.column_step));
        const ulong v = abs(corner.y + (long)(cell / COLUMNS * grid.row_step));
        add_product(columns, u, u * grid.of_column);
        add_product(columns, v, v * grid.of_row);
    } else {
        columns[0] = corner.x;
        add_product(columns, corner.y, 1UL << grid.split);
        columns[0] = plus_product(columns[0], cell, low_limb(grid.column_step));
        columns[1] = plus_product(columns[1], cell, grid.column_step >> LIMB_BITS);
    }
    Number f;
    EACH_LIMB(i) {
        if (i > 0) columns[i] += columns[i - 1] >> LIMB_BITS;
        f.limb[i] = low_limb(columns[i]);
    }
    return f;
}

// How many survivors each thread's words hold, and each 16 threads' words.
typedef struct { uint of_thread[THREADS], of_sixteen[THREADS / 16]; } Counts;

// A place among the survivors: a word of the tile, and those of its bits that are still to come.
typedef struct { uint word, bits; } Cursor;

INLINE void count_survivors(local Counts *counts, local const uint *tile, uint thread_words) {
    const uint id = get_local_id(0);
    uint count = 0;
    for (uint i = 0; i < thread_words; i++) count += popcount(tile[id * thread_words + i]);
    counts->of_thread[id] = count;
    atomic_add(counts->of_sixteen + id / 16, count);
}

// Go to the survivor that has `rank` others before it.
INLINE Cursor seek(local const Counts *counts, local const uint *tile, uint thread_words, uint rank) {
    uint at = 0;
    while (rank >= counts->of_sixteen[at]) rank -= counts->of_sixteen[at++];
    at *= 16;
    while (rank >= counts->of_thread[at]) rank -= counts->of_thread[at++];
    at *= thread_words;
    while (rank >= popcount(tile[at])) rank -= popcount(tile[at++]);
    Cursor cursor = {at, tile[at]};
    for (; rank > 0; rank--) cursor.bits &= cursor.bits - 1;
    return cursor;
}

INLINE uint next_cell(Cursor *cursor, local const uint *tile) {
    while (cursor->bits == 0) cursor->bits = tile[++cursor->word];
    const uint lowest = cursor->bits & -cursor->bits;
    cursor->bits ^= lowest;
    return 32 * cursor->word + 31 - clz(lowest);
}

// What the host is told: see Report in engine.py. It begins as all -1.
typedef struct { uint tile, cell, low_limb; } Hit;
typedef struct { uint last_hit; Hit hits[MOST_HITS]; uint tallies[2 * MOST_TILES]; } Report;

INLINE void try_candidate(Number f, uint cell, Schedule schedule, uint target, uint near,
                          global Report *report) {
    const uint minus_inverse = minus_inverse_of(f);
    const uint residue = power(f, minus_inverse, schedule).limb[0];
    // For a factor the residue is target + m f, with m at most 3. The distance is m's lowest limb.
    if (low_limb((target - residue) * minus_inverse) < near) {
        const Hit hit = {own_tile(), cell, residue};
        report->hits[(atomic_inc(&report->last_hit) + 1) % MOST_HITS] = hit;
    }
}

KERNEL(THREADS) search(global const long2 *corners, global const uint *mask, global Report *report,
                       uint tiles, global const Pattern *patterns, global const uint *words,
                       global const Walk *walks, uint pattern_count, uint walk_count, uint rows,
                       uint columns, ulong column_step, ulong row_step, uint of_column, uint of_row,
                       uint split, uint first_bit, uint divisions, uint squarings, uint doublings,
                       int target, uint near) {
    local uint tile[ROWS * LINES], tally[2];
    local Place places[MOST_PATTERNS];
    local Counts counts;
    const uint id = get_local_id(0), thread_words = (rows * LINES + THREADS - 1) / THREADS;
    const long2 corner = corners[own_tile()];
    const Grid grid = {column_step, row_step, of_column, of_row, split};
    const Schedule schedule = {first_bit, divisions, squarings, doublings};

    if (id < pattern_count) places[id] = place_in(patterns[id], corner);
    if (id < THREADS / 16) counts.of_sixteen[id] = 0;
    if (id < 2) tally[id] = 0;
    sync_group();
    apply_patterns(tile, mask, rows, columns, places, pattern_count, words);
    sync_group();
    for (uint i = id; i < walk_count; i += THREADS) {
        if (LATTICE) sieve_conic(tile, rows, columns, walks[i], corner);
        else sieve_class(tile, rows, walks[i], corner);
    }
    sync_group();
    count_survivors(&counts, tile, thread_words);
    sync_group();

    uint survivors = 0;
    UNROLL for (uint i = 0; i < THREADS / 16; i++) survivors += counts.of_sixteen[i];
    const uint share = (survivors + THREADS - 1) / THREADS, first = id * share;
    if (first < survivors) {
        Cursor cursor = seek(&counts, tile, thread_words, first);
        uint tested = 0, cell_sum = 0;
        for (; tested < min(share, survivors - first); tested++) {
            const uint cell = next_cell(&cursor, tile);
            try_candidate(candidate(grid, corner, cell), cell, schedule, target, near, report);
            cell_sum += cell;
        }
        atomic_add(tally, tested);
        atomic_add(tally + 1, cell_sum);
    }
    sync_group();
    if (id < 2) report->tallies[id * tiles + own_tile()] = tally[id];
}
