"""Take part in GIMPS. prp never speaks to its server, PrimeNet: it has AutoPrimeNet do that."""
