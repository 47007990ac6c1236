"""Primality tests, written against the Engine protocol alone."""
