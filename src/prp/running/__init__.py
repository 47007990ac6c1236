"""One long computation: its checkpoints, its checks, and recovery from errors."""
