"""One long computation: its checkpoints, its checks, its speed, and recovery from errors."""
