"""What prp needs of the operating system: signals, files, processes and the JIT's cache."""
