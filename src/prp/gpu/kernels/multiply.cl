// The kernels of product.cl that write or read a spectrum. They are a program of their own, so that
// they can be compiled at the same time as `square`.

#define PREPARE(field) \
    IF_OWN(field, make_spectrum_##field((Plane)plane, matrix, contents_of(spectrum), tables))

KERNEL(THREADS) prepare(global const uint *x, global uint *spectrum, global uint *matrix,
                        global const Tables *tables) {
    local ulong2 plane[PLANE_BYTES / 16];
    inherit_strain(spectrum, x, x);
    EACH_FIELD(PREPARE)
}

#define PRODUCT(field) \
    IF_OWN(field, product_##field((Plane)plane, matrix, contents_of(spectrum), contents_of(minus), \
                                  difference, tables))

KERNEL(THREADS) multiply(global uint *x, global const uint *spectrum, global const uint *minus,
                         global uint *matrix, global const Tables *tables, int difference) {
    local ulong2 plane[PLANE_BYTES / 16];
    inherit_strain(x, x, spectrum);
    inherit_strain(x, x, minus);
    EACH_FIELD(PRODUCT)
}
