// Plain OpenCL C 1.2.
#define KERNEL(threads) kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void

INLINE void prefetch_line(global const void *at) {}

INLINE ulong plus_product(ulong sum, uint a, uint b) { return sum + (ulong)a * b; }

// OpenCL 1.2 does not promise that other work-groups see this order, so no portable variant
// relies on it.
INLINE void device_fence(void) { mem_fence(CLK_GLOBAL_MEM_FENCE); }
