// Carries run along the rows, from each strip into the next.
//
// A row has one *chain* of carries, through both lanes. In the right-angle transform each lane has a
// chain of its own, in one half of the number (see twist.cl). Carries in memory are stored as
// [span][chain].

#define CHAINS (RIGHT_ANGLE ? LANES * HEIGHT : HEIGHT)
#define KEPT_CARRIES (RIGHT_ANGLE ? 1 : HEIGHT)  // in local memory, from one strip to the next

INLINE uint chain_of(uint i) { return own_row(i) + (RIGHT_ANGLE ? own_lane() * HEIGHT : 0); }

// The carry out of the last span goes into the next chain, and out of the last chain into the
// first. Modulo 2^p + 1 that one is negated.
INLINE Sum carry_into(global const Sum *carries, uint span, uint spans, uint chain) {
    const uint wrapped = (spans - 1) * CHAINS + (chain > 0 ? chain - 1 : CHAINS - 1);
    const Sum carry = carries[span > 0 ? (span - 1) * CHAINS + chain : wrapped];
    return RIGHT_ANGLE && span == 0 && chain == 0 ? -carry : carry;
}

// Lane 0's carries go to lane 1, and lane 1's through `kept` to the next strip.
INLINE void pass_carries(Sums *sums, const Sum *carries, local Sum *across, local Sum *kept,
                         bool any_kept) {
    across += own_row(0);
    kept += own_row(0);
    if (own_lane() == 0 && any_kept) EACH_POINT(i) sums[i].even += kept[i * ROW_STEP];
    sync_group();
    local Sum *out = own_lane() == 0 ? across : kept;
    EACH_POINT(i) out[i * ROW_STEP] = carries[i];
    sync_group();
    if (own_lane() == 1) EACH_POINT(i) sums[i].even += across[i * ROW_STEP];
}

// In the right-angle transform a thread keeps its own carries for the next strip. They are twice
// as many, which local memory has no room for.
INLINE void keep_carries(Sums *sums, const Sum *carries, global Sum *kept, bool any_kept) {
    kept += chain_of(0);
    if (any_kept) EACH_POINT(i) sums[i].even += kept[i * ROW_STEP];
    EACH_POINT(i) kept[i * ROW_STEP] = carries[i];
}

// Add each carry to the next point of its chain. A span's first strip gets none from the one before.
INLINE void hand_carries_on(Plane plane, Sums *sums, const Sum *carries, local Sum *kept,
                            global Tables *tables, bool is_first) {
    const uint span = get_group_id(0);
    if (RIGHT_ANGLE) keep_carries(sums, carries, tables->carries + span * CHAINS, !is_first);
    else pass_carries(sums, carries, (local Sum *)plane, kept, !is_first);
}

// Leave the carries out of this work-group's span in memory, unless they are there already.
INLINE void store_last_carries(global Tables *tables, local const Sum *kept) {
    const uint span = get_group_id(0);
    for (uint row = thread_id(); !RIGHT_ANGLE && row < HEIGHT; row += THREADS) {
        tables->carries[span * HEIGHT + row] = kept[row];
    }
}

// A point that has been given a carry absorbs it, and so passes none on.
INLINE void absorb_carries(Sums *sums, global const Tables *tables, uint strip) {
    EACH_POINT(i) absorb(sums + i, is_big(tables, own_place(strip), i));
}
