"""P-1 as a kind of work. algorithms/pm1 has its mathematics."""
