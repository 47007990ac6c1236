// What the product pass can do with the matrix.
typedef enum { SQUARE, PREPARE, MULTIPLY, EXCHANGE, RESTORE } Product;

// The spectrum that PREPARE writes, and the others read. MULTIPLY may subtract the other one from
// it, and EXCHANGE writes the other one.
typedef struct {
    global void *spectrum;
    global void *other;
    bool difference;
} Operand;
