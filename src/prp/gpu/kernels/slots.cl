// A bank holds many spectra, each in a slot. It has four buffers, since a device need not allow
// more than a quarter of its memory in one.

#define FREQUENCIES (PAIRS * WIDTH)  // of a spectrum in each field; a frequency has two sides

typedef global char *Slot;

// The slots of a product of polynomials. For the plain sums of `convolve`, `places` has an entry for
// each of the degree + 1 coefficients, then for each of the 2 degree + outputs terms, and then for
// each output.
typedef struct {
    Slot first, second, third, fourth;
    global const ulong *places;
    uint degree, outputs;
} Lists;

// The lines that a launch of across.cl works on: one for each side of some neighbouring frequencies.
typedef struct {
    uint length, frequencies, first_frequency;
    global const void *roots;
} Lines;

// A thread's number in its launch. A card divides 32 bits far more quickly than 64.
INLINE uint own_number(void) { return get_global_id(0); }

// A place is an offset in bytes, with the number of the buffer in its lowest bits.
INLINE Slot slot_at(const Lists *lists, uint entry) {
    const ulong place = lists->places[entry];
    const Slot low = place & 1 ? lists->second : lists->first;
    const Slot high = place & 1 ? lists->fourth : lists->third;
    return (place & 2 ? high : low) + (place & ~3ul);
}

// A work-group may take more outputs than there are. What is read for those does not matter.
INLINE uint term_entry(const Lists *lists, uint term) {
    return lists->degree + 1 + min(term, 2 * lists->degree + lists->outputs - 1);
}

INLINE uint output_entry(const Lists *lists, uint output) {
    return 3 * lists->degree + 1 + lists->outputs + output;
}

// A patch has `width` points: side a of some frequencies, and then their side b.
//
// For the sums, thread t takes point t % width, and RUN outputs from t / width * RUN on. To move a
// slot's patch, the threads form crews, in which each takes both sides of one frequency.
typedef struct {
    uint width;
    uint outputs;         // that the work-group takes at a time
    uint crew, crews;     // this thread's, and how many there are
    uint frequency;       // this thread's
    uint side_a, side_b;  // where that frequency lies in the patch
    bool is_past_the_end;
    global const void *roots;
} Patch;

INLINE Patch own_patch(uint first_patch, uint width, global const void *roots) {
    const uint threads = get_local_size(0), own = get_local_id(0), crew_size = width / 2;
    const uint frequency = (first_patch + get_group_id(0)) * crew_size + own % crew_size;
    const Patch patch = {
        .width = width,
        .outputs = threads / width * RUN,
        .crew = own / crew_size,
        .crews = threads / crew_size,
        .side_a = own % crew_size,
        .side_b = own % crew_size + crew_size,
        .frequency = min(frequency, FREQUENCIES - 1u),
        .is_past_the_end = frequency >= FREQUENCIES,
        .roots = roots,
    };
    return patch;
}

// The coefficients are taken RUN at a time. Local memory, the `room`, then has three parts:
//     ABOVE         [RUN][threads]  the terms that they bring in above each thread's highest
//     BELOW         [RUN][threads]  those below its lowest
//     COEFFICIENTS  [RUN][width]
// For the next RUN coefficients, a thread needs the terms that a neighbour has just read. So terms
// stay where they are, and each thread's place among them moves round by `width`.
enum { ABOVE, BELOW, COEFFICIENTS };
