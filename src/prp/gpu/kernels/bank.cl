// The passes that only polynomials need.

// An exchange may write the spectrum that it reads, so no read can start before an earlier write.
// Where registers allow, it therefore reads the operand of several frequencies at once.
INLINE uint frequencies_read_at_once(void) {
    return CRAMPED ? 1 : last_stage().radix < 4 ? last_stage().radix : 4;
}

// Like `product`, but the matrix's own spectrum is also written to `kept`.
INLINE void exchange_spectra(Plane plane, global void *matrix, global const void *spectrum,
                             global void *kept, global const Tables *tables) {
    const uint at_once = frequencies_read_at_once();
    Elem u[THREAD_POINTS], factors[SCRATCH_POINTS(6)];
    Twiddle roots[MOST_ROUNDS];
    prepare(plane, u, roots, matrix, tables, spectrum);
    EACH_FREQUENCY(round, i) {
        const uint own = i % at_once;
        UNROLL for (uint j = 0; j < 2 * at_once; j++) {
            if (own == 0) factors[j] = points_in(spectrum)[spectrum_place(round, i + j / 2, j % 2)];
        }
        save_sides(kept, u, round, i);
        multiply_sides(sides_of(u, round, i), factors[2 * own], factors[2 * own + 1], roots[round], i);
    }
    prepare_back(plane, u, roots, matrix, tables);
}

// Turn a spectrum back into a matrix.
INLINE void restore(Plane plane, global void *matrix, global const void *spectrum,
                    global const Tables *tables) {
    global const Elem *points = points_in(spectrum);
    Elem u[THREAD_POINTS];
    Twiddle roots[MOST_ROUNDS];
    prefetch_twiddles(tables);
    find_roots(roots, tables);
    EACH_FREQUENCY(round, i) {
        const uint a = spectrum_place(round, i, 0), b = spectrum_place(round, i, 1);
        set_sides(sides_of(u, round, i), points[a], points[b]);
    }
    prepare_back(plane, u, roots, matrix, tables);
}

// ONCE FOR ALL FIELDS

#define EXCHANGE(field) \
    IF_OWN(field, exchange_spectra_##field((Plane)plane, matrix, contents_of(spectrum), \
                                           contents_of(kept), tables))

KERNEL(THREADS) exchange(global uint *x, global const uint *spectrum, global uint *kept,
                         global uint *matrix, global const Tables *tables) {
    local ulong2 plane[PLANE_BYTES / 16];
    inherit_strain(x, x, spectrum);
    inherit_strain(kept, x, x);
    EACH_FIELD(EXCHANGE)
}

#define RESTORE(field) \
    IF_OWN(field, restore_##field((Plane)plane, matrix, contents_of(spectrum), tables))

KERNEL(THREADS) restore(global uint *x, global const uint *spectrum, global uint *matrix,
                        global const Tables *tables) {
    local ulong2 plane[PLANE_BYTES / 16];
    inherit_strain(x, spectrum, spectrum);
    EACH_FIELD(RESTORE)
}

// The outputs get the worst strain of any input.
INLINE void pass_on_strain(const Lists *lists, uint inputs) {
    const uint all = inputs + lists->outputs;
    for (uint at = get_global_id(0); at < STRAIN_SLOTS; at += get_global_size(0)) {
        uint worst = 0;
        for (uint i = 0; i < inputs; i++) worst = max(worst, strain_in(slot_at(lists, i))[at]);
        for (uint i = inputs; i < all; i++) strain_in(slot_at(lists, i))[at] = worst;
    }
}

#define CONVOLVE_IN(field) convolve_patch_##field((local Elem_##field *)room, &lists, &patch, start);

kernel void convolve(global char *first, global char *second, global char *third,
                     global char *fourth, global const ulong *places, global const uint *roots,
                     local ulong2 *room, uint degree, uint outputs, uint width, uint first_patch) {
    const Lists lists = {first, second, third, fourth, places, degree, outputs};
    const Patch patch = own_patch(first_patch, width, roots);
    if (first_patch == 0) pass_on_strain(&lists, output_entry(&lists, 0));
    for (uint start = 0; start < outputs; start += patch.outputs) {
        EACH_FIELD(CONVOLVE_IN)
    }
}
