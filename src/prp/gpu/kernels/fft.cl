// The stages of a transform in one field. stages.cl says how they are laid over a work-group.

// Points pass through local memory whole or, where that is short, in pieces of 8 or 4 bytes.
INLINE uint piece_bytes(void) { return PIECE_BYTES < sizeof(Elem) ? PIECE_BYTES : sizeof(Elem); }

INLINE void write_piece(Plane plane, int at, Elem whole, uint piece) {
    const ulong chunk = chunk_of(whole, piece * piece_bytes() / 8);
    if (piece_bytes() == 16) ((local Elem *)plane)[at] = whole;
    else if (piece_bytes() == 8) plane[at] = chunk;
    else ((local uint *)plane)[at] = piece % 2 ? as_uint2(chunk).y : as_uint2(chunk).x;
}

INLINE Elem read_piece(Plane plane, int at, Elem whole, uint piece) {
    if (piece_bytes() == 16) return ((local Elem *)plane)[at];
    if (piece_bytes() == 8) return with_chunk(whole, piece, plane[at]);
    uint2 halves = as_uint2(chunk_of(whole, piece / 2));
    if (piece % 2) halves.y = ((local uint *)plane)[at];
    else halves.x = ((local uint *)plane)[at];
    return with_chunk(whole, piece / 2, as_ulong(halves));
}

INLINE uint team_room(void) { return PLANE_BYTES / TEAMS / piece_bytes(); }

// Give the pieces from one block of a stage's inputs to the next. Short strides would hit few
// banks, so each block is padded by one stride.
INLINE uint block_room(Stage stage) {
    if (stage.teams > 1 && stage.blocks == stage.teams) return team_room();
    return stage.stride * (stage.size + (stage.stride % (128 / piece_bytes()) != 0));
}

// Move a piece of a thread's points to or from local memory, where they are the outputs of
// `stage` or its inputs. `next` is the later of the two stages that trade them.
INLINE void move_piece(Plane plane, Elem *u, Stage stage, Stage next, bool outputs, bool write,
                       uint piece) {
    const uint block = next.stride * next.size, run = outputs ? block : next.stride;
    const bool is_first = stage.blocks == 1;  // so output i is for block i, or i of its half
    const uint run_room = block_room(next) * (is_first ? stage.size : 1);
    const uint blocks_apart = is_first ? 1 : team_items(stage) / block;
    const int step = outputs ? blocks_apart * block_room(next) : next.stride;
    EACH_ROUND(stage, round) {
        const uint item = item_in_team(stage, round);
        const int first = own_team(stage) * team_room() + item / run * run_room + item % run;
        UNROLL for (int i = 0; i < (int)stage.size; i++) {
            Elem *own = u + round * stage.size + i;
            if (write) write_piece(plane, first + i * step, *own, piece);
            else *own = read_piece(plane, first + i * step, *own, piece);
        }
    }
}

INLINE void sync_if_shared(bool is_shared) {
    if (TEAMS == 1 || is_shared) sync_group();
    else sync_team(TEAM_THREADS);
}

// A team has its part of the plane to itself, but in the first exchange. Tell whether other teams
// may still be reading that part when an exchange begins.
INLINE bool may_be_in_use(uint s, bool inverse) {
    return inverse ? !PAIRED && s == STAGES - 1 : s == 1 || (HALVED && s == 2);
}

// Shift the plane, so that a thread which looks for its own points finds those of the other half.
INLINE Plane shifted_to_other_half(Plane plane, Stage reader) {
    const int half_bytes = FIRST_RADIX * block_room(stage_of(1)) * piece_bytes();
    return (Plane)((local char *)plane + (in_second_half(reader) ? -half_bytes : half_bytes));
}

