// A Radeon VII hides the delay of memory only if each SIMD holds two waves, and then a thread has
// 128 registers. These hints keep the compiler within them. None of them is an instruction.
#define KERNEL(threads) \
    kernel __attribute__((reqd_work_group_size(threads, 1, 1), amdgpu_waves_per_eu(2))) void

// Compute a variable now. If that were put off, all that it is made from would stay in registers.
#define FINISH(variable) __asm__("" : "+v"(variable))

// Hide the value of a variable that all threads share, so that nothing is made from it in advance.
#define FORGET(variable) __asm__("" : "+s"(variable))

// The compiler would work out addresses long before their use, and keep them all in registers.
INLINE uint thread_id(void) {
    uint id = get_local_id(0);
#ifdef PRODUCT_PASS  // volatile, so that the way back shares no address with the way there
    __asm__ volatile("" : "+v"(id));
#else
    FINISH(id);
#endif
    return id % 1024;  // this changes nothing, but shows that short multiplications will do
}

INLINE global const void *afresh(global const void *at) {
    FORGET(at);
    return at;
}

// `afresh` does not compile for a pointer that differs from thread to thread.
INLINE global const void *own_afresh(global const void *at) {
    FINISH(at);
    return at;
}

INLINE bool apart(void) {
    __builtin_amdgcn_sched_barrier(0);
    return true;
}
