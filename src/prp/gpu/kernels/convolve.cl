// Sums of products of spectra in one field, for the polynomial stage 2. Each point of a spectrum is
// worked on by itself. `TransformEngine.convolve` in passes.py explains the steps.

INLINE global Elem *points_of(Slot slot) { return points_in(contents_of(slot)); }

// Turn the two sides of each frequency into two values that multiply point by point, or back.
// `roots` is laid out like a spectrum. Side 0 has y, with y^2 = w^m, and side 1 has 1 / y.
INLINE void untangle_slots(const Bank *bank, global const ulong *places, uint count,
                           global const void *roots, bool back) {
    const uint items = last_stage().items, own = get_global_id(0);
    if (own >= SPECTRUM_POINTS / 2) return;
    const uint at = own / items * 2 * items + own % items;
    const Elem y = points_in(roots)[back ? at + items : at];
    for (uint i = 0; i < count; i++) {
        global Elem *a = points_of(slot_at(bank, places[i])) + at, *b = a + items;
        const Elem sum = add(*a, *b), turned_gap = times_minus_i(mul(reduced(sub(*a, *b)), y));
        // The way there doubles each factor of a product, and the way back doubles the result.
        *a = reduced(back ? shifted_down(sub(sum, turned_gap), 3) : add(sum, turned_gap));
        *b = reduced(back ? shifted_down(add(sum, turned_gap), 3) : sub(sum, turned_gap));
    }
}

// Work out RUN neighbouring outputs at one point. From one coefficient to the next, each output
// takes over two terms from its neighbours, so only two are read for all of them.
INLINE void sum_run(Elem *sums, const Lists *lists, uint first, uint at, bool fetches_down,
                    bool fetches_up) {
    const uint degree = lists->degree, middle = first + degree, last = lists->outputs + 2 * degree - 1;
    Elem up[RUN], down[RUN];
    const Elem constant_term = points_of(lists->coefficient_slots[0])[at];
    UNROLL for (uint i = 0; i < RUN; i++) {
        up[i] = down[i] = points_of(lists->term_slots[min(middle + i, last)])[at];
        sums[i] = mul(up[i], constant_term);
    }
    for (uint done = 0; done < degree; done += RUN) {
        UNROLL for (uint step = 1; step <= RUN; step++) {
            const uint k = done + step, ahead = min(k + FETCH_AHEAD, degree);
            if (k > degree) continue;
            if (fetches_down) {
                prefetch_line(points_of(lists->coefficient_slots[ahead]) + at);
                prefetch_line(points_of(lists->term_slots[middle - ahead]) + at);
            }
            if (fetches_up) {
                prefetch_line(points_of(lists->term_slots[min(middle + RUN - 1 + ahead, last)]) + at);
            }
            // The two windows are rings, so that no point has to move between registers.
            up[step - 1] = points_of(lists->term_slots[min(middle + RUN - 1 + k, last)])[at];
            down[RUN - step] = points_of(lists->term_slots[middle - k])[at];
            const Elem coefficient = points_of(lists->coefficient_slots[k])[at];
            UNROLL for (uint i = 0; i < RUN; i++) {
                const Elem both = add(up[(i + step) % RUN], down[(i + RUN - step) % RUN]);
                sums[i] = mul_add(reduced(both), coefficient, sums[i]);
            }
        }
    }
}

// A work-group takes `width` neighbouring points at a time, and its threads share out the outputs.
// They read much the same terms, so most reads hit the cache.
INLINE void convolve_points(const Lists *lists, uint first_point, uint end_point, uint width) {
    const uint runs = get_local_size(0) / width, run = get_local_id(0) / width;
    const uint stride = get_num_groups(0) * width;
    for (uint tile = first_point + get_group_id(0) * width; tile < end_point; tile += stride) {
        const uint at = tile + get_local_id(0) % width;
        for (uint done = 0; done < lists->outputs; done += runs * RUN) {
            const uint first = done + run * RUN;
            const bool has_work = first < lists->outputs && at < end_point;
            const bool is_top = run == runs - 1 || first + RUN >= lists->outputs;
            Elem sums[RUN];
            if (has_work) sum_run(sums, lists, first, at, run == 0, is_top);
            barrier(CLK_GLOBAL_MEM_FENCE);  // an output may replace a term
            UNROLL for (uint i = 0; i < RUN; i++) {
                if (has_work && first + i < lists->outputs) {
                    points_of(lists->output_slots[first + i])[at] = sums[i];
                }
            }
        }
    }
}
