// A register's buffer begins with the worst strain of any product that led to it, and so does a
// spectrum's. The strain is the bits of a float. It has many slots, or threads would queue for it.

INLINE global uint *strain_in(global const void *buffer) { return (global uint *)buffer; }
INLINE global void *contents_of(global const void *buffer) {
    return strain_in(buffer) + STRAIN_SLOTS;
}

INLINE void add_strain(global void *buffer, float strain) {
    atomic_max(strain_in(buffer) + thread_id() % STRAIN_SLOTS, as_uint(strain));
}

// Give `target` the worse of the strains of a and b. It may be one of them.
INLINE void inherit_strain(global void *target, global const void *a, global const void *b) {
    for (uint slot = get_global_id(0); slot < STRAIN_SLOTS; slot += get_global_size(0)) {
        strain_in(target)[slot] = max(strain_in(a)[slot], strain_in(b)[slot]);
    }
}
