// Which words a thread of the carry pass holds, and how wide they are.
//
// Word j has the phase -p j mod LENGTH. Its weight is 2^(phase / LENGTH), and it is *big*, with one
// bit more than SMALL_BITS, if its phase is low. The phase is a sum: its row's, its place in the
// row's, and a step for each of a thread's points. Here phases are fractions of 2^32, so they wrap
// by themselves. See Weights in tables.py.

#define ROW_STEP (FIRST_ITEMS / LANES)  // rows between the points of a thread

constant uint STEP_PHASES[] = STEP_PHASE_VALUES;

INLINE uint own_lane(void) { return thread_id() % LANES; }
INLINE uint own_place(uint strip) { return 2 * (strip * LANES + own_lane()); }  // of its even words
INLINE uint own_row(uint i) { return thread_id() / LANES + i * ROW_STEP; }

INLINE uint phase_at(global const Tables *tables, uint row, uint place) {
    return tables->row_phases[row] + tables->place_phases[place];
}

// Whether the word at a place of a thread's point i is big.
INLINE bool is_big(global const Tables *tables, uint place, uint i) {
    return phase_at(tables, own_row(0), place) + STEP_PHASES[i] < BIG_PHASE;
}

// The even and the odd word of a point. Functions take these by pointer, because Mesa's rusticl
// can miscompile the copy of a whole struct whose members are also written one by one.
typedef struct { Sum even, odd; } Sums;

INLINE Digits pack(const Sums *digits) { return (Digits)(digits->even, digits->odd); }

INLINE void unpack(Sums *sums, Digits digits, Sum carry) {
    sums->even = digits.x + carry;
    sums->odd = digits.y;
}

// Give x / 2^32 modulo the checksum's prime. Its size is at most |x| / 2^32 + CHECK_PRIME / 2.
INLINE int montgomery(long x) {
    const uint2 parts = halves(x);
    return (int)parts.y - mul_hi((int)(parts.x * CHECK_INVERSE), CHECK_PRIME);
}
