// The carry pass: transform a strip of columns back, join the fields into whole sums, carry,
// weight, and transform again. columns.cl does each field's part, and rings/ the join.
//
// Carries run along the rows, from each strip into the next. A work-group walks a span of
// strips, so only its first strip lacks a carry. It leaves that one as digits, to be stitched
// in later: by a launch of `columns`, or with RELAY by whichever of the two neighbouring
// work-groups gets there second. No work-group ever waits for another.
//
// A row has one chain of carries, through both lanes. In the right-angle transform each lane has a
// chain of its own, in one half of the number (see twist.cl). Digits are stored as
// [strip][row][lane], and carries out of spans as [span][chain].

#define CHAINS (RIGHT_ANGLE ? LANES * HEIGHT : HEIGHT)

INLINE uint chain_of(uint i) { return own_row(i) + (RIGHT_ANGLE ? own_lane() * HEIGHT : 0); }

INLINE uint span_count(void) { return get_num_groups(0); }
INLINE uint first_strip(uint span) { return span * STRIPS / span_count(); }

// The carry out of the last span goes into the next chain, and out of the last chain into the
// first. Modulo 2^p + 1 that one is negated.
INLINE Sum carry_into(global const Sum *carries, uint span, uint spans, uint chain) {
    const uint wrapped = (spans - 1) * CHAINS + (chain > 0 ? chain - 1 : CHAINS - 1);
    const Sum carry = carries[span > 0 ? (span - 1) * CHAINS + chain : wrapped];
    return RIGHT_ANGLE && span == 0 && chain == 0 ? -carry : carry;
}

// EACH_FIELD(STEP) repeats one of these steps for each of the ring's fields.
#define LOAD(field) \
    Elem_##field u_##field[THREAD_POINTS]; \
    load_strip_##field(matrix, u_##field, tables, strip);
#define PREFETCH_PLACES(field) prefetch_places_##field(tables, strip);
#define PREFETCH_TWISTS(field) prefetch_twists_##field(tables, strip);
#define TRANSFORM_BACK(field) transform_strip_back_##field(plane, u_##field, tables, strip);
#define PREFETCH(field) prefetch_strip_##field(matrix, strip + 1);
#define EVEN_VIEW(field) view_of_##field(u_##field[i], tables, place, i),
#define ODD_VIEW(field) view_of_##field(u_##field[i], tables, place + 1, i),
#define STORE(field) store_strip_##field(plane, matrix, digits, tables, strip);

// Turn a strip of the matrix into a thread's sums and carries, and give their strain.
INLINE float sums_of_strip(Plane plane, Sums *sums, Sum *carries, Tally *tally, global void *matrix,
                           global const Tables *tables, uint strip, bool is_last) {
    const uint place = 2 * (strip * LANES + own_lane());
    Strain strain = {0, 0, 0};
    StripTally words = {0, 0};
    if (thread_id() == 0) {
        EACH_FIELD(PREFETCH_PLACES)
        prefetch_line(tables->place_phases + 2 * LANES * strip);
        if (CHECKSUMS) prefetch_place_factors(tables, strip);
    }
    EACH_FIELD(PREFETCH_TWISTS)
    EACH_FIELD(LOAD)
    EACH_FIELD(TRANSFORM_BACK)
    if (!is_last) { EACH_FIELD(PREFETCH) }
    EACH_POINT(i) {
        const Whole even = join(EACH_FIELD(EVEN_VIEW) &strain);
        const Whole odd = join(EACH_FIELD(ODD_VIEW) &strain);
        const bool even_big = is_big(tables, place, i), odd_big = is_big(tables, place + 1, i);
#if FIELDS == 3
        note_carry(&strain, even, even_big);
        note_carry(&strain, odd, odd_big);
#endif
        if (CHECKSUMS) {
            tally_point(&words, residue_of_whole(even), residue_of_whole(odd), tables, place, i);
        }
        carries[i] = split_point(sums + i, even, odd, even_big, odd_big);
        FINISH(strain.worst_high_word);
        FINISH(strain.stray_bits);
    }
    if (CHECKSUMS) tally_strip(&tally->of_sums, &words, tables, place);
    return worst_strain(&strain);
}

INLINE void scale_sums(Sums *sums, Sum *carries, global const Tables *tables, uint strip,
                       uint factor) {
    const uint place = 2 * (strip * LANES + own_lane());
    EACH_POINT(i) {
        sums[i].even *= factor;
        sums[i].odd *= factor;
        carries[i] *= factor;
        carries[i] += take_carry(sums + i, is_big(tables, place, i), is_big(tables, place + 1, i));
    }
}

// Hand carries one column on: lane 0's to lane 1, and lane 1's through `kept` to the next strip.
INLINE void pass_carries(Sums *sums, const Sum *carries, local Sum *across, local Sum *kept,
                         bool any_kept) {
    across += own_row(0);
    kept += own_row(0);
    if (own_lane() == 0 && any_kept) EACH_POINT(i) sums[i].even += kept[i * ROW_STEP];
    sync_group();
    local Sum *out = own_lane() == 0 ? across : kept;
    EACH_POINT(i) out[i * ROW_STEP] = carries[i];
    sync_group();
    if (own_lane() == 1) EACH_POINT(i) sums[i].even += across[i * ROW_STEP];
}

