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

// The last run of outputs may be short. What is read for the missing ones does not matter.
INLINE global Elem *term_at(const Lists *lists, uint index, uint at) {
    return points_of(lists->term_slots[min(index, lists->outputs + 2 * lists->degree - 1)]) + at;
}

// Add in the next RUN coefficients after `done`, for the run of outputs whose first has this middle
// term. From one coefficient to the next, each output takes over two terms from its neighbours. So
// only two are read for all, into `up` and `down`, which are rings.
INLINE void add_products(Elem *sums, Elem *up, Elem *down, const Lists *lists, uint middle,
                         uint done, uint at) {
    UNROLL for (uint step = 1; step <= RUN; step++) {
        const uint k = done + step;
        if (k > lists->degree) continue;
        up[step - 1] = *term_at(lists, middle + RUN - 1 + k, at);
        down[RUN - step] = points_of(lists->term_slots[middle - k])[at];
        const Elem coefficient = points_of(lists->coefficient_slots[k])[at];
        UNROLL for (uint i = 0; i < RUN; i++) {
            const Elem both = add(up[(i + step) % RUN], down[(i + RUN - step) % RUN]);
            sums[i] = mul_add(reduced(both), coefficient, sums[i]);
        }
    }
}

// Read a word of all that coefficient k adds to the needs of outputs `first` to `last`. That brings
// it into the nearest cache, which a prefetch does not.
INLINE uint3 touch(const Lists *lists, uint first, uint last, uint k, uint at) {
    return (uint3)(*(global uint *)(points_of(lists->coefficient_slots[k]) + at),
                   *(global uint *)term_at(lists, first + lists->degree - k, at),
                   *(global uint *)term_at(lists, last + lists->degree + k, at));
}

// A work-group takes `width` neighbouring points at a time, and each of a point's threads takes RUN
// outputs. They keep in step and read much the same terms, so most reads hit the cache.
// The result means nothing, but it keeps the compiler from dropping the reads of `touch`.
INLINE uint convolve_points(const Lists *lists, uint first_point, uint end_point, uint width) {
    const uint runs = get_local_size(0) / width, run = get_local_id(0) / width;
    const uint stride = get_num_groups(0) * width;
    uint all_touched = 0;
    for (uint tile = first_point + get_group_id(0) * width; tile < end_point; tile += stride) {
        const uint own_point = tile + get_local_id(0) % width, at = min(own_point, end_point - 1);
        for (uint start = 0; start < lists->outputs; start += runs * RUN) {
            const uint first = start + run * RUN, middle = first + lists->degree;
            const uint last = min(start + runs * RUN, lists->outputs) - 1;
            Elem sums[RUN], up[RUN], down[RUN];
            UNROLL for (uint i = 0; i < RUN; i++) {
                up[i] = down[i] = *term_at(lists, middle + i, at);
                sums[i] = mul(up[i], points_of(lists->coefficient_slots[0])[at]);
            }
            for (uint done = 0; done < lists->degree; done += RUN) {
                const uint ahead = done + RUN + 1 + run;
                uint3 touched = 0;
                if (run < RUN && ahead <= lists->degree) touched = touch(lists, start, last, ahead, at);
                if (first <= last) add_products(sums, up, down, lists, middle, done, at);
                all_touched ^= touched.x ^ touched.y ^ touched.z;
                barrier(CLK_GLOBAL_MEM_FENCE);  // also, an output may replace a term
            }
            UNROLL for (uint i = 0; i < RUN; i++) {
                if (first + i <= last && own_point == at) {
                    points_of(lists->output_slots[first + i])[at] = sums[i];
                }
            }
        }
    }
    return all_touched;
}
