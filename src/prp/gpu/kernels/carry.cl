// The carry pass: transform a strip of columns back, unweight, round, carry, weight, transform.
//
// Carries run along the rows, from each strip into the next. A work-group walks a span of
// strips, so only its first strip lacks a carry. It leaves that one as digits, to be stitched
// in later: by a launch of `columns`, or with RELAY by whichever of the two neighbouring
// work-groups gets there second. No work-group ever waits for another.
//
// Digits are stored as [strip][row][lane], and carries out of spans as [span][row].

#define COLUMN_STEP (COLUMN_THREADS / LANES)  // rows between the points of a thread
#define EACH_POINT(i) UNROLL for (uint i = 0; i < COLUMN_RADIX; i++)

INLINE Lines column_lines(void) {
    const Lines lines = {HEIGHT * LANES, COLUMN_THREADS, COLUMN_STAGES, (uint4)(COLUMN_RADICES),
                         COLUMN_PIECE_BYTES, false};
    return lines;
}

INLINE uint own_lane(void) { return thread_id() % LANES; }
INLINE uint own_row(uint i) { return thread_id() / LANES + i * COLUMN_STEP; }
INLINE uint span_count(void) { return get_num_groups(0); }
INLINE uint first_strip(uint span) { return span * STRIPS / span_count(); }

// A thread that sits a stage out leaves its points unset, and compilers then hold their
// registers for the whole loop over strips.
INLINE void clear(Elem *u) {
    UNROLL for (uint i = 0; i < COLUMN_POINTS; i++) u[i] = point(0, 0);
}

// Give the pair of the last of the rows that a thread's k-th butterfly yields.
INLINE uint last_pair_of(uint k, global const Tables *tables) {
    return IRREGULAR_PAIRS ? tables->last_pairs[k] : last_stage(column_lines()).blocks - k;
}

// Load or store a transformed strip. Rows past the middle are the second sides of the pairs.
INLINE void move_strip(global Elem *matrix, Elem *u, global const Tables *tables, uint strip,
                       bool store) {
    const Stage last = last_stage(column_lines());
    const uint radix = last.radix, blocks = last.blocks;
    const size_t column = column_offset(strip * LANES + own_lane());
    uint last_pairs[MAX_RADIX / 2];  // read before any store, which it would have to wait for
    EACH_ROUND(last, round) last_pairs[round] = last_pair_of(item_of(last, round) / LANES, tables);
    EACH_ROUND(last, round) {
        const uint k = item_of(last, round) / LANES;
        Elem *points = u + round * radix;
        UNROLL for (uint i = 0; i < radix / 2; i++) {
            const size_t rising = column + pair_at(k, i * blocks, 0);
            const size_t falling = column + pair_at(last_pairs[round], i * blocks, 1);
            if (store) {
                store_point(matrix, rising, points[i]);
                store_point(matrix, falling, conjugate(points[radix - 1 - i]));
            } else {
                points[i] = load_point(matrix, rising);
                points[radix - 1 - i] = conjugate(load_point(matrix, falling));
            }
        }
        const uint own = IRREGULAR_PAIRS ? k : 0;
        if (store && k == own && last_pairs[round] == blocks + k) {  // their own partners
            store_point(matrix, column + pair_offset(own, 1), conjugate(points[0]));
            store_point(matrix, column + pair_offset(HEIGHT / 2 + own, 0), points[radix / 2]);
        }
    }
}

// Ask for a strip while the arithmetic units are busy with the one before.
INLINE void prefetch_strip(global const Elem *matrix, uint strip) {
    const size_t column = column_offset(strip * LANES);
    for (uint t = thread_id(); t < HEIGHT / TILE_PAIRS; t += COLUMN_THREADS) {
        prefetch_point(matrix, column + pair_offset(t / 2 * TILE_PAIRS, t % 2));
    }
}

// The carry out of the last span goes into the next row, and out of the last row into the first.
INLINE Sum carry_into(global const Sum *carries, uint span, uint spans, uint row) {
    const uint wrapped = (spans - 1) * HEIGHT + (row > 0 ? row - 1 : HEIGHT - 1);
    return carries[span > 0 ? (span - 1) * HEIGHT + row : wrapped];
}

// Turn a thread's points into sums and carries.
INLINE void round_points(const Elem *u, Sums *sums, Sum *carries, global const Tables *tables,
                         uint column, uint factor, global void *x) {
    const Word first_even = word_at(tables, own_row(0), 2 * column, true);
    const Word first_odd = word_at(tables, own_row(0), 2 * column + 1, true);
    Strain strain = {0};
    EACH_POINT(i) {
        const Word even = word_below(first_even, i, true), odd = word_below(first_odd, i, true);
        carries[i] = to_sums(u[i], even, odd, factor, sums + i, &strain);
    }
    add_strain(x, worst_strain(strain));
}

// Hand carries one column on: lane 0's to lane 1, and lane 1's through `kept` to the next strip.
INLINE void pass_carries(Sums *sums, const Sum *carries, local Sum *across, local Sum *kept,
                         bool any_kept) {
    across += own_row(0);
    kept += own_row(0);
    if (own_lane() == 0 && any_kept) EACH_POINT(i) sums[i].even += kept[i * COLUMN_STEP];
    sync_group();
    local Sum *out = own_lane() == 0 ? across : kept;
    EACH_POINT(i) out[i * COLUMN_STEP] = carries[i];
    sync_group();
    if (own_lane() == 1) EACH_POINT(i) sums[i].even += across[i * COLUMN_STEP];
}

