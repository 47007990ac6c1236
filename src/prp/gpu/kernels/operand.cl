// What the product pass can do with the matrix.
typedef enum { SQUARE, PREPARE, MULTIPLY } Product;

// The spectrum that PREPARE writes. MULTIPLY reads it, and may subtract another from it.
typedef struct {
    global void *spectrum;
    global const void *other;
    bool difference;
} Operand;
