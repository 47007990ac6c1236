"""Making and verifying the proof of a PRP test, and the audit of one that fails."""
