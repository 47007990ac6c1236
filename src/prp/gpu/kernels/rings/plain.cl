// For the rings whose points are plain vectors of two parts.
INLINE Part real(Elem a) { return a.x; }
INLINE Part imag(Elem a) { return a.y; }
INLINE Elem point(Part x, Part y) { return (Elem)(x, y); }

INLINE Elem load_point(global const Elem *matrix, size_t at) { return matrix[at]; }
INLINE void store_point(global Elem *matrix, size_t at, Elem a) { matrix[at] = a; }
INLINE void prefetch_point(global const Elem *matrix, size_t at) { prefetch_line(matrix + at); }
