"""PRP, Lucas-Lehmer, proofs and P-1, written against the Engine protocol. They do no I/O."""
