// The product pass: twiddle, transform a pair of rows, multiply, and all the way back.
// A work-group takes one line: a whole pair, or the piece of it that `middle` has split off.

#define LINES_PER_PAIR (WIDTH / LINE_WIDTH)
#define ROW_STEP (ROW_THREADS / 2)  // columns between the points of a thread

INLINE Lines row_lines(void) {
    const Lines lines = {2 * LINE_WIDTH, ROW_THREADS, ROW_STAGES, (uint4)(ROW_RADICES),
                         ROW_PIECES, true};
    return lines;
}

// Load and twiddle a line, or undo that. The twiddle w^(k column) is coarse * (1 + fine).
INLINE void move_line(global Elem *matrix, Elem *u, global const Tables *tables, bool store) {
    const uint line = get_group_id(0), side = thread_id() % 2, column = thread_id() / 2;
    const uint radix = stage_of(row_lines(), 0).radix;
    matrix += pair_offset(line / LINES_PER_PAIR, side) +
              column_offset(line % LINES_PER_PAIR * LINE_WIDTH + column);
    global const Elem *coarse = tables->coarse + line * radix;
    const Elem nudge = tables->fine[line * ROW_STEP + column];
    UNROLL for (uint i = 0; i < radix; i++) {
        if (!store) u[i] = matrix[column_offset(i * ROW_STEP)];
    }
    UNROLL for (uint i = 0; i < radix; i++) {
        const Elem twiddle = mul_add(coarse[i], nudge, coarse[i]);
        if (store) matrix[column_offset(i * ROW_STEP)] = mul(u[i], conjugate(twiddle));
        else u[i] = mul(u[i], twiddle);
    }
}

// With a = Z[k] and b = conj Z[n - k] for each factor, and t = (1 + w^k)(a - b)(a' - b') / 4,
// the product of the real sequences packed in Z has a a' - t and b b' - t there.
INLINE void multiply_pair(Elem *a, Elem *b, Elem other_a, Elem other_b, Elem quarter_root) {
    const Elem minus_t = mul(plus_quarter(quarter_root), mul(sub(*b, *a), sub(other_a, other_b)));
    *a = mul_add(*a, other_a, minus_t);
    *b = mul_add(*b, other_b, minus_t);
}

typedef enum { SQUARE, PREPARE, MULTIPLY } Product;

// The other factor of a multiplication: a spectrum, or the difference of two.
typedef struct {
    global Elem *spectrum;
    global const Elem *minus;
    bool difference;
} Factor;

INLINE Elem factor_at(Factor factor, uint at) {
    const Elem minus = factor.minus[at];  // the same point again, unless it is a difference
    return sub(factor.spectrum[at], factor.difference ? minus : (Elem)0);
}

INLINE void product(Product kind, local Part *plane, global Elem *matrix, Factor factor,
                    global const Tables *tables) {
    const Lines lines = row_lines();
    const Stage last = last_stage(lines);
    const uint line = get_group_id(0);
    Elem u[ROW_POINTS];
    move_line(matrix, u, tables, false);
    transform(plane, u, lines, tables->row_twiddles);
    EACH_ROUND(last, round) {
        const uint item = item_of(last, round);
        const Elem root = quarter(mul(tables->item_roots[item], tables->line_roots[line]));
        UNROLL for (uint i = 0; i < last.radix; i++) {
            Elem *a = u + round * last.size + 2 * i, *b = a + 1;
            const uint saved = line * lines.points + 2 * i * last.items + item;
            if (kind == PREPARE) {
                factor.spectrum[saved] = *a;
                factor.spectrum[saved + last.items] = *b;
            } else {
                multiply_pair(a, b, kind == SQUARE ? *a : factor_at(factor, saved),
                              kind == SQUARE ? *b : factor_at(factor, saved + last.items),
                              times_unit_root(root, last.radix, i));
            }
        }
    }
    if (kind == PREPARE) return;
    transform_back(plane, u, lines, tables->row_twiddles);
    move_line(matrix, u, tables, true);
}

KERNEL(ROW_THREADS) square(global Elem *matrix, global const Tables *tables) {
    local Part plane[ROW_PLANE];
    const Factor none = {0, 0, false};
    product(SQUARE, plane, matrix, none, tables);
}

KERNEL(ROW_THREADS) prepare(global Elem *spectrum, global Elem *matrix,
                            global const Tables *tables) {
    local Part plane[ROW_PLANE];
    const Factor factor = {spectrum, 0, false};
    product(PREPARE, plane, matrix, factor, tables);
}

KERNEL(ROW_THREADS) multiply(global Elem *spectrum, global const Elem *minus, global Elem *matrix,
                             global const Tables *tables, int difference) {
    local Part plane[ROW_PLANE];
    const Factor factor = {spectrum, minus, difference};
    product(MULTIPLY, plane, matrix, factor, tables);
}

// Rows too long for a work-group first go through stages in global memory. Each splits the
// `pieces` of every row into MIDDLE_RADIX shorter ones, in place.
KERNEL(MIDDLE_THREADS) middle(global Elem *matrix, global const Tables *tables, uint pieces,
                              uint first_twiddle, int inverse) {
    const uint stride = STRIPS * TILE / (pieces * MIDDLE_RADIX);
    const uint piece = get_global_id(0) / stride, place = get_global_id(0) % stride;
    const uint pair = get_global_id(1) * TILE_PAIRS + place / LANES % TILE_PAIRS;
    if (piece >= pieces || pair > HEIGHT / 2) return;
    matrix += get_global_id(1) * TILE_ROW + piece * stride * MIDDLE_RADIX + place;
    global const Elem *twiddles =
        tables->middle_twiddles + first_twiddle + (pair * pieces + piece) * MIDDLE_RADIX;
    Elem u[MIDDLE_RADIX];
    UNROLL for (uint i = 0; i < MIDDLE_RADIX; i++) u[i] = matrix[i * stride];
    if (inverse) {
        dft(u, MIDDLE_RADIX, 1, true);
        UNROLL for (uint i = 1; i < MIDDLE_RADIX; i++) u[i] = mul(u[i], conjugate(twiddles[i]));
    } else {
        UNROLL for (uint i = 1; i < MIDDLE_RADIX; i++) u[i] = mul(u[i], twiddles[i]);
        dft(u, MIDDLE_RADIX, 1, false);
    }
    UNROLL for (uint i = 0; i < MIDDLE_RADIX; i++) matrix[i * stride] = u[i];
}
