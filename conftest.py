"""What the tests and the benchmarks share."""

import os

# Otherwise a command would lower pytest's own priority for good, or starve as its subprocess.
os.environ["PRP_PRIORITY"] = "normal"
