// Weights, and the arithmetic that turns sums into digits.

// A word's weight is 2^phase, and its phase is a sum: its row's, its place in the row's, and a
// constant for each of a thread's points. Phases are fractions of 2^32, so they wrap by
// themselves; a wrap halves the weight. See Weights in tables.py.
constant uint STEP_PHASES[] = STEP_PHASE_VALUES;
constant Weight STEP_WEIGHTS[2][COLUMN_RADIX] = STEP_WEIGHT_VALUES;

typedef struct { uint phase; Weight weight; bool big; } Word;

INLINE Word advance(Word word, uint phase, Weight weight, bool inverse) {
    phase += word.phase;
    weight = join_weights(word.weight, weight, phase < word.phase, inverse);
    const Word next = {phase, weight, phase < BIG_PHASE};
    return next;
}

INLINE Word word_at(global const Tables *tables, uint row, uint place, bool inverse) {
    const Word start = {tables->row_phases[row], tables->row_weights[inverse][row]};
    return advance(start, tables->place_phases[place],
                   tables->place_weights[inverse][place], inverse);
}

// Give the word that lies as far below `first` as a thread's point i does below its point 0.
INLINE Word word_below(Word first, uint i, bool inverse) {
    return i ? advance(first, STEP_PHASES[i], STEP_WEIGHTS[inverse][i], inverse) : first;
}

// The even and the odd word of a point.
typedef struct { Sum even, odd; } Sums;

// Take out of a point what does not fit its two digits.
INLINE Sum take_carry(Sums *sums, Word even, Word odd) {
    const Sum carry = quotient(plus_fraction(sums->odd, sums->even, even.big), odd.big);
    sums->odd = less_multiple(sums->odd, carry, odd.big);
    return carry;
}

// Unweight a point into its sums, scale those, and take their carry out.
INLINE Sum to_sums(Elem u, Word even, Word odd, uint factor, Sums *sums, Strain *strain) {
    Sum even_excess = 0, odd_excess = 0;
    sums->even = unweigh(real(u), even.weight, strain, &even_excess) * factor;
    sums->odd = unweigh(imag(u), odd.weight, strain, &odd_excess) * factor;
    if (!LONG_SUMS) return take_carry(sums, even, odd);
    sums->odd += even_excess * (even.big ? factor : 2 * factor);
    return take_carry(sums, even, odd) + odd_excess * (odd.big ? factor : 2 * factor);
}

// Leave a true digit in the even word. The odd one keeps the rest, so a carry ends here.
INLINE Sums absorb(Sums sums, Word even) {
    const Sum high = quotient(sums.even, even.big);
    const Sums digits = {less_multiple(sums.even, high, even.big), sums.odd + high};
    return digits;
}

INLINE Digits pack(Sums digits) { return (Digits)(digits.even, digits.odd); }

INLINE Sums unpack(Digits digits, Sum carry) {
    const Sums sums = {digits.x + carry, digits.y};
    return sums;
}
