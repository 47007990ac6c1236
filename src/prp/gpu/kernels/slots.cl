// A bank holds many spectra, each in a slot. It has four buffers, since a device need not allow
// more than a quarter of its memory in one.

#define SPECTRUM_POINTS (2 * PAIRS * WIDTH)  // in each field

typedef global char *Slot;
typedef struct { Slot first, second, third, fourth; } Bank;

#define BANK_BUFFERS global char *first, global char *second, global char *third, global char *fourth
#define BANK {first, second, third, fourth}

// A place is an offset in bytes, with the number of the buffer in its lowest bits.
INLINE Slot slot_at(const Bank *bank, ulong place) {
    const Slot low = place & 1 ? bank->second : bank->first;
    const Slot high = place & 1 ? bank->fourth : bank->third;
    return (place & 2 ? high : low) + (place & ~3ul);
}

// The operands of `convolve`: degree + 1 coefficients, 2 degree more terms than outputs.
typedef struct {
    local const Slot *coefficient_slots, *term_slots, *output_slots;
    uint degree, outputs;
} Lists;
