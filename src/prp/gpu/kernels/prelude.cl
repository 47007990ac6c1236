// Every size is a compile-time constant. Inlining and unrolling then turn the loops over a
// thread's points into straight code, and its arrays into registers.
//
// The files that work in one field are included once for each of the ring's fields, and the names
// that they define get the field's name: `transform` becomes `transform_m61`. See source.py.
// What follows the line "ONCE FOR ALL FIELDS" in such a file is included only once, after them.
#define INLINE static inline __attribute__((always_inline))

// Given plain `unroll`, newer Clang unrolls in part before it learns the count, then gives up.
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("unroll")
#endif

// When it inlines, NVIDIA's compiler can give two arrays of one type the same storage while both
// are in use. So a function's own array of points is longer than any of its callers'.
#define MAX_RADIX 16
#define SCRATCH_POINTS(depth) (MAX_RADIX + (depth))

// If a branch comes straight after a barrier, PoCL may send all threads the way that the first one
// takes. So on PoCL something must come between.
INLINE void after_barrier(void) {
#ifdef POCL_DEVICE_ADDRESS_BITS
    volatile char something = 0;
#endif
}

INLINE void sync_group(void) {
    barrier(CLK_LOCAL_MEM_FENCE);
    after_barrier();
}

// PoCL miscompiles a branch that holds barriers, unless it ends in one.
INLINE void end_branch(void) { barrier(CLK_LOCAL_MEM_FENCE); }
