"""The CPU engine: the oracle's three passes, made fast with SIMD, tiles and threads."""
