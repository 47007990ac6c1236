"""The mathematics of P-1: its bounds, stage 1, both methods of stage 2, and the GCD."""
