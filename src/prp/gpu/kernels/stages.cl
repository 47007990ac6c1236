// One work-group transforms two interleaved lines of LINE_LENGTH points, in two to four Stockham
// stages. Each stage multiplies by twiddles and runs butterflies in registers. Between stages the
// threads trade points through a plane of local memory. This file says who has which points.
//
// There is a thread for each butterfly of the first stage or, if HALVED, for each half of one (see
// halves.cl). If PAIRED, the last stage gives each thread the same butterfly of both lines.
//
// The first stage leaves as many independent transforms as a butterfly has points. If TEAMS is that
// number, and not 1, each goes to a *team* of neighbouring threads, with its own part of the plane.
// In the later stages a thread then waits only for its team.

#define LANES 2       // the columns in a strip
#define TILE_PAIRS 2  // see matrix.cl
#define STRIPS (WIDTH / LANES)

typedef local ulong *Plane;

// A thread's work in a stage is one `item` a round; its points are u[round * size + i].
typedef struct {
    uint radix;
    uint size;    // points in an item
    uint items;
    uint teams;
    uint team_threads;
    uint rounds;
    uint blocks;  // frequencies told apart by the stages before
    uint stride;  // between an item's inputs
} Stage;

INLINE Stage stage_of(uint s) {
    const uint4 r = (uint4)(RADICES);
    Stage stage;
    stage.radix = s == 0 ? r.x : s == 1 ? r.y : s == 2 ? r.z : r.w;
    stage.size = PAIRED && s == STAGES - 1 ? 2 * stage.radix : stage.radix;
    stage.items = 2 * LINE_LENGTH / stage.size;
    stage.teams = s > 0 ? TEAMS : 1;
    stage.team_threads = s > 0 ? TEAM_THREADS : THREADS;
    stage.rounds = (stage.items / stage.teams + stage.team_threads - 1) / stage.team_threads;
    stage.blocks = (s > 0 ? r.x << HALVED : 1) * (s > 1 ? r.y : 1) * (s > 2 ? r.z : 1);
    stage.stride = stage.items / stage.blocks;
    return stage;
}

INLINE Stage last_stage(void) { return stage_of(STAGES - 1); }
INLINE uint own_team(Stage stage) { return stage.teams > 1 ? thread_id() / stage.team_threads : 0; }
INLINE uint team_items(Stage stage) { return stage.items / stage.teams; }

INLINE uint item_in_team(Stage stage, uint round) {
    return round * stage.team_threads + (stage.teams > 1 ? thread_id() % TEAM_THREADS : thread_id());
}

// Items are numbered team by team, and tables are in that order. See `block_order` in variant.py.
INLINE uint item_of(Stage stage, uint round) {
    return own_team(stage) * team_items(stage) + item_in_team(stage, round);
}

INLINE bool in_second_half(Stage stage) { return item_of(stage, 0) >= stage.items / 2; }

INLINE uint frequency_of(Stage stage, uint round) {
    return item_in_team(stage, round) / stage.stride * stage.teams + own_team(stage);
}

INLINE bool has_item(Stage stage, uint round) {
    const bool has_team = stage.teams * stage.team_threads == THREADS || own_team(stage) < stage.teams;
    const bool is_full_round = (round + 1) * stage.team_threads <= team_items(stage);
    return has_team && (is_full_round || item_in_team(stage, round) < team_items(stage));
}

#define EACH_ROUND(stage, round) \
    UNROLL for (uint round = 0; round < stage.rounds; round++) if (has_item(stage, round))
#define FIRST_ITEMS (2 * LINE_LENGTH / FIRST_RADIX)
#define EACH_POINT(i) if (has_item(stage_of(0), 0)) UNROLL for (uint i = 0; i < FIRST_RADIX; i++)

INLINE void prefetch_bytes(global const void *start, uint bytes) {
    const uint sector = 32;  // what one request fetches
    UNROLL for (uint at = 0; at < bytes; at += sector * THREADS) {
        const uint own = at + sector * thread_id();
        if (own < bytes) prefetch_line((global const char *)start + own);
    }
}

// Give the same number, but so that a test of it is not merged with an earlier test into an `else`.
// AMD's compiler would then keep the values of both branches in registers.
INLINE uint separately(uint number) {
    FORGET(number);
    return number;
}

// After a row's last stage, a thread has both sides of frequency i of each round's item.
#define MOST_ROUNDS (MAX_RADIX / 4)
#define EACH_FREQUENCY(round, i) \
    EACH_ROUND(last_stage(), round) \
    UNROLL for (uint i = 0; i < last_stage().radix; i++) if (in_turn())

// Only the carry needs all fields at once, so a work-group of the product pass takes just one.
#define IF_OWN(field, step) \
    if (FIELDS == 1 || get_group_id(1) == GROUP_OF_##field) { \
        step; \
        if (FIELDS > 1) end_branch(); \
    }
