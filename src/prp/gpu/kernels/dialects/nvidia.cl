// Given a required group size, NVIDIA's compiler ignores the cap on registers.
#define KERNEL(threads) kernel void

INLINE void prefetch_point(global const Elem *point) {
    __asm__ volatile("prefetch.global.L2 [%0];" : : "l"(point));
}

INLINE void device_fence(void) { __asm__ volatile("membar.gl;" : : : "memory"); }
