// Only the carry needs all fields at once, so in the product pass a work-group runs rows.cl for just
// one. The last field is the slowest, and its work-groups go first.

// The last barrier is for PoCL, which miscompiles a branch with barriers unless it ends in one.
#define PRODUCT_IF_OWN(field) \
    if (--fields_left == get_group_id(1)) { \
        product_##field(kind, plane, matrix, operand, tables); \
        sync_group(); \
    }
#define PRODUCT_IN(field) product_##field(kind, plane, matrix, operand, tables);

INLINE void products(Product kind, Plane plane, global void *matrix, Operand operand,
                     global const Tables *tables) {
    uint fields_left = FIELDS;
    if (FIELDS == 1) { EACH_FIELD(PRODUCT_IN) } else { EACH_FIELD(PRODUCT_IF_OWN) }
}
