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
    if (get_group_id(1) > 0) return;
    for (uint slot = get_global_id(0); slot < STRAIN_SLOTS; slot += get_global_size(0)) {
        strain_in(target)[slot] = max(strain_in(a)[slot], strain_in(b)[slot]);
    }
}

// What one thread has seen of the strain so far.
typedef struct {
    float worst;
    uint worst_high_word;  // of a double
    uint stray_bits;       // any of them shows a sum that is out of range
} Strain;

INLINE void note_strain(Strain *strain, float size) { strain->worst = fmax(strain->worst, fabs(size)); }

// Keep the strain so far in its three registers, rather than all that it is made from.
INLINE void finish_strain(Strain *strain) {
    FINISH(strain->worst_high_word);
    FINISH(strain->stray_bits);
}

INLINE float worst_strain(const Strain *strain) {
    // Doubles' exponents are biased by 896 more than floats', and have three more bits.
    const uint bias = 896u << 20;
    const float of_doubles = as_float((max(strain->worst_high_word, bias) - bias) << 3);
    return strain->stray_bits ? INFINITY : fmax(strain->worst, of_doubles);
}
