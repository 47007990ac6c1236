"""The formats that several features share. Each takes and gives plain values."""
