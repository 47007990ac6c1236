// Carries through a register's digits in memory. A thread takes one chain through one strip.

#define CHAIN_LANES (LANES * HEIGHT / CHAINS)  // the lanes of a strip that a chain runs through

INLINE uint own_strip(void) { return get_global_id(0) / CHAINS; }
INLINE uint own_chain(void) { return get_global_id(0) % CHAINS; }
INLINE uint first_lane(void) { return own_chain() / HEIGHT; }

INLINE global Digits *own_digits(global const uint *x) {
    const uint row = own_strip() * HEIGHT + own_chain() % HEIGHT;
    return (global Digits *)contents_of(x) + row * LANES + first_lane();
}

// Give the carry out of the strip. With `keep`, the last digit holds that instead.
INLINE Sum carry_through_strip(global uint *x, global const Tables *tables, Sum carry, bool keep) {
    global Digits *digits = own_digits(x);
    UNROLL for (uint i = 0; i < CHAIN_LANES; i++) {
        const uint row = own_chain() % HEIGHT, place = 2 * (own_strip() * LANES + first_lane() + i);
        const bool even_big = phase_at(tables, row, place) < BIG_PHASE;
        const bool odd_big = phase_at(tables, row, place + 1) < BIG_PHASE;
        Sums sums;
        unpack(&sums, digits[i], carry);
        absorb(&sums, even_big);
        if (!keep || i < CHAIN_LANES - 1) carry = take_carry(&sums, even_big, odd_big);
        digits[i] = pack(&sums);
    }
    return carry;
}

// Take the carries of `carry` or `add` through one more strip. The last round keeps what is left.
kernel void settle(global uint *x, global Tables *tables, uint round, int last, uint entry) {
    if (own_strip() >= STRIPS) return;
    global const Sum *owed = tables->carries + round % 2 * STRIPS * CHAINS;
    const Sum in = carry_into(owed, own_strip(), STRIPS, own_chain());
    if (CHECKSUMS && own_strip() == 0) {
        add_to_log(tables, entry, own_chain(), ROW_CARRIES, row_carry_gain(tables, own_chain(), in));
    }
    const Sum out = carry_through_strip(x, tables, in, last);
    if (!last) tables->carries[(round + 1) % 2 * STRIPS * CHAINS + get_global_id(0)] = out;
}

// Add y to x, or subtract it. `settle` must follow.
kernel void add(global uint *x, global const uint *y, global Tables *tables, int subtract) {
    inherit_strain(x, x, y);
    if (own_strip() >= STRIPS) return;
    UNROLL for (uint i = 0; i < CHAIN_LANES; i++) {
        const Digits other = own_digits(y)[i];
        own_digits(x)[i] += subtract ? -other : other;
    }
    tables->carries[get_global_id(0)] = carry_through_strip(x, tables, 0, false);
}

#if CHECKSUMS
// Tally the digits that `settle` has left. A work-group takes one strip.
KERNEL(THREADS) tally(global const uint *x, global Tables *tables, uint entry) {
    local int4 plane[FIRST_ITEMS];
    const uint strip = get_group_id(0);
    Sums sums[FIRST_RADIX];
    Tally totals = {{0, 0}, {0, 0}};
    EACH_POINT(i) unpack(sums + i, digits_in(x, strip)[i * FIRST_ITEMS], 0);
    tally_digits(&totals, sums, tables, strip);
    log_tally((Plane)plane, &totals, tables, entry);
}
#endif
