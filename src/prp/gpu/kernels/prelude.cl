// Every size is a compile-time constant. Inlining and unrolling then turn the loops over a
// thread's points into straight code, and its arrays into registers.
#define INLINE static inline __attribute__((always_inline))

// Given plain `unroll`, newer Clang unrolls in part before it learns the count, then gives up.
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("unroll")
#endif

INLINE uint thread_id(void) { return get_local_id(0); }
INLINE void sync_group(void) { barrier(CLK_LOCAL_MEM_FENCE); }
