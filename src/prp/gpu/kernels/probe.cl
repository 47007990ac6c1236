// A stand-in for a transform's arithmetic, to see how fast a device is in one field.
kernel void probe(global Twiddle *twiddles, global Elem *points, uint rounds) {
    Elem a = points[2 * get_global_id(0)], b = points[2 * get_global_id(0) + 1];
    const Twiddle twiddle = twiddles[0];
    for (uint round = 0; round < rounds; round++) {
        UNROLL for (uint level = 0; level < 3; level++) {
            const Elem sum = add(a, b);
            b = times_minus_i(sub(a, b));
            a = sum;
        }
        a = twiddled(a, twiddle, false);
        b = twiddled(b, twiddle, false);
    }
    points[2 * get_global_id(0)] = add(a, b);
}
