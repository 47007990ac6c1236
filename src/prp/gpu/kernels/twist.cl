// What the right-angle transform does between a column's first butterfly and the carry, in one
// field. `right_angle_points` in oracle.py explains that transform.
//
// A point's real part is a word in the lower half of the number, and its imaginary part one in the
// upper half. The carry wants neighbouring words in one thread. So the two lanes of a strip trade:
// lane 0 takes both real parts, and lane 1 both imaginary parts.

// Replace the first part of each point by that of the other lane. The second part is lost.
INLINE void swap_first_parts(Plane plane, Elem *u) {
#if CAN_SHUFFLE
    UNROLL for (uint i = 0; i < FIRST_RADIX; i++) {
        uint2 words = as_uint2(chunk_of(u[i], 0));
        words.x = from_other_lane(words.x);
        if (sizeof(Part) == 8) words.y = from_other_lane(words.y);
        u[i] = with_chunk(u[i], 0, as_ulong(words));
    }
#else
    UNROLL for (uint piece = 0; piece * piece_bytes() < sizeof(Part); piece++) {
        sync_group();
        EACH_POINT(i) write_piece(plane, i * FIRST_ITEMS + thread_id(), u[i], piece);
        sync_group();
        EACH_POINT(i) u[i] = read_piece(plane, i * FIRST_ITEMS + (thread_id() ^ 1), u[i], piece);
    }
#endif
}

// Lane 0's second part changes places with lane 1's first. Doing that again undoes it.
INLINE void trade_parts(Plane plane, Elem *u) {
    Elem given[SCRATCH_POINTS(5)];
    UNROLL for (uint i = 0; i < FIRST_RADIX; i++) given[i] = (Elem)(own_lane() ? u[i].x : u[i].y, 0);
    swap_first_parts(plane, given);
    UNROLL for (uint i = 0; i < FIRST_RADIX; i++) {
        u[i] = own_lane() ? (Elem)(given[i].x, u[i].y) : (Elem)(u[i].x, given[i].x);
    }
}

// Multiply by the twists, or undo that. `twisted_frequencies` in tables.py has the rest of them.
INLINE void apply_twists(Elem *u, global const Tables *tables, uint strip, bool inverse) {
    const uint column = strip * LANES + own_lane();
    const uint own_half = HALVED && in_second_half(stage_of(0));
    global const Twiddle *twists = own_afresh(tables->twists[way(inverse)][column][own_half]);
    EACH_POINT(i) {
        if (!in_turn()) continue;
        u[i] = inverse ? untwiddled(u[i], twists[i]) : twiddled(u[i], twists[i], false);
        FINISH(u[i]);
    }
}

INLINE void words_to_points(Plane plane, Elem *u, global const Tables *tables, uint strip) {
    if (!RIGHT_ANGLE) return;
    trade_parts(plane, u);
    apply_twists(u, tables, strip, false);
}

INLINE void points_to_words(Plane plane, Elem *u, global const Tables *tables, uint strip) {
    if (!RIGHT_ANGLE) return;
    apply_twists(u, tables, strip, true);
    trade_parts(plane, u);
}

INLINE void prefetch_twists(global const Tables *tables, uint strip) {
    if (!RIGHT_ANGLE) return;
    UNROLL for (uint back = 0; back <= way(true); back++) {
        prefetch_bytes(tables->twists[back][strip * LANES], LANES * sizeof(tables->twists[0][0]));
    }
}
