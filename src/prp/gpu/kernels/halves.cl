// If HALVED, two threads share each butterfly of a column's first stage. That gives it twice the
// points that a thread can hold, and so spares a whole stage.
//
// The first half of the threads transforms the even inputs, and the second half the odd ones. Call
// the results E and O, and let w have order 2 FIRST_RADIX. Output k is then E[k] + w^k O[k], and
// output k + FIRST_RADIX is E[k] - w^k O[k]. The threads of the next stage read both terms, and
// join them. The way back has the same steps in reverse.

// Multiply each O[k] by w^k, or undo that. The points of both halves come out tight.
INLINE void apply_roots_of_half(Elem *u, bool inverse) {
    const uint order = 2 * FIRST_RADIX;
    if (in_second_half(stage_of(0))) {
        UNROLL for (uint k = 0; k < FIRST_RADIX; k++) {
            u[k] = times_unit_root(u[k], order, inverse ? (order - k) % order : k);
        }
    } else {
        UNROLL for (uint k = 0; k < FIRST_RADIX; k++) u[k] = reduced(u[k]);
    }
}

INLINE void half_dft(Elem *u, bool inverse) {
    if (inverse) apply_roots_of_half(u, true);
    dft(u, FIRST_RADIX, 1, inverse);
    if (!inverse) apply_roots_of_half(u, false);
}

// The first half of a stage's threads gets the sums, and the second half the differences.
INLINE void join_halves(Elem *own, const Elem *others, Stage stage) {
    if (in_second_half(stage)) {
        UNROLL for (uint i = 0; i < stage.size; i++) own[i] = sub(others[i], own[i]);
    } else {
        UNROLL for (uint i = 0; i < stage.size; i++) own[i] = add(own[i], others[i]);
    }
}
