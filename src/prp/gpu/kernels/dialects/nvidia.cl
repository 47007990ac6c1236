// Given a required group size, NVIDIA's compiler ignores the cap on registers.
#define KERNEL(threads) kernel void

INLINE void prefetch_line(global const void *at) {
    __asm__ volatile("prefetch.global.L2 [%0];" : : "l"(at));
}

// Left to itself, the compiler loses track of which numbers are short, and multiplies all 64 bits.
INLINE ulong plus_product(ulong sum, uint a, uint b) {
    __asm__("{ .reg .b32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.u32 low, %1, %2, low;"
            "madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
            : "+l"(sum) : "r"(a), "r"(b));
    return sum;
}

INLINE void device_fence(void) { __asm__ volatile("membar.gl;" : : : "memory"); }
