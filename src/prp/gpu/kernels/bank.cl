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

#define UNTANGLE_IN(field) untangle_slots_##field(&bank, places, count, roots, back);

kernel void untangle(BANK_BUFFERS, global const ulong *places, uint count,
                     global const uint *roots, int back) {
    const Bank bank = BANK;
    EACH_FIELD(UNTANGLE_IN)
}

#define CONVOLVE_IN(field) touched ^= convolve_points_##field(&lists, first_point, end_point, width);

// `places` lists the coefficients, the terms and the outputs. `room` has a word for each.
kernel void convolve(BANK_BUFFERS, global const ulong *places, local ulong *room, uint degree,
                     uint outputs, uint first_point, uint end_point, uint width) {
    const Bank bank = BANK;
    const uint inputs = 3 * degree + 1 + outputs;
    local Slot *slots = (local Slot *)room;
    for (uint i = get_local_id(0); i < inputs + outputs; i += get_local_size(0)) {
        slots[i] = slot_at(&bank, places[i]);
    }
    sync_group();
    for (uint at = get_global_id(0); at < STRAIN_SLOTS; at += get_global_size(0)) {
        uint worst = 0;
        for (uint i = 0; i < inputs; i++) worst = max(worst, strain_in(slots[i])[at]);
        for (uint i = 0; i < outputs; i++) strain_in(slots[inputs + i])[at] = worst;
    }
    const Lists lists = {slots, slots + degree + 1, slots + inputs, degree, outputs};
    uint touched = 0;
    EACH_FIELD(CONVOLVE_IN)
    sync_group();
    if (touched == 1) atomic_inc((local uint *)room);  // a use that does no harm
}
