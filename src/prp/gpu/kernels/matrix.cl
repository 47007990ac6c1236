// Where the points live between passes.
//
// Pair k holds two sides: row k, and the conjugate of its partner (RowOrder in tables.py).
// A strip is two adjacent columns, its lanes. The matrix is stored in tiles of [side][pair][lane],
// so that either pass uses half of every tile that it touches. In fp64 a tile is one cache line.

#define LANES 2
#define TILE_PAIRS 2
#define STRIPS (WIDTH / LANES)
#define TILE (2 * TILE_PAIRS * LANES)
#define TILE_ROW (STRIPS * TILE)
#define LINE_STRIPS (LINE_WIDTH / LANES)

INLINE uint pair_offset(uint pair, uint side) {
    return pair / TILE_PAIRS * TILE_ROW + (side * TILE_PAIRS + pair % TILE_PAIRS) * LANES;
}

// Find pair `first` + `leap`, in a way that makes a constant leap a constant offset.
INLINE size_t pair_at(uint first, uint leap, uint side) {
    const uint rest = leap % TILE_PAIRS;
    return (size_t)pair_offset(first + rest, side) + pair_offset(leap - rest, 0);
}

// Strips that the carry pass visits at the same time lie side by side.
INLINE uint column_offset(uint column) {
    const uint line = column / LINE_WIDTH, strip = column % LINE_WIDTH / LANES;
    const uint place = strip % INTERLEAVE * (LINE_STRIPS / INTERLEAVE) + strip / INTERLEAVE;
    return (line * LINE_STRIPS + place) * TILE + column % LANES;
}
