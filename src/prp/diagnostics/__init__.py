"""Checking and timing engines: `prp check`, `bench`, `tune`, `selftest` and the start-up test."""
