"""What prp keeps on disk. Each module has one format, and takes and gives plain values."""
