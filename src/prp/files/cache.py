"""Where prp keeps what it can make again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("PRP_CACHE_DIR") or platformdirs.user_cache_dir("prp", False))
