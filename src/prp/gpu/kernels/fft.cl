// One work-group transforms two interleaved lines, in two to four Stockham stages.
// Each stage multiplies by twiddles and runs butterflies in registers; between stages the
// threads trade points through local memory.

typedef local ulong *Plane;

typedef struct {
    uint points;   // in both lines together
    uint threads;  // one for each butterfly of the first stage
    uint stages;
    uint4 radices;
    uint piece_bytes;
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
    uint threads, piece_bytes;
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
    stage.piece_bytes = lines.piece_bytes;
    return stage;
}

INLINE Stage last_stage(Lines lines) { return stage_of(lines, lines.stages - 1); }
INLINE uint item_of(Stage stage, uint round) { return round * stage.threads + thread_id(); }

INLINE bool has_item(Stage stage, uint round) {
    return (round + 1) * stage.threads <= stage.items || item_of(stage, round) < stage.items;
}

#define EACH_ROUND(stage, round) \
    UNROLL for (uint round = 0; round < stage.rounds; round++) if (has_item(stage, round))

// Points pass through local memory one piece at a time: a chunk of 64 bits or, where memory is
// short, half of one.
INLINE void write_piece(Plane plane, int at, Elem whole, uint piece, uint piece_bytes) {
    const ulong chunk = chunk_of(whole, piece * piece_bytes / 8);
    if (piece_bytes == 8) plane[at] = chunk;
    else ((local uint *)plane)[at] = piece % 2 ? as_uint2(chunk).y : as_uint2(chunk).x;
}

INLINE Elem read_piece(Plane plane, int at, Elem whole, uint piece, uint piece_bytes) {
    if (piece_bytes == 8) return with_chunk(whole, piece, plane[at]);
    uint2 halves = as_uint2(chunk_of(whole, piece / 2));
    if (piece % 2) halves.y = ((local uint *)plane)[at];
    else halves.x = ((local uint *)plane)[at];
    return with_chunk(whole, piece / 2, as_ulong(halves));
}

// Move a piece of a thread's points to or from local memory, where they are the outputs of
// `stage` or its inputs. `next` is the later of the two stages that trade them.
INLINE void move_piece(Plane plane, Elem *u, Stage stage, Stage next, bool outputs,
                       bool write, uint piece) {
    // Short strides would hit few banks, so each block is padded by one stride.
    const uint block = next.stride * next.size;
    const uint pad = next.stride % (128 / stage.piece_bytes) ? next.stride : 0;
    const uint run = outputs ? block : next.stride;
    const int step = outputs ? stage.items / block * (block + pad) : next.stride;
    EACH_ROUND(stage, round) {
        const uint item = item_of(stage, round);
        const int first = item / run * (block + pad) + item % run;
        UNROLL for (int i = 0; i < (int)stage.size; i++) {
            Elem *own = u + round * stage.size + i;
            if (write) write_piece(plane, first + i * step, *own, piece, stage.piece_bytes);
            else *own = read_piece(plane, first + i * step, *own, piece, stage.piece_bytes);
        }
    }
}

// twiddles[blocks * i + f] = w^(f i), with w of order blocks * radix. In floating point,
// multiplying is cheaper than loading, so only the powers 1, 2, 3, 4, 8 and 12 are read.
INLINE void apply_twiddles(Elem *u, Stage stage, global const Elem *twiddles, bool inverse) {
    const uint lines = stage.size / stage.radix;
    Elem w[SCRATCH_POINTS(1)];
    UNROLL for (uint i = 1; i < stage.radix; i++) {
        const uint low = i % 4;
        w[i] = !EXACT && low && i > low ? mul(w[i - low], w[low]) : twiddles[stage.blocks * i];
        UNROLL for (uint line = 0; line < lines; line++) {
            u[i * lines + line] = mul(u[i * lines + line], directed(w[i], inverse));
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

// Go from the end of stage s - 1 to the end of stage s, if there is one, or back.
INLINE void run_stage(Plane plane, Elem *u, Lines lines, uint s, global const Elem *twiddles,
                      bool inverse) {
    if (s >= lines.stages) return;
    const Stage before = stage_of(lines, s - 1), stage = stage_of(lines, s);
    if (inverse) butterflies(u, stage, twiddles, true);
    UNROLL for (uint piece = 0; piece < sizeof(Elem) / stage.piece_bytes; piece++) {
        sync_group();
        move_piece(plane, u, inverse ? stage : before, stage, !inverse, true, piece);
        sync_group();
        move_piece(plane, u, inverse ? before : stage, stage, inverse, false, piece);
    }
    if (!inverse) butterflies(u, stage, twiddles, false);
}

// Takes u[i] = point thread + i * threads. Leaves an item's u[i] at point item + i * items.
INLINE void transform(Plane plane, Elem *u, Lines lines, global const Elem *twiddles) {
    butterflies(u, stage_of(lines, 0), twiddles, false);
    run_stage(plane, u, lines, 1, twiddles, false);
    run_stage(plane, u, lines, 2, twiddles, false);
    run_stage(plane, u, lines, 3, twiddles, false);
}

INLINE void transform_back(Plane plane, Elem *u, Lines lines, global const Elem *twiddles) {
    run_stage(plane, u, lines, 3, twiddles, true);
    run_stage(plane, u, lines, 2, twiddles, true);
    run_stage(plane, u, lines, 1, twiddles, true);
    butterflies(u, stage_of(lines, 0), twiddles, true);
}
