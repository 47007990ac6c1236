// For the rings whose points are plain vectors of two parts.
INLINE Part real(Elem a) { return a.x; }
INLINE Part imag(Elem a) { return a.y; }
INLINE Elem point(Part x, Part y) { return (Elem)(x, y); }

// A field's points may follow those of another in the same matrix.
#define POINT_AT(matrix, at) ((matrix) + FIRST_POINT + (at))

INLINE Elem load_point(global const Elem *matrix, size_t at) { return *POINT_AT(matrix, at); }
INLINE void store_point(global Elem *matrix, size_t at, Elem a) { *POINT_AT(matrix, at) = a; }
INLINE void prefetch_point(global const Elem *matrix, size_t at) {
    prefetch_line(POINT_AT(matrix, at));
}
