"""Download the one version of AutoPrimeNet that prp has been tried with."""

import hashlib
from pathlib import Path

from prp.errors import NetworkError
from prp.system.disk import replace_file

SCRIPT_NAME = "autoprimenet.py"
VERSION = "1.2.2"
HOME_PAGE = "https://github.com/tdulcet/AutoPrimeNet"
URL = (
    "https://raw.githubusercontent.com/tdulcet/AutoPrimeNet/"
    f"182fd2a68331c4512df3b2f5a0afa5d683f02eae/{SCRIPT_NAME}"
)
SHA256 = "efd089b028c4914858096b4f18320a4d9d8fe4a09dcb0e7f35afbdf9d45166b4"
_TIMEOUT_SECONDS = 60
_BY_HAND = f"get {SCRIPT_NAME} from {HOME_PAGE} and give it with --autoprimenet."


def download(target: Path) -> None:
    """Nothing is written unless the SHA-256 matches."""
    import requests  # this is slow, and no other command needs it

    try:
        reply = requests.get(URL, timeout=_TIMEOUT_SECONDS)
    except requests.RequestException as error:
        raise NetworkError(
            f"Cannot download AutoPrimeNet: there is no connection ({type(error).__name__}). "
            f"Check the network and run the same command again, or {_BY_HAND}"
        ) from error
    if not reply.ok:
        raise NetworkError(
            f"Cannot download AutoPrimeNet: the server answers {reply.status_code} {reply.reason}. "
            f"Try again later, or {_BY_HAND}"
        )
    if hashlib.sha256(reply.content).hexdigest() != SHA256:
        raise NetworkError(
            f"The download has the wrong SHA-256 for AutoPrimeNet {VERSION}, so prp has thrown it "
            f"away. A proxy or a Wi-Fi login page may have changed it. Try again, or {_BY_HAND}"
        )
    replace_file(target, [reply.content])