// Hand the outputs of stage s - 1 to stage s, or back.
INLINE void exchange(Plane plane, Elem *u, uint s, bool inverse) {
    const Stage before = stage_of(s - 1), stage = stage_of(s);
    const Stage writer = inverse ? stage : before, reader = inverse ? before : stage;
    const bool joins = HALVED && s == 1;
    const Plane others_plane = joins ? shifted_to_other_half(plane, reader) : plane;
    Elem others[SCRATCH_POINTS(7)] = {0};
    UNROLL for (uint piece = 0; piece < sizeof(Elem) / piece_bytes(); piece++) {
        sync_if_shared(piece == 0 ? may_be_in_use(s, inverse) : s == 1);
        move_piece(plane, u, writer, stage, !inverse, true, piece);
        sync_if_shared(s == 1);
        move_piece(plane, u, reader, stage, inverse, false, piece);
        if (joins) move_piece(others_plane, others, reader, stage, inverse, false, piece);
    }
    if (joins) join_halves(u, others, reader);
}

// A table of twiddles has a second half for the way back if they are not just the conjugates.
INLINE uint way(bool inverse) { return inverse && OWN_INVERSES; }
INLINE Elem untwiddled(Elem a, Twiddle w) { return twiddled(a, w, !OWN_INVERSES); }

// Where registers are short, the twiddles must not all be loaded at once.
INLINE bool in_turn(void) { return !CRAMPED || apart(); }

// Input i of a butterfly in block f takes twiddles[blocks * i + f], which is the ith power of
// the root that belongs to that block. Every point comes out tight.
INLINE void apply_twiddles(Elem *u, Stage stage, global const Twiddle *twiddles, bool inverse) {
    // Own inverses for a first stage also divide by the length's odd factor.
    const bool divides = inverse && OWN_INVERSES && stage.blocks == 1;
    u[0] = divides ? scale(u[0], twiddles[0].lo) : reduced(u[0]);
    Twiddle w[SCRATCH_POINTS(3)];
    const uint at_once = CRAMPED && EXACT && !PAIRED ? 2 : 4;  // a column holds the other fields too
    UNROLL for (uint first = 0; first < stage.radix; first += at_once) {
        if (!in_turn()) continue;
        UNROLL for (uint i = first ? first : 1; i < first + at_once && i < stage.radix; i++) {
            w[i] = twiddles[stage.blocks * i];
#if MULTIPLIED_TWIDDLES  // in floating point that is quicker than the load, but a little less exact
            if (first > 0 && i > first) w[i] = mul(w[first], w[i - first]);
#endif
            u[i] = inverse ? untwiddled(u[i], w[i]) : twiddled(u[i], w[i], false);
            FINISH(u[i]);
        }
    }
}

// Run a stage, or undo it. The first stage of a column needs no twiddles, and the last of a row is
// part of the product.
INLINE void run_stage(Plane plane, Elem *u, uint s, global const Twiddle *twiddles, bool inverse) {
    if (s >= STAGES) return;
    const Stage stage = stage_of(s);
    const bool has_twiddles = s > 0 || PAIRED;
    if (s > 0 && !inverse) exchange(plane, u, s, false);
    EACH_ROUND(stage, round) {
        if (stage.size > stage.radix) continue;
        Elem *points = u + round * stage.size;
        global const Twiddle *own = twiddles + (s > 0 ? item_of(stage, round) / stage.stride : 0);
        if (has_twiddles && !inverse) apply_twiddles(points, stage, own, false);
        if (HALVED && s == 0) half_dft(points, inverse);
        else dft(points, stage.radix, 1, inverse);
        if (has_twiddles && inverse) apply_twiddles(points, stage, own, true);
        UNROLL for (uint i = 0; i < stage.radix; i++) FINISH(points[i]);
    }
    if (s > 0 && inverse) exchange(plane, u, s, true);
}

// Takes u[i] = point thread + i * THREADS. Leaves an item's u[i] at its frequency + i * blocks.
INLINE void transform(Plane plane, Elem *u, global const Twiddle *twiddles) {
    run_stage(plane, u, 0, twiddles, false);
    run_stage(plane, u, 1, twiddles, false);
    run_stage(plane, u, 2, twiddles, false);
    run_stage(plane, u, 3, twiddles, false);
}

INLINE void transform_back(Plane plane, Elem *u, global const Twiddle *twiddles) {
    run_stage(plane, u, 3, twiddles, true);
    run_stage(plane, u, 2, twiddles, true);
    run_stage(plane, u, 1, twiddles, true);
    run_stage(plane, u, 0, twiddles, true);
}
