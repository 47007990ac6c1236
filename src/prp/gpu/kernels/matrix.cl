// Where one field's points live between passes. A matrix or a spectrum holds field after field.
//
// Pair k holds two sides: row k, and the conjugate of its partner (RowOrder in tables.py).
// A strip is two adjacent columns, its lanes. A tile holds the points of one strip in TILE_PAIRS
// pairs, so that both passes use a good part of every tile that they touch.

INLINE global Elem *points_in(global const void *matrix) {
    return (global Elem *)((global char *)matrix + FIRST_BYTE);
}

INLINE uint tile_points(void) { return 2 * TILE_PAIRS * LANES; }

INLINE uint pair_offset(uint pair, uint side) {
    return pair / TILE_PAIRS * STRIPS * tile_points() + (pair % TILE_PAIRS * 2 + side) * LANES;
}

// Find pair `first` + `leap`, in a way that makes a constant leap a constant offset.
INLINE size_t pair_at(uint first, uint leap, uint side) {
    const uint rest = leap % TILE_PAIRS;
    return (size_t)pair_offset(first + rest, side) + pair_offset(leap - rest, 0);
}

// Strips that the carry pass visits at the same time lie side by side.
INLINE uint column_offset(uint column) {
    const uint line_strips = LINE_WIDTH / LANES;
    const uint line = column / LINE_WIDTH, strip = column % LINE_WIDTH / LANES;
    const uint place = strip % INTERLEAVE * (line_strips / INTERLEAVE) + strip / INTERLEAVE;
    return (line * line_strips + place) * tile_points() + column % LANES;
}

// A pass visits each point once, so points should not push the tables out of the nearest cache.
INLINE Elem load_point(global const Elem *at) {
    const ulong2 chunks = load_once(at, sizeof(Elem));
    const Elem first = with_chunk((Elem)0, 0, chunks.x);
    return sizeof(Elem) == 8 ? first : with_chunk(first, 1, chunks.y);
}

INLINE void store_point(global Elem *at, Elem a) {
    store_once(at, sizeof(Elem), (ulong2)(chunk_of(a, 0), chunk_of(a, 1)));
}
