// The first pass: weight the digits, and transform each column. A work-group takes one strip.

INLINE void columns(Plane plane, global void *matrix, const Sums *digits,
                    global const Tables *tables, uint strip) {
    Elem u[SCRATCH_POINTS(4)];
    weight_digits(u, digits, tables, strip);
    words_to_points(plane, u, tables, strip);
    transform(plane, u, tables->column_twiddles[0]);
    store_strip(matrix, u, tables, strip);
}

// Undo `columns` on a strip that has been loaded, but for the weights. `rounded` takes those out.
INLINE void columns_back(Plane plane, Elem *u, global const Tables *tables, uint strip) {
    transform_back(plane, u, afresh(tables->column_twiddles[way(true)]));
    points_to_words(plane, u, tables, strip);
}

// ONCE FOR ALL FIELDS

#define COLUMNS(field) columns_##field(plane, matrix, digits, tables, strip);

// If `owed`, this is the stitch of spans.cl: each work-group takes the first strip of a span.
KERNEL(THREADS) columns(global const uint *x, global uint *matrix, global Tables *tables, int owed,
                        uint entry) {
    local ulong2 room[PLANE_BYTES / 16];
    const Plane plane = (Plane)room;
    const uint span = get_group_id(0), strip = first_strip(span);
    Sums digits[FIRST_RADIX];
    Tally tally = {{0, 0}, {0, 0}};
    load_first_strip(digits, x, tables, span, owed, &tally, entry);
    EACH_FIELD(COLUMNS)
    log_tally(plane, &tally, tables, entry);
}
