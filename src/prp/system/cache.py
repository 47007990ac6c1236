"""Where prp keeps what it can make again, and how it notices that its source has changed."""

import hashlib
import os
from functools import cache
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("PRP_CACHE_DIR") or platformdirs.user_cache_dir("prp", False))


@cache
def source_digest(*patterns: str) -> str:
    package = Path(__file__).parent.parent
    sources = [source for pattern in patterns for source in sorted(package.glob(pattern))]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
