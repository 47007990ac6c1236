// The plain C for what nvidia.cl does in assembly.

#define CAN_SHUFFLE 0
#define NEGATES_FOR_FREE 0

INLINE void sync_team(uint threads) { sync_group(); }
INLINE void prefetch_line(global const void *at) {}

INLINE ulong plus_product(ulong sum, uint a, uint b) { return sum + (ulong)a * b; }
INLINE ulong plus_signed_product(ulong sum, int a, int b) { return sum + (long)a * b; }
INLINE ulong signed_product_minus(ulong sum, int a, int b) { return (long)a * b - sum; }

// OpenCL 1.2 does not promise that other work-groups see this order, so no portable variant
// relies on it.
INLINE void device_fence(void) { mem_fence(CLK_GLOBAL_MEM_FENCE); }

INLINE uint2 halves(ulong x) { return (uint2)((uint)x, (uint)(x >> 32)); }
INLINE ulong joined(uint low, uint high) { return upsample(high, low); }

INLINE long shift_left(long x, uint count) { return (ulong)x << count; }
INLINE long shift_right(long x, uint count) { return x >> count; }

INLINE ulong2 load_once(global const void *at, uint bytes) {
    return bytes == 8 ? (ulong2)(*(global const ulong *)at, 0) : *(global const ulong2 *)at;
}

INLINE void store_once(global void *at, uint bytes, ulong2 value) {
    if (bytes == 8) *(global ulong *)at = value.x;
    else *(global ulong2 *)at = value;
}
