"""The formats that all GIMPS programs share: work lines, results, proofs, settings and locks."""
