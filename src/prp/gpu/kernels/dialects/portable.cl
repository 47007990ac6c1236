// Plain OpenCL C 1.2. The other dialects say what these hints to the compiler are for.
#define KERNEL(threads) kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define FINISH(variable)
#define FORGET(variable)

INLINE uint thread_id(void) { return get_local_id(0); }
INLINE global const void *afresh(global const void *at) { return at; }
INLINE global const void *own_afresh(global const void *at) { return at; }
INLINE bool apart(void) { return true; }
