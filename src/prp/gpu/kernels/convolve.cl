// A product of polynomials by plain sums, in one field. At a low degree that is quicker than
// across.cl. Each point of a spectrum is worked on by itself.
//
// A work-group takes a patch of a few neighbouring frequencies, and reads each input only once, into
// local memory. slots.cl says how that is laid out, and how the threads share out the work.

INLINE global Elem *at_frequency(global const void *points, uint frequency) {
    const uint items = last_stage().items;
    return points_in(points) + frequency / items * 2 * items + frequency % items;
}

// Modulo 2^p - 1, a product mixes the two sides a and b of a frequency m. Turn them into
// (a + b) ± i y (b - a), with y^2 = w^m, which multiply point by point; or turn those back.
// `roots` is laid out like a spectrum. Side 0 has y, and side 1 has 1 / y.
INLINE void untangle(Elem *a, Elem *b, global const void *roots, uint frequency, bool back) {
    if (RIGHT_ANGLE) return;
    const Elem y = at_frequency(roots, frequency)[back ? last_stage().items : 0];
    const Elem sum = add(*a, *b), turned_gap = times_minus_i(mul(reduced(sub(*a, *b)), y));
    // The way there doubles each factor of a product, and the way back doubles the result.
    *a = reduced(back ? shifted_down(sub(sum, turned_gap), 3) : add(sum, turned_gap));
    *b = reduced(back ? shifted_down(add(sum, turned_gap), 3) : sub(sum, turned_gap));
}

// Do this thread's part in copying a slot's patch into local memory.
INLINE void fetch(local Elem *copy, Slot slot, const Patch *patch) {
    global const Elem *sides = at_frequency(contents_of(slot), patch->frequency);
    Elem a = sides[0], b = sides[last_stage().items];
    untangle(&a, &b, patch->roots, patch->frequency, false);
    copy[patch->side_a] = a;
    copy[patch->side_b] = b;
}

INLINE void ask_for(Slot slot, const Patch *patch) {
    global const Elem *sides = at_frequency(contents_of(slot), patch->frequency);
    prefetch_line(sides);
    prefetch_line(sides + last_stage().items);
}

INLINE void put_back(local const Elem *copy, Slot slot, const Patch *patch) {
    global Elem *sides = at_frequency(contents_of(slot), patch->frequency);
    Elem a = copy[patch->side_a], b = copy[patch->side_b];
    untangle(&a, &b, patch->roots, patch->frequency, true);
    sides[0] = a;
    sides[last_stage().items] = b;
}

// Give the slot that coefficient k adds to a part of the room, for the outputs from `start` on.
INLINE Slot slot_for(uint part, uint k, const Lists *lists, const Patch *patch, uint start) {
    const uint middle = start + lists->degree;
    const uint term = part == ABOVE ? middle + patch->outputs - 1 + k : middle - k;
    return slot_at(lists, part == COEFFICIENTS ? k : term_entry(lists, term));
}

// Fetch the RUN coefficients after `done`, and the terms that they bring into reach at either end.
// Those replace terms that no thread needs any more. Coefficients past the last are zero.
INLINE void fetch_next(local Elem *room, const Lists *lists, const Patch *patch, uint start,
                       uint done) {
    const uint threads = get_local_size(0), width = patch->width, degree = lists->degree;
    const uint top = done / RUN * width % threads, bottom = threads - width - top;
    for (uint task = patch->crew; task < 3 * RUN; task += patch->crews) {
        const uint part = task / RUN, step = task % RUN, k = done + 1 + step;
        if (k + RUN <= degree) ask_for(slot_for(part, k + RUN, lists, patch, start), patch);
        const uint term_place = step * threads + (part == ABOVE ? top : bottom);
        const uint place = part == COEFFICIENTS ? step * width : term_place;
        local Elem *copy = room + part * RUN * threads + place;
        fetch(copy, slot_for(part, min(k, degree), lists, patch, start), patch);
        if (part == COEFFICIENTS && k > degree) copy[patch->side_a] = copy[patch->side_b] = 0;
    }
}

// From one coefficient to the next, each output takes over two terms from its neighbours. So a
// thread reads only two for all its outputs, into `up` and `down`, which are rings.
INLINE void add_products(Elem *sums, Elem *up, Elem *down, local const Elem *room, uint width,
                         uint done) {
    const uint threads = get_local_size(0), own = get_local_id(0);
    const uint turn = (done / RUN + 1) * width % threads;
    local const Elem *above = room + (own + turn) % threads;
    local const Elem *below = room + BELOW * RUN * threads + (own + threads - turn) % threads;
    local const Elem *coefficients = room + COEFFICIENTS * RUN * threads + own % width;
    UNROLL for (uint step = 1; step <= RUN; step++) {
        up[step - 1] = above[(step - 1) * threads];
        down[RUN - step] = below[(step - 1) * threads];
        const Elem coefficient = coefficients[(step - 1) * width];
        UNROLL for (uint i = 0; i < RUN; i++) {
            const Elem both = add(up[(i + step) % RUN], down[(i + RUN - step) % RUN]);
            sums[i] = mul_add(reduced(both), coefficient, sums[i]);
        }
    }
}

// Work out the patch's outputs from `start` on. There are twice as many crews as runs of outputs, so
// RUN / 2 rounds bring in each output's middle term, and as many take out the sums.
INLINE void convolve_patch(local Elem *room, const Lists *lists, const Patch *patch, uint start) {
    const uint threads = get_local_size(0), own = get_local_id(0), width = patch->width;
    local Elem *below = room + BELOW * RUN * threads;
    local Elem *coefficients = room + COEFFICIENTS * RUN * threads;
    sync_group();
    UNROLL for (uint round = 0; round < RUN / 2; round++) {
        const uint i = round * patch->crews + patch->crew;
        const Slot middle = slot_at(lists, term_entry(lists, start + lists->degree + i));
        fetch(room + i % RUN * threads + i / RUN * width, middle, patch);
    }
    if (patch->crew == 0) fetch(coefficients, slot_at(lists, 0), patch);
    sync_group();
    Elem sums[RUN], up[RUN], down[RUN];
    UNROLL for (uint i = 0; i < RUN; i++) {
        up[i] = down[i] = below[(RUN - 1 - i) * threads + own] = room[i * threads + own];
        sums[i] = mul(up[i], coefficients[own % width]);
    }
    for (uint done = 0; done < lists->degree; done += RUN) {
        sync_group();
        fetch_next(room, lists, patch, start, done);
        sync_group();
        add_products(sums, up, down, room, width, done);
    }
    sync_group();
    UNROLL for (uint i = 0; i < RUN; i++) room[i * threads + own] = sums[i];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // an output may replace a term
    UNROLL for (uint round = 0; round < RUN / 2; round++) {
        const uint i = round * patch->crews + patch->crew;
        if (start + i >= lists->outputs || patch->is_past_the_end) continue;
        const Slot output = slot_at(lists, output_entry(lists, start + i));
        put_back(room + i % RUN * threads + i / RUN * width, output, patch);
    }
}