// In the right-angle transform a thread keeps its own carries for the next strip. They are twice
// as many, which local memory has no room for.
INLINE void keep_carries(Sums *sums, const Sum *carries, global Sum *kept, bool any_kept) {
    kept += chain_of(0);
    if (any_kept) EACH_POINT(i) sums[i].even += kept[i * ROW_STEP];
    EACH_POINT(i) kept[i * ROW_STEP] = carries[i];
}

INLINE void absorb_carries(Sums *sums, global const Tables *tables, uint strip) {
    EACH_POINT(i) absorb(sums + i, is_big(tables, 2 * (strip * LANES + own_lane()), i));
}

INLINE void store_strips(Plane plane, global void *matrix, const Sums *digits,
                         global const Tables *tables, uint strip) {
    EACH_FIELD(STORE)
}

// Weight and transform the first strip of a span, with the carries that it is owed, if any.
INLINE void start_span(Plane plane, global const Digits *digits, global void *matrix,
                       global Tables *tables, uint span, bool owed, Tally *tally, uint entry) {
    const uint strip = first_strip(span);
    Sums sums[FIRST_RADIX];
    Sum carries[FIRST_RADIX];
    Digits packed[FIRST_RADIX];
    digits += strip * HEIGHT * LANES + thread_id();
    EACH_POINT(i) packed[i] = digits[i * FIRST_ITEMS];
    EACH_POINT(i) carries[i] = 0;
    if (owed && (RIGHT_ANGLE || own_lane() == 0)) {
        EACH_POINT(i) carries[i] = carry_into(tables->carries, span, span_count(), chain_of(i));
        if (CHECKSUMS && span == 0) {
            long gain = 0;
            EACH_POINT(i) gain += row_carry_gain(tables, chain_of(i), carries[i]);
            add_to_log(tables, entry, thread_id() / LANES, ROW_CARRIES, gain);
        }
    }
    EACH_POINT(i) unpack(sums + i, packed[i], carries[i]);
    if (owed) {
        absorb_carries(sums, tables, strip);
        tally_digits(tally, sums, tables, strip);
    }
    store_strips(plane, matrix, sums, tables, strip);
}

KERNEL(THREADS) columns(global const uint *x, global uint *matrix, global Tables *tables, int owed,
                        uint entry) {
    local ulong2 plane[PLANE_BYTES / 16];
    Tally tally = {{0, 0}, {0, 0}};
    start_span((Plane)plane, contents_of(x), matrix, tables, get_group_id(0), owed, &tally, entry);
    log_tally((Plane)plane, &tally, tables, entry);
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
KERNEL(THREADS) carry(global uint *x, long even_addend, long odd_addend, uint addend_point,
                      uint factor, global uint *matrix, global Tables *tables, int stitch,
                      uint entry) {
    local ulong2 room[PLANE_BYTES / 16];
    local Sum kept[RIGHT_ANGLE ? 1 : HEIGHT];
    local uint was_second[2];
    const Plane plane = (Plane)room;
    global Digits *digits = contents_of(x);
    const uint span = get_group_id(0), first = first_strip(span), end = first_strip(span + 1);
    Tally tally = {{0, 0}, {0, 0}};
    for (uint strip = first; strip < end; strip++) {
        Sums sums[FIRST_RADIX];
        Sum carries[FIRST_RADIX];
        const bool is_last = strip + 1 == end;
        add_strain(x, sums_of_strip(plane, sums, carries, &tally, matrix, tables, strip, is_last));
        FORGET(factor);
        FORGET(even_addend);
        FORGET(odd_addend);
        if (factor != 1) scale_sums(sums, carries, tables, strip, factor);
        if (RIGHT_ANGLE) keep_carries(sums, carries, tables->carries + span * CHAINS, strip > first);
        else pass_carries(sums, carries, (local Sum *)plane, kept, strip > first);
        if ((even_addend | odd_addend) && addend_point % WIDTH == strip * LANES + own_lane()) {
            EACH_POINT(i) sums[i].even += addend_point / WIDTH == own_row(i) ? even_addend : 0;
            EACH_POINT(i) sums[i].odd += addend_point / WIDTH == own_row(i) ? odd_addend : 0;
        }
        absorb_carries(sums, tables, strip);
        uint strips_done = strip - first;
        if (!strips_done) {
            global Digits *own = digits + (strip * HEIGHT * LANES + thread_id());
            EACH_POINT(i) own[i * FIRST_ITEMS] = pack(sums + i);
            if (RELAY && stitch) arrive(tables, span, was_second);
        }
        FORGET(strips_done);  // given an `else`, AMD's compiler keeps the sums through both ways
        if (strips_done) {
            tally_digits(&tally, sums, tables, strip);
            store_strips(plane, matrix, sums, tables, strip);
            sync_group();  // PoCL miscompiles a branch with barriers that does not end in one
        }
    }
    for (uint row = thread_id(); !RIGHT_ANGLE && row < HEIGHT; row += THREADS) {
        tables->carries[span * HEIGHT + row] = kept[row];
    }
    if (RELAY && stitch) {
        arrive(tables, (span + 1) % span_count(), was_second + 1);
        for (uint seam = !was_second[0]; seam <= was_second[1]; seam++) {
            start_span(plane, digits, matrix, tables, (span + seam) % span_count(), true, &tally, entry);
            sync_group();
        }
    }
    log_tally(plane, &tally, tables, entry);
}
