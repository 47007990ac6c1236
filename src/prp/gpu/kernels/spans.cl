// A work-group of the carry pass walks a *span* of strips, so only its first strip lacks a carry.
// It sets that one aside as digits, to be finished when the span before has ended. No work-group
// ever waits for another. There are two ways to finish it:
//
//     the stitch  A launch of `columns` follows.
//     the relay   Of the two neighbouring work-groups, the one that gets there second does it.
//
// Digits are stored as [strip][row][lane].

INLINE uint span_count(void) { return get_num_groups(0); }
INLINE uint first_strip(uint span) { return span * STRIPS / span_count(); }

INLINE global Digits *digits_in(global const uint *x, uint strip) {
    return (global Digits *)contents_of(x) + (strip * HEIGHT * LANES + thread_id());
}

INLINE void set_aside(global uint *x, const Sums *digits, uint strip) {
    global Digits *own = digits_in(x, strip);
    EACH_POINT(i) own[i * FIRST_ITEMS] = pack(digits + i);
}

// If the strip is `owed` the carries of the span before, it takes them in.
INLINE void load_first_strip(Sums *digits, global const uint *x, global Tables *tables, uint span,
                             bool owed, Tally *tally, uint entry) {
    const uint strip = first_strip(span);
    global const Digits *own = digits_in(x, strip);
    Sum carries[FIRST_RADIX];
    Digits packed[FIRST_RADIX];
    EACH_POINT(i) packed[i] = own[i * FIRST_ITEMS];
    EACH_POINT(i) carries[i] = 0;
    if (owed && (RIGHT_ANGLE || own_lane() == 0)) {
        EACH_POINT(i) carries[i] = carry_into(tables->carries, span, span_count(), chain_of(i));
        if (span == 0) log_row_carries(carries, tables, entry);
    }
    EACH_POINT(i) unpack(digits + i, packed[i], carries[i]);
    if (owed) {
        absorb_carries(digits, tables, strip);
        tally_digits(tally, digits, tables, strip);
    }
}

// In the relay, a span's first strip needs that span's digits and the carries of the span before.
// Announce that one of them is in memory, and learn whether the other one already was.
INLINE void arrive(global Tables *tables, uint span, local uint *was_second) {
    barrier(CLK_GLOBAL_MEM_FENCE);
    after_barrier();
    if (thread_id() == 0) {
        device_fence();
        *was_second = atomic_inc(tables->arrivals + span) % 2;
        device_fence();
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}
