"""From work files to results, in one process or on a cluster."""
