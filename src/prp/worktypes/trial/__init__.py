"""Trial factoring as a kind of work. algorithms/trial/ has its mathematics."""
