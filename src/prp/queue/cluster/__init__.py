"""Many devices on one queue. Dask only hands out the tasks; all their data is in shared files."""
