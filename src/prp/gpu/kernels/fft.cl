// One work-group transforms two interleaved lines, in two to four Stockham stages.
// Each stage multiplies by twiddles and runs butterflies in registers; between stages the
// threads trade points through local memory.

typedef struct {
    uint points;   // in both lines together
    uint threads;  // one for each butterfly of the first stage
    uint stages;
    uint4 radices;
    uint pieces;  // of a point, in an exchange
    bool paired;  // the last stage gives each thread the same butterfly of both lines
} Lines;

// A thread's work in a stage is one `item` a round; its points are u[round * size + i].
typedef struct {
    uint radix;
    uint size;    // points in an item
    uint items;
    uint rounds;
    uint blocks;  // frequencies told apart by the stages before
    uint stride;  // between an item's inputs
    uint threads, pieces;
} Stage;

INLINE Stage stage_of(Lines lines, uint s) {
    const uint4 r = lines.radices;
    Stage stage;
    stage.radix = s == 0 ? r.x : s == 1 ? r.y : s == 2 ? r.z : r.w;
    stage.size = lines.paired && s == lines.stages - 1 ? 2 * stage.radix : stage.radix;
    stage.items = lines.points / stage.size;
    stage.rounds = (stage.items + lines.threads - 1) / lines.threads;
    stage.blocks = (s > 0 ? r.x : 1) * (s > 1 ? r.y : 1) * (s > 2 ? r.z : 1);
    stage.stride = stage.items / stage.blocks;
    stage.threads = lines.threads;
    stage.pieces = lines.pieces;
    return stage;
}

INLINE Stage last_stage(Lines lines) { return stage_of(lines, lines.stages - 1); }
INLINE uint item_of(Stage stage, uint round) { return round * stage.threads + thread_id(); }

INLINE bool has_item(Stage stage, uint round) {
    return (round + 1) * stage.threads <= stage.items || item_of(stage, round) < stage.items;
}

#define EACH_ROUND(stage, round) \
    UNROLL for (uint round = 0; round < stage.rounds; round++) if (has_item(stage, round))

// Points pass through local memory one piece at a time: the real part and then the imaginary,
// or, where memory is short, each of their halves.
INLINE void write_piece(local Part *plane, int at, Elem point, uint piece, uint pieces) {
    const Part part = 2 * piece < pieces ? point.x : point.y;
    if (pieces == 2) plane[at] = part;
    else ((local uint *)plane)[at] = piece % 2 ? as_uint2(part).y : as_uint2(part).x;
}

INLINE Elem read_piece(local Part *plane, int at, Elem point, uint piece, uint pieces) {
    uint2 halves = as_uint2(2 * piece < pieces ? point.x : point.y);
    if (pieces == 2) halves = as_uint2(plane[at]);
    else if (piece % 2) halves.y = ((local uint *)plane)[at];
    else halves.x = ((local uint *)plane)[at];
    return 2 * piece < pieces ? (Elem)(as_part(halves), point.y) : (Elem)(point.x, as_part(halves));
}

// Move a piece of a thread's points to or from local memory, where they are the outputs of
// `stage` or its inputs. `next` is the later of the two stages that trade them.
INLINE void move_piece(local Part *plane, Elem *u, Stage stage, Stage next, bool outputs,
                       bool write, uint piece) {
    // Short strides would hit few banks, so each block is padded by one stride.
    const uint block = next.stride * next.size;
    const uint pad = next.stride % (8 * stage.pieces) ? next.stride : 0;
    const uint run = outputs ? block : next.stride;
    const int step = outputs ? stage.items / block * (block + pad) : next.stride;
    EACH_ROUND(stage, round) {
        const uint item = item_of(stage, round);
        const int first = item / run * (block + pad) + item % run;
        UNROLL for (int i = 0; i < (int)stage.size; i++) {
            Elem *point = u + round * stage.size + i;
            if (write) write_piece(plane, first + i * step, *point, piece, stage.pieces);
            else *point = read_piece(plane, first + i * step, *point, piece, stage.pieces);
        }
    }
}

INLINE void exchange(local Part *plane, Elem *u, Stage from, Stage to, bool inverse) {
    const Stage next = inverse ? from : to;
    UNROLL for (uint piece = 0; piece < from.pieces; piece++) {
        sync_group();
        move_piece(plane, u, from, next, !inverse, true, piece);
        sync_group();
        move_piece(plane, u, to, next, inverse, false, piece);
    }
}

// twiddles[blocks * i + f] = w^(f i), with w of order blocks * radix. Multiplying is cheaper
// than loading, so only the powers 1, 2, 3, 4, 8 and 12 are read.
INLINE void apply_twiddles(Elem *u, Stage stage, global const Elem *twiddles, bool inverse) {
    const uint lines = stage.size / stage.radix;
    Elem w[MAX_RADIX];
    UNROLL for (uint i = 1; i < stage.radix; i++) {
        const uint low = i % 4;
        w[i] = low && i > low ? mul(w[i - low], w[low]) : twiddles[stage.blocks * i];
        UNROLL for (uint line = 0; line < lines; line++) {
            u[i * lines + line] = mul(u[i * lines + line], inverse ? conjugate(w[i]) : w[i]);
        }
    }
}

INLINE void butterflies(Elem *u, Stage stage, global const Elem *twiddles, bool inverse) {
    const uint lines = stage.size / stage.radix;
    EACH_ROUND(stage, round) {
        Elem *points = u + round * stage.size;
        global const Elem *own = twiddles + item_of(stage, round) / stage.stride;
        if (stage.blocks > 1 && !inverse) apply_twiddles(points, stage, own, false);
        UNROLL for (uint line = 0; line < lines; line++) {
            dft(points + line, stage.radix, lines, inverse);
        }
        if (stage.blocks > 1 && inverse) apply_twiddles(points, stage, own, true);
    }
}

INLINE void stage_forward(local Part *plane, Elem *u, Lines lines, uint s,
                          global const Elem *twiddles) {
    if (s >= lines.stages) return;
    exchange(plane, u, stage_of(lines, s - 1), stage_of(lines, s), false);
    butterflies(u, stage_of(lines, s), twiddles, false);
}

INLINE void stage_inverse(local Part *plane, Elem *u, Lines lines, uint s,
                          global const Elem *twiddles) {
    if (s >= lines.stages) return;
    butterflies(u, stage_of(lines, s), twiddles, true);
    exchange(plane, u, stage_of(lines, s), stage_of(lines, s - 1), true);
}

// Takes u[i] = point thread + i * threads. Leaves an item's u[i] at point item + i * items.
INLINE void transform(local Part *plane, Elem *u, Lines lines, global const Elem *twiddles) {
    butterflies(u, stage_of(lines, 0), twiddles, false);
    stage_forward(plane, u, lines, 1, twiddles);
    stage_forward(plane, u, lines, 2, twiddles);
    stage_forward(plane, u, lines, 3, twiddles);
}

INLINE void transform_back(local Part *plane, Elem *u, Lines lines, global const Elem *twiddles) {
    stage_inverse(plane, u, lines, 3, twiddles);
    stage_inverse(plane, u, lines, 2, twiddles);
    stage_inverse(plane, u, lines, 1, twiddles);
    butterflies(u, stage_of(lines, 0), twiddles, true);
}
