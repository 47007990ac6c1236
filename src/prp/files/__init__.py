"""What prp keeps on disk: one format to a module."""
