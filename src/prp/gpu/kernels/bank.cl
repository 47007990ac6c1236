// The kernels that only the polynomial stage 2 needs.

KERNEL(THREADS) exchange(global uint *x, global const uint *spectrum, global uint *kept,
                         global uint *matrix, global const Tables *tables) {
    local ulong2 plane[PLANE_BYTES / 16];
    const Operand operand = {contents_of(spectrum), contents_of(kept), false};
    inherit_strain(x, x, spectrum);
    inherit_strain(kept, x, x);
    products(EXCHANGE, (Plane)plane, matrix, operand, tables);
}

KERNEL(THREADS) restore(global uint *x, global const uint *spectrum, global uint *matrix,
                        global const Tables *tables) {
    local ulong2 plane[PLANE_BYTES / 16];
    const Operand operand = {contents_of(spectrum), 0, false};
    inherit_strain(x, spectrum, spectrum);
    products(RESTORE, (Plane)plane, matrix, operand, tables);
}

// The outputs get the worst strain of any input.
INLINE void pass_on_strain(const Lists *lists) {
    const uint inputs = output_entry(lists, 0), all = inputs + lists->outputs;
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
    if (first_patch == 0) pass_on_strain(&lists);
    for (uint start = 0; start < outputs; start += patch.outputs) {
        EACH_FIELD(CONVOLVE_IN)
    }
}
