// The product pass: twiddle, transform a pair of rows, multiply, and all the way back.
// A work-group takes one line: a whole pair, or the piece of it that `middle` has split off.

#define LINES_PER_PAIR (WIDTH / LINE_WIDTH)
#define ROW_STEP (ROW_THREADS / 2)  // columns between the points of a thread

INLINE Lines row_lines(void) {
    const Lines lines = {2 * LINE_WIDTH, ROW_THREADS, ROW_STAGES, (uint4)(ROW_RADICES),
                         ROW_PIECE_BYTES, true};
    return lines;
}

// Load and twiddle a line, or undo that. The twiddle w^(k column) is coarse times fine, and in
// floating point the table has fine - 1.
INLINE void move_line(global Elem *matrix, Elem *u, global const Tables *tables, bool store) {
    const uint line = get_group_id(0), side = thread_id() % 2, column = thread_id() / 2;
    const uint radix = stage_of(row_lines(), 0).radix;
    const size_t first = pair_offset(line / LINES_PER_PAIR, side) +
                         column_offset(line % LINES_PER_PAIR * LINE_WIDTH + column);
    global const Elem *coarse = tables->coarse[store * BACK] + line * radix;
    const Elem fine = tables->fine[store * BACK][line * ROW_STEP + column];
    UNROLL for (uint i = 0; i < radix; i++) {
        if (!store) u[i] = load_point(matrix, first + column_offset(i * ROW_STEP));
    }
    UNROLL for (uint i = 0; i < radix; i++) {
        const Elem twiddle = EXACT ? mul(coarse[i], fine) : mul_add(coarse[i], fine, coarse[i]);
        u[i] = mul(u[i], directed(twiddle, store));
    }
    UNROLL for (uint i = 0; i < radix; i++) {
        if (store) store_point(matrix, first + column_offset(i * ROW_STEP), u[i]);
    }
}

// Let a = Z[k], and let b be the conjugate of Z at k's partner, with c and d the same for the
// other factor. With t = (1 + w^k)(a - b)(c - d) / 4, the product of the real sequences packed
// in them has a c - t and b d - t there.
INLINE void multiply_pair(Elem *a, Elem *b, Elem c, Elem d, Elem quarter_root) {
    const Elem minus_t = mul(plus_real(quarter_root, QUARTER), mul(sub(*b, *a), sub(c, d)));
    *a = mul_add(*a, c, minus_t);
    *b = mul_add(*b, d, minus_t);
}

typedef enum { SQUARE, PREPARE, MULTIPLY } Product;

// The other factor of a multiplication: a spectrum, or the difference of two.
typedef struct {
    global Elem *spectrum;
    global const Elem *other;
    bool difference;
} Factor;

INLINE Elem factor_at(Factor factor, uint at) {
    const Elem other = load_point(factor.other, at);  // if not a difference, the same point
    return sub(load_point(factor.spectrum, at), factor.difference ? other : point(0, 0));
}

INLINE void product(Product kind, Plane plane, global Elem *matrix, Factor factor,
                    global const Tables *tables) {
    const Lines lines = row_lines();
    const Stage last = last_stage(lines);
    const uint line = get_group_id(0);
    Elem u[ROW_POINTS];
    move_line(matrix, u, tables, false);
    transform(plane, u, lines, tables->row_twiddles[0]);
    EACH_ROUND(last, round) {
        const uint item = item_of(last, round);
        const Elem root = mul(tables->item_roots[item], tables->line_roots[line]);
        UNROLL for (uint i = 0; i < last.radix; i++) {
            Elem *a = u + round * last.size + 2 * i, *b = a + 1;
            const uint saved = line * lines.points + 2 * i * last.items + item;
            if (kind == PREPARE) {
                store_point(factor.spectrum, saved, *a);
                store_point(factor.spectrum, saved + last.items, *b);
            } else {
                multiply_pair(a, b, kind == SQUARE ? *a : factor_at(factor, saved),
                              kind == SQUARE ? *b : factor_at(factor, saved + last.items),
                              times_unit_root(root, last.radix, i));
            }
        }
    }
    if (kind == PREPARE) return;
    transform_back(plane, u, lines, tables->row_twiddles[BACK]);
    move_line(matrix, u, tables, true);
}

KERNEL(ROW_THREADS) square(global Elem *matrix, global const Tables *tables) {
    local ulong plane[ROW_PLANE];
    const Factor none = {0, 0, false};
    product(SQUARE, plane, matrix, none, tables);
}

KERNEL(ROW_THREADS) prepare(global const uint *x, global uint *spectrum, global Elem *matrix,
                            global const Tables *tables) {
    local ulong plane[ROW_PLANE];
    const Factor factor = {contents_of(spectrum), 0, false};
    inherit_strain(spectrum, x, x);
    product(PREPARE, plane, matrix, factor, tables);
}

KERNEL(ROW_THREADS) multiply(global uint *x, global const uint *spectrum, global const uint *other,
                             global Elem *matrix, global const Tables *tables, int difference) {
    local ulong plane[ROW_PLANE];
    const Factor factor = {contents_of(spectrum), contents_of(other), difference};
    inherit_strain(x, x, spectrum);
    inherit_strain(x, x, other);
    product(MULTIPLY, plane, matrix, factor, tables);
}

// Rows too long for a work-group first go through stages in global memory. Each splits the
// `pieces` of every row into MIDDLE_RADIX shorter ones, in place.
KERNEL(MIDDLE_THREADS) middle(global Elem *matrix, global const Tables *tables, uint pieces,
                              uint first_twiddle, int inverse) {
    const uint stride = STRIPS * TILE / (pieces * MIDDLE_RADIX);
    const uint piece = get_global_id(0) / stride, place = get_global_id(0) % stride;
    const uint pair = get_global_id(1) * TILE_PAIRS + place / LANES % TILE_PAIRS;
    if (piece >= pieces || pair >= PAIRS) return;
    const size_t first = get_global_id(1) * TILE_ROW + piece * stride * MIDDLE_RADIX + place;
    global const Elem *twiddles = tables->middle_twiddles[inverse * BACK];
    twiddles += first_twiddle + (pair * pieces + piece) * MIDDLE_RADIX;
    Elem u[MIDDLE_RADIX];
    UNROLL for (uint i = 0; i < MIDDLE_RADIX; i++) u[i] = load_point(matrix, first + i * stride);
    if (inverse) {
        dft(u, MIDDLE_RADIX, 1, true);
        UNROLL for (uint i = 1; i < MIDDLE_RADIX; i++) {
            u[i] = mul(u[i], directed(twiddles[i], true));
        }
    } else {
        UNROLL for (uint i = 1; i < MIDDLE_RADIX; i++) u[i] = mul(u[i], twiddles[i]);
        dft(u, MIDDLE_RADIX, 1, false);
    }
    UNROLL for (uint i = 0; i < MIDDLE_RADIX; i++) store_point(matrix, first + i * stride, u[i]);
}