// Turn a thread's sums into digits, and weight those.
INLINE void weigh_points(Elem *u, Sums *sums, global const Tables *tables, uint column) {
    const Word first_even = word_at(tables, own_row(0), 2 * column, false);
    const Word first_odd = word_at(tables, own_row(0), 2 * column + 1, false);
    clear(u);
    EACH_POINT(i) {
        const Word even = word_below(first_even, i, false), odd = word_below(first_odd, i, false);
        sums[i] = absorb(sums[i], even);
        u[i] = point(weigh(sums[i].even, even.weight), weigh(sums[i].odd, odd.weight));
    }
}

// Weight and transform the first strip of a span, with the carries that it is owed, if any.
INLINE void start_span(Plane plane, global const Digits *digits, global Elem *matrix,
                       global const Tables *tables, uint span, bool owed) {
    const uint strip = first_strip(span);
    Elem u[COLUMN_POINTS];
    Sums sums[COLUMN_RADIX];
    Sum carries[COLUMN_RADIX];
    Digits packed[COLUMN_RADIX];
    digits += strip * HEIGHT * LANES + thread_id();
    EACH_POINT(i) packed[i] = digits[i * COLUMN_THREADS];
    EACH_POINT(i) carries[i] = 0;
    if (owed && own_lane() == 0) {
        EACH_POINT(i) carries[i] = carry_into(tables->carries, span, span_count(), own_row(i));
    }
    EACH_POINT(i) sums[i] = unpack(packed[i], carries[i]);
    weigh_points(u, sums, tables, strip * LANES + own_lane());
    transform(plane, u, column_lines(), tables->column_twiddles[0]);
    move_strip(matrix, u, tables, strip, true);
}

KERNEL(COLUMN_THREADS) columns(global const uint *x, global Elem *matrix,
                               global const Tables *tables, int owed) {
    local ulong plane[COLUMN_PLANE];
    start_span(plane, contents_of(x), matrix, tables, get_group_id(0), owed);
}

// A span's first strip needs that span's digits and the carries of the span before.
// Announce that one of them is in memory, and learn whether the other one already was.
INLINE void arrive(global Tables *tables, uint span, local uint *was_second) {
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (thread_id() == 0) {
        device_fence();
        *was_second = atomic_inc(tables->arrivals + span) % 2;
        device_fence();
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

// With one work-group for every strip, this is the plain carry from matrix to digits.
KERNEL(COLUMN_THREADS) carry(global uint *x, long even_addend, long odd_addend,
                             uint addend_point, uint factor, global Elem *matrix,
                             global Tables *tables, int stitch) {
    local ulong plane[COLUMN_PLANE + HEIGHT];
    local uint was_second[2];
    global Digits *digits = contents_of(x);
    local Sum *across = (local Sum *)plane, *kept = (local Sum *)(plane + COLUMN_PLANE);
    const uint span = get_group_id(0), first = first_strip(span), end = first_strip(span + 1);
    for (uint strip = first; strip < end; strip++) {
        const uint column = strip * LANES + own_lane();
        Elem u[COLUMN_POINTS];
        Sums sums[COLUMN_RADIX];
        Sum carries[COLUMN_RADIX];
        clear(u);
        move_strip(matrix, u, tables, strip, false);
        transform_back(plane, u, column_lines(), tables->column_twiddles[BACK]);
        if (strip + 1 < end) prefetch_strip(matrix, strip + 1);
        round_points(u, sums, carries, tables, column, factor, x);
        pass_carries(sums, carries, across, kept, strip > first);
        if ((even_addend | odd_addend) && addend_point % WIDTH == column) {
            EACH_POINT(i) sums[i].even += addend_point / WIDTH == own_row(i) ? even_addend : 0;
            EACH_POINT(i) sums[i].odd += addend_point / WIDTH == own_row(i) ? odd_addend : 0;
        }
        weigh_points(u, sums, tables, column);
        if (strip == first) {
            global Digits *own = digits + (strip * HEIGHT * LANES + thread_id());
            EACH_POINT(i) own[i * COLUMN_THREADS] = pack(sums[i]);
            if (RELAY && stitch) arrive(tables, span, was_second);
        } else {
            transform(plane, u, column_lines(), tables->column_twiddles[0]);
            move_strip(matrix, u, tables, strip, true);
            sync_group();  // PoCL miscompiles a branch with barriers that does not end in one
        }
    }
    for (uint row = thread_id(); row < HEIGHT; row += COLUMN_THREADS) {
        tables->carries[span * HEIGHT + row] = kept[row];
    }
    if (RELAY && stitch) {
        arrive(tables, (span + 1) % span_count(), was_second + 1);
        for (uint seam = !was_second[0]; seam <= was_second[1]; seam++) {
            start_span(plane, digits, matrix, tables, (span + seam) % span_count(), true);
            sync_group();
        }
    }
}

// Take the carries of the plain carry through one more strip. The last round keeps what is left.
kernel void settle(global uint *x, global Tables *tables, uint round, int last) {
    const uint strip = get_global_id(0) / HEIGHT, row = get_global_id(0) % HEIGHT;
    if (strip >= STRIPS) return;
    Sum carry = carry_into(tables->carries + round % 2 * STRIPS * HEIGHT, strip, STRIPS, row);
    global Digits *digits = (global Digits *)contents_of(x) + get_global_id(0) * LANES;
    UNROLL for (uint lane = 0; lane < LANES; lane++) {
        const uint place = 2 * (strip * LANES + lane);
        const Word even = word_at(tables, row, place, false);
        const Word odd = word_at(tables, row, place + 1, false);
        Sums sums = absorb(unpack(digits[lane], carry), even);
        if (!last || lane < LANES - 1) carry = take_carry(&sums, even, odd);
        digits[lane] = pack(sums);
    }
    if (!last) tables->carries[(round + 1) % 2 * STRIPS * HEIGHT + get_global_id(0)] = carry;
}
