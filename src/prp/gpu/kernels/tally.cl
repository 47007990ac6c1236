// With CHECKSUMS, each carry is tallied: its sums and its digits are added up modulo CHECK_PRIME, in
// the two ways of checksum.py. The totals go into an entry of a log, which the host judges later.
//
// A word's factor is that of its step, its place and its row, as its weight is (see words.cl). A
// thread applies the first to each word, the second to each strip, and the third at the very end.

enum { PRODUCT_OF_SUMS, CARRY_OF_SUMS, PRODUCT_OF_DIGITS, CARRY_OF_DIGITS, ROW_CARRIES };

constant int STEP_FACTORS[2][FIRST_RADIX] = STEP_FACTOR_VALUES;  // whole, and halved

typedef struct { int product, carry; } Totals;
typedef struct { Totals of_sums, of_digits; } Tally;

// A strip's even and odd words, times the factors of their steps.
typedef struct { long even, odd; } StripTally;

INLINE int step_factor(global const Tables *tables, uint place, uint i) {
    const uint phase = phase_at(tables, own_row(0), place);
    int whole = STEP_FACTORS[0][i], halved = STEP_FACTORS[1][i];
    FORGET(whole);
    FORGET(halved);
    return i > 0 && phase + STEP_PHASES[i] < phase ? halved : whole;
}

INLINE void tally_point(StripTally *strip, int even, int odd, global const Tables *tables,
                        uint place, uint i) {
    if (!CHECKSUMS) return;
    strip->even = plus_signed_product(strip->even, even, step_factor(tables, place, i));
    strip->odd = plus_signed_product(strip->odd, odd, step_factor(tables, place + 1, i));
    FINISH(strip->even);
    FINISH(strip->odd);
}

INLINE int2 place_factors_at(global const Tables *tables, uint place) {
    const bool wrapped = phase_at(tables, own_row(0), place) < tables->row_phases[own_row(0)];
    return tables->place_factors[place][wrapped];
}

INLINE void prefetch_place_factors(global const Tables *tables, uint strip) {
    if (!CHECKSUMS) return;
    UNROLL for (uint lane = 0; lane < LANES; lane++) {
        prefetch_line(tables->place_factors + 2 * (strip * LANES + lane));
    }
}

INLINE int plus_two_products(int total, int a, int b, int c, int d) {
    const long undivided = plus_signed_product(0, total, TWO_TO_32);
    return montgomery(plus_signed_product(plus_signed_product(undivided, a, b), c, d));
}

INLINE void tally_strip(Totals *totals, const StripTally *strip, global const Tables *tables,
                        uint place) {
    if (!CHECKSUMS || !has_item(stage_of(0), 0)) return;
    const int even = montgomery(strip->even), odd = montgomery(strip->odd);
    const int2 of_even = place_factors_at(tables, place), of_odd = place_factors_at(tables, place + 1);
    totals->product = plus_two_products(totals->product, even, of_even.x, odd, of_odd.x);
    totals->carry = plus_two_products(totals->carry, even, of_even.y, odd, of_odd.y);
    FINISH(totals->product);
    FINISH(totals->carry);
}

INLINE void tally_digits(Tally *tally, const Sums *digits, global const Tables *tables, uint strip) {
    const uint place = own_place(strip);
    StripTally words = {0, 0};
    EACH_POINT(i) {
        const int even = residue_of_digit(digits[i].even), odd = residue_of_digit(digits[i].odd);
        tally_point(&words, even, odd, tables, place, i);
    }
    tally_strip(&tally->of_digits, &words, tables, place);
}

// OpenCL's atomics have only 32 bits, so the log keeps a total in two halves. Threads spread over
// LOG_WAYS copies of an entry, or they would queue for it.
INLINE void add_to_log(global Tables *tables, uint entry, uint way, uint total, long number) {
    // A launch that carries nothing has no entry of its own. Its zeros must not pile up in another's
    // as multiples of the prime, until a half overflows.
    if (number == 0) return;
    const uint residue = number % CHECK_PRIME + CHECK_PRIME;
    global uint *halves = tables->log[entry][way % LOG_WAYS][total];
    atomic_add(halves, residue & 0x7fff);
    atomic_add(halves + 1, residue >> 15);
}

// Give what the carry sum gains by the carry into the start of a chain.
INLINE long row_carry_gain(global const Tables *tables, uint chain, Sum carry) {
    return (long)residue_of_sum(carry) * tables->chain_factors[chain];
}

INLINE void log_row_carries(const Sum *carries, global Tables *tables, uint entry) {
    if (!CHECKSUMS) return;
    long gain = 0;
    EACH_POINT(i) gain += row_carry_gain(tables, chain_of(i), carries[i]);
    add_to_log(tables, entry, thread_id() / LANES, ROW_CARRIES, gain);
}

// All of a work-group's threads must call this.
INLINE void log_tally(Plane plane, const Tally *tally, global Tables *tables, uint entry) {
    if (!CHECKSUMS) return;
    local int *shares = (local int *)plane;
    sync_group();
    if (has_item(stage_of(0), 0)) {
        const long row = tables->row_factors[own_row(0)];
        local int *own = shares + ROW_CARRIES * thread_id();
        own[PRODUCT_OF_SUMS] = montgomery(row * tally->of_sums.product);
        own[CARRY_OF_SUMS] = montgomery(row * tally->of_sums.carry);
        own[PRODUCT_OF_DIGITS] = montgomery(row * tally->of_digits.product);
        own[CARRY_OF_DIGITS] = montgomery(row * tally->of_digits.carry);
    }
    sync_group();
    const uint readers = ROW_CARRIES * LOG_WAYS;
    for (uint reader = thread_id(); reader < readers; reader += THREADS) {
        long total = 0;
        for (uint at = reader; at < ROW_CARRIES * FIRST_ITEMS; at += readers) total += shares[at];
        add_to_log(tables, entry, reader / ROW_CARRIES, reader % ROW_CARRIES, total);
    }
}
