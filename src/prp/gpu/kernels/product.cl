// The kernels of the product pass.

KERNEL(THREADS) square(global uint *matrix, global const Tables *tables) {
    local ulong2 plane[PLANE_BYTES / 16];
    const Operand none = {0, 0, false};
    products(SQUARE, (Plane)plane, matrix, none, tables);
}

KERNEL(THREADS) prepare(global const uint *x, global uint *spectrum, global uint *matrix,
                        global const Tables *tables) {
    local ulong2 plane[PLANE_BYTES / 16];
    const Operand operand = {contents_of(spectrum), 0, false};
    inherit_strain(spectrum, x, x);
    products(PREPARE, (Plane)plane, matrix, operand, tables);
}

KERNEL(THREADS) multiply(global uint *x, global const uint *spectrum, global const uint *other,
                         global uint *matrix, global const Tables *tables, int difference) {
    local ulong2 plane[PLANE_BYTES / 16];
    const Operand operand = {contents_of(spectrum), contents_of(other), difference};
    inherit_strain(x, x, spectrum);
    inherit_strain(x, x, other);
    products(MULTIPLY, (Plane)plane, matrix, operand, tables);
}

#define MIDDLE_IN(field) middle_stage_##field(matrix, tables, pieces, first_twiddle, inverse);

// Rows too long for a work-group first go through stages in global memory.
KERNEL(MIDDLE_THREADS) middle(global uint *matrix, global const Tables *tables, uint pieces,
                              uint first_twiddle, int inverse) {
    EACH_FIELD(MIDDLE_IN)
}
