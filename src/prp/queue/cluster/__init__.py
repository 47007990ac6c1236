"""Many devices from one queue, on Dask. It ships the tasks; all else is in shared files."""
