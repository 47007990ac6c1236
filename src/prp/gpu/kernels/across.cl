// The transform across spectra, in one field: see transform/across.py, and `convolve` in oracle.py.
//
// The launches take a few frequencies at a time through the *room*, a buffer that holds each field
// as [entry of the line][polynomial][side][frequency].

// Copy both sides of a frequency into the room, from a slot or as zeros.
INLINE void gather(global Elem *room, const Lists *lists, const Lines *lines, uint first_count,
                   uint second_count) {
    const uint own = own_number() % lines->frequencies, frequency = lines->first_frequency + own;
    const uint row = own_number() / lines->frequencies, entry = row / 2, polynomial = row % 2;
    Elem a = 0, b = 0;
    if (entry < (polynomial ? second_count : first_count)) {
        const Slot slot = slot_at(lists, polynomial * first_count + entry);
        global const Elem *sides = at_frequency(contents_of(slot), frequency);
        a = sides[0];
        b = sides[last_stage().items];
        untangle(&a, &b, lines->roots, frequency, false);
    }
    room[2 * row * lines->frequencies + own] = a;
    room[(2 * row + 1) * lines->frequencies + own] = b;
}

// Run one butterfly of a stage that finds so many blocks, or undo it. The way back has only the
// product to transform, which it first makes, in the place of the first polynomial.
INLINE void across_stage(global Elem *room, global const Elem *twiddles, const Lines *lines,
                         uint radix, uint blocks, bool back) {
    const uint side_points = lines->frequencies, entry_points = 4 * side_points;
    const uint width = back ? 2 * side_points : entry_points, butterfly = own_number() / width;
    const uint stride = lines->length / (blocks * radix), block = butterfly / stride;
    room += (block * radix * stride + butterfly % stride) * entry_points + own_number() % width;
    twiddles += back * lines->length + blocks - 1 + block * (radix - 1);
    Elem u[MAX_RADIX];
    UNROLL for (uint i = 0; i < radix; i++) {
        u[i] = room[i * stride * entry_points];
        if (back && stride == 1) u[i] = mul(u[i], room[i * entry_points + 2 * side_points]);
        if (!back && i > 0) u[i] = mul(u[i], twiddles[i - 1]);
    }
    dft(u, radix, 1, back);
    UNROLL for (uint i = 0; i < radix; i++) {
        const Elem point = reduced(u[i]);
        room[i * stride * entry_points] = back && i > 0 ? mul(point, twiddles[i - 1]) : point;
    }
}

// A radix must be a constant, so that its points stay in registers.
INLINE void any_across_stage(global Elem *room, global const Elem *twiddles, const Lines *lines,
                             uint radix, uint blocks, bool back) {
    if (radix == 2) across_stage(room, twiddles, lines, 2, blocks, back);
    if (radix == 3) across_stage(room, twiddles, lines, 3, blocks, back);
    if (radix == 4) across_stage(room, twiddles, lines, 4, blocks, back);
    if (LARGEST_ACROSS_RADIX < 8) return;
    if (radix == 6) across_stage(room, twiddles, lines, 6, blocks, back);
    if (radix == 8) across_stage(room, twiddles, lines, 8, blocks, back);
}

// Copy both sides of a frequency of the product into an output. The last twiddle is 1 / length.
INLINE void scatter(global const Elem *room, global const Elem *twiddles, const Lists *lists,
                    const Lines *lines, uint inputs, uint start) {
    const uint own = own_number() % lines->frequencies, frequency = lines->first_frequency + own;
    const uint output = own_number() / lines->frequencies;
    const Elem factor = twiddles[2 * lines->length - 1];
    room += 4 * (start + output) * lines->frequencies + own;
    Elem a = mul(room[0], factor), b = mul(room[lines->frequencies], factor);
    untangle(&a, &b, lines->roots, frequency, true);
    global Elem *sides = at_frequency(contents_of(slot_at(lists, inputs + output)), frequency);
    sides[0] = a;
    sides[last_stage().items] = b;
}

// ONCE FOR ALL FIELDS

// Each field's part of a buffer starts where the one before has ended.
INLINE global void *next_part(global char **buffer, size_t bytes) {
    *buffer += bytes;
    return *buffer - bytes;
}

#define ROOM(field) next_part(&room, 4 * sizeof(Elem_##field) * length * frequencies)
#define TWIDDLES(field) next_part(&twiddles, 2 * sizeof(Elem_##field) * length)

#define GATHER(field) gather_##field(ROOM(field), &lists, &lines, first_count, second_count);

// `places` lists the first polynomial, the second, and the outputs.
kernel void gather(global char *room, uint length, uint frequencies, uint first_frequency,
                   global const uint *roots, Slot first, Slot second, Slot third, Slot fourth,
                   global const ulong *places, uint first_count, uint second_count, uint outputs) {
    const Lines lines = {length, frequencies, first_frequency, roots};
    const Lists lists = {first, second, third, fourth, places, 0, outputs};
    if (first_frequency == 0) pass_on_strain(&lists, first_count + second_count);
    if (get_global_id(0) >= 2 * length * frequencies) return;
    EACH_FIELD(GATHER)
}

#define THERE(field) any_across_stage_##field(ROOM(field), TWIDDLES(field), &lines, radix, blocks, false);
#define BACK(field) any_across_stage_##field(ROOM(field), TWIDDLES(field), &lines, radix, blocks, true);

kernel void across(global char *room, uint length, uint frequencies, global char *twiddles,
                   uint radix, uint blocks, uint back) {
    const Lines lines = {length, frequencies, 0, 0};
    if (get_global_id(0) >= (back ? 2 : 4) * frequencies * (length / radix)) return;
    if (back) {
        EACH_FIELD(BACK)
    } else {
        EACH_FIELD(THERE)
    }
}

#define SCATTER(field) scatter_##field(ROOM(field), TWIDDLES(field), &lists, &lines, inputs, start);

kernel void scatter(global char *room, uint length, uint frequencies, uint first_frequency,
                    global const uint *roots, Slot first, Slot second, Slot third, Slot fourth,
                    global const ulong *places, global char *twiddles, uint inputs, uint start,
                    uint outputs) {
    const Lines lines = {length, frequencies, first_frequency, roots};
    const Lists lists = {first, second, third, fourth, places, 0, outputs};
    if (get_global_id(0) >= outputs * frequencies) return;
    EACH_FIELD(SCATTER)
}
