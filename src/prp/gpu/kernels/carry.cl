// The third pass: transform the columns back, round each word to a whole sum, and carry. It goes
// straight on to the first pass of the next product, so each strip is read and written only once.
//
// EACH_FIELD(STEP) repeats a step for each of the ring's fields, whose points are in u_<field>.

#define POINTS(field) u_##field,
#define POINTS_PARAMETER(field) const Elem_##field *u_##field,
#define LOAD(field) \
    Elem_##field u_##field[THREAD_POINTS]; \
    load_strip_##field(matrix, u_##field, tables, strip);
#define COLUMNS_BACK(field) columns_back_##field(plane, u_##field, tables, strip);
#define EVEN_VIEW(field) view_of_##field(u_##field[i], tables, place, i),
#define ODD_VIEW(field) view_of_##field(u_##field[i], tables, place + 1, i),
#define PREFETCH_PLACES(field) prefetch_places_##field(tables, strip);
#define PREFETCH_TWISTS(field) prefetch_twists_##field(tables, strip);
#define PREFETCH_NEXT_STRIP(field) prefetch_strip_##field(matrix, strip + 1);

// What a carry does besides carrying: it scales by `factor`, and adds to the words of one point.
typedef struct { long even_addend, odd_addend; uint addend_point, factor; } Extra;

// Join the fields' views of each word into a whole sum, and give the worst strain. A sum may be too
// long to keep, so each point is split at once into what its two digits hold and a carry.
INLINE float rounded(Sums *sums, Sum *carries, EACH_FIELD(POINTS_PARAMETER) Tally *tally,
                     global const Tables *tables, uint strip) {
    const uint place = own_place(strip);
    Strain strain = {0, 0, 0};
    StripTally words = {0, 0};
    EACH_POINT(i) {
        const Whole even = join(EACH_FIELD(EVEN_VIEW) &strain);
        const Whole odd = join(EACH_FIELD(ODD_VIEW) &strain);
        const bool even_big = is_big(tables, place, i), odd_big = is_big(tables, place + 1, i);
        note_carry(&strain, even, even_big);
        note_carry(&strain, odd, odd_big);
        tally_point(&words, residue_of_whole(even), residue_of_whole(odd), tables, place, i);
        carries[i] = split_point(sums + i, even, odd, even_big, odd_big);
        finish_strain(&strain);
    }
    tally_strip(&tally->of_sums, &words, tables, place);
    return worst_strain(&strain);
}

INLINE void scale_sums(Sums *sums, Sum *carries, uint factor, global const Tables *tables,
                       uint place) {
    EACH_POINT(i) {
        sums[i].even *= factor;
        sums[i].odd *= factor;
        carries[i] *= factor;
        carries[i] += take_carry(sums + i, is_big(tables, place, i), is_big(tables, place + 1, i));
    }
}

INLINE void add_addends(Sums *sums, const Extra *extra, uint strip) {
    const uint row_start = extra->addend_point - (strip * LANES + own_lane());
    if ((extra->even_addend | extra->odd_addend) && row_start % WIDTH == 0) {
        EACH_POINT(i) sums[i].even += row_start == own_row(i) * WIDTH ? extra->even_addend : 0;
        EACH_POINT(i) sums[i].odd += row_start == own_row(i) * WIDTH ? extra->odd_addend : 0;
    }
}

// Without this, what is made from an extra would stay in registers from one strip to the next.
INLINE void forget_extra(Extra *extra) {
    FORGET(extra->factor);
    FORGET(extra->even_addend);
    FORGET(extra->odd_addend);
}

// Turn the sums into digits.
INLINE void balance(Plane plane, Sums *sums, Sum *carries, local Sum *kept, Extra *extra,
                    global Tables *tables, uint strip, bool is_first) {
    forget_extra(extra);
    if (extra->factor != 1) scale_sums(sums, carries, extra->factor, tables, own_place(strip));
    hand_carries_on(plane, sums, carries, kept, tables, is_first);
    add_addends(sums, extra, strip);
    absorb_carries(sums, tables, strip);
}

INLINE void prefetch_tables(global const Tables *tables, uint strip) {
    if (thread_id() == 0) {
        EACH_FIELD(PREFETCH_PLACES)
        prefetch_line(tables->place_phases + 2 * LANES * strip);
        prefetch_place_factors(tables, strip);
    }
    EACH_FIELD(PREFETCH_TWISTS)
}

// Finish this span's first strip, and the next span's, where this work-group came second.
INLINE void relay(Plane plane, global uint *x, global uint *matrix, global Tables *tables,
                  local uint *was_second, Tally *tally, uint entry) {
    const uint own_span = get_group_id(0);
    arrive(tables, (own_span + 1) % span_count(), was_second + 1);
    for (uint seam = !was_second[0]; seam <= was_second[1]; seam++) {
        const uint span = (own_span + seam) % span_count(), strip = first_strip(span);
        Sums digits[FIRST_RADIX];
        load_first_strip(digits, x, tables, span, true, tally, entry);
        EACH_FIELD(COLUMNS)
        end_branch();
    }
}

// A work-group takes one span. If each span is a single strip, all of them are left as digits.
// That is the plain carry, which is not `fused` with the next pass, and which settle.cl ends.
KERNEL(THREADS) carry(global uint *x, long even_addend, long odd_addend, uint addend_point,
                      uint factor, global uint *matrix, global Tables *tables, int fused,
                      uint entry) {
    local ulong2 room[PLANE_BYTES / 16];
    local Sum kept[KEPT_CARRIES];
    local uint was_second[2];
    const Plane plane = (Plane)room;
    const uint span = get_group_id(0), first = first_strip(span), end = first_strip(span + 1);
    Extra extra = {even_addend, odd_addend, addend_point, factor};
    Tally tally = {{0, 0}, {0, 0}};

    for (uint strip = first; strip < end; strip++) {
        Sums digits[FIRST_RADIX];
        Sum carries[FIRST_RADIX];
        prefetch_tables(tables, strip);
        EACH_FIELD(LOAD)
        EACH_FIELD(COLUMNS_BACK)
        if (strip + 1 != end) { EACH_FIELD(PREFETCH_NEXT_STRIP) }
        add_strain(x, rounded(digits, carries, EACH_FIELD(POINTS) &tally, tables, strip));
        balance(plane, digits, carries, kept, &extra, tables, strip, strip == first);

        if (strip == first) {
            set_aside(x, digits, strip);
            if (RELAY && fused) arrive(tables, span, was_second);
        }
        if (separately(strip - first) > 0) {
            tally_digits(&tally, digits, tables, strip);
            EACH_FIELD(COLUMNS)
            end_branch();
        }
    }

    store_last_carries(tables, kept);
    if (RELAY && fused) relay(plane, x, matrix, tables, was_second, &tally, entry);
    log_tally(plane, &tally, tables, entry);
}
