// Given a required group size, NVIDIA's compiler ignores the cap on registers.
#define KERNEL(threads) kernel void

// Only AMD's compiler needs these.
#define FINISH(variable)
#define FORGET(variable)

INLINE uint thread_id(void) { return get_local_id(0); }

INLINE void prefetch_line(global const void *at) {
    __asm__ volatile("prefetch.global.L2 [%0];" : : "l"(at));
}

// The compiler fuses a wide product with its addition only if they are written as a carry chain.
INLINE ulong plus_product(ulong sum, uint a, uint b) {
    __asm__("{ .reg .b32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.u32 low, %1, %2, low;"
            "madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
            : "+l"(sum) : "r"(a), "r"(b));
    return sum;
}

INLINE ulong plus_signed_product(ulong sum, int a, int b) {
    __asm__("{ .reg .b32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.s32 low, %1, %2, low;"
            "madc.hi.s32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
            : "+l"(sum) : "r"(a), "r"(b));
    return sum;
}

#define NEGATES_FOR_FREE 1  // in this form
INLINE ulong signed_product_minus(ulong sum, int a, int b) {
    __asm__("{ .reg .b64 product; mul.wide.s32 product, %1, %2; sub.s64 %0, product, %0; }"
            : "+l"(sum) : "r"(a), "r"(b));
    return sum;
}

// Like `sync_group`, but wait only for the own team of this many neighbouring threads.
INLINE void sync_team(uint threads) {
    if (threads <= 32) __asm__ volatile("bar.warp.sync -1;" : : : "memory");
    else __asm__ volatile("bar.sync %0, %1;" : : "r"(1 + thread_id() / threads), "r"(threads) : "memory");
}

// Trade a number between threads 2k and 2k + 1, without local memory. All threads must call this.
#define CAN_SHUFFLE 1
INLINE uint from_other_lane(uint x) {
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, -1;" : "+r"(x));
    return x;
}

INLINE void device_fence(void) { __asm__ volatile("membar.gl;" : : : "memory"); }

// The compiler would take these apart again, and shift and mask all 64 bits.
INLINE uint2 halves(ulong x) {
    uint low, high;
    __asm__("mov.b64 {%0, %1}, %2;" : "=r"(low), "=r"(high) : "l"(x));
    return (uint2)(low, high);
}

INLINE ulong joined(uint low, uint high) {
    ulong x;
    __asm__("mov.b64 %0, {%1, %2};" : "=l"(x) : "r"(low), "r"(high));
    return x;
}

// These take only counts below 64. For OpenCL's own shifts, the compiler first masks the count.
INLINE long shift_left(long x, uint count) {
    __asm__("shl.b64 %0, %0, %1;" : "+l"(x) : "r"(count));
    return x;
}

INLINE long shift_right(long x, uint count) {
    __asm__("shr.s64 %0, %0, %1;" : "+l"(x) : "r"(count));
    return x;
}

// Give the same pointer. What was read through it earlier is then read again, rather than kept in
// registers that would spill.
INLINE global const void *afresh(global const void *at) {
    __asm__ volatile("" : "+l"(at));
    return at;
}

// The same, for a pointer that differs from thread to thread.
INLINE global const void *own_afresh(global const void *at) { return afresh(at); }

// This is true, but the compiler does not know it. So it cannot mix the code that this guards with
// the code around it, which would spill registers.
INLINE bool apart(void) {
    uint groups;
    __asm__ volatile("mov.u32 %0, %%nctaid.z;" : "=r"(groups));
    return groups == 1;
}

// Move 8 or 16 bytes, and leave no copy in the first-level cache. Cards before 2017 cannot do that.
#if COMPUTE_CAPABILITY >= 7
#define ONCE ".global.L1::no_allocate"
#else
#define ONCE ".global"
#endif

INLINE ulong2 load_once(global const void *at, uint bytes) {
    ulong x, y = 0;
    if (bytes == 8) __asm__ volatile("ld" ONCE ".u64 %0, [%1];" : "=l"(x) : "l"(at));
    else __asm__ volatile("ld" ONCE ".v2.u64 {%0, %1}, [%2];" : "=l"(x), "=l"(y) : "l"(at));
    return (ulong2)(x, y);
}

INLINE void store_once(global void *at, uint bytes, ulong2 value) {
    const ulong x = value.x, y = value.y;
    if (bytes == 8) __asm__ volatile("st" ONCE ".u64 [%0], %1;" : : "l"(at), "l"(x) : "memory");
    else __asm__ volatile("st" ONCE ".v2.u64 [%0], {%1, %2};" : : "l"(at), "l"(x), "l"(y) : "memory");
}
