"""Start a Dask cluster on this machine, or connect to one."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from distributed import Client, LocalCluster, Security

from prp.errors import DeviceError, InputError

CONNECT_SECONDS = 20
_LOOPBACK = ("127.0.0.1", "localhost", "::1")

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """The fields mean what the flags of the same names do."""

    workers: int | None = None
    scheduler: str | None = None
    tls_ca_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None


@contextmanager
def _local(count: int) -> Iterator[Client]:
    """A scheduler runs whatever it is sent, so fresh keys shut out this machine's other users."""
    with ExitStack() as stack:
        cluster = LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            # The scheduler serves HTTP even with no dashboard.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            memory_limit=0,  # stage 2 fills memory on purpose
            local_directory=stack.enter_context(tempfile.TemporaryDirectory(prefix="prp-")),
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster))


def _security(cluster: Cluster) -> Security | None:
    files = cluster.tls_ca_file, cluster.tls_cert, cluster.tls_key
    if not any(files):
        return None
    if not all(file and file.is_file() for file in files):
        raise InputError("--tls-ca-file, --tls-cert and --tls-key must each name a file.")
    return Security(
        require_encryption=True,
        tls_ca_file=str(cluster.tls_ca_file),
        tls_client_cert=str(cluster.tls_cert),
        tls_client_key=str(cluster.tls_key),
    )


def _remote(cluster: Cluster, address: str) -> Client:
    security = _security(cluster)
    try:
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        if not (security or url.scheme == "tls" or url.hostname in _LOOPBACK):
            log.warning("Without TLS, whoever can reach %s can run any code there.", address)
        return Client(address, security=security, timeout=CONNECT_SECONDS)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot use the scheduler {address}: {error}") from error
    except OSError as error:
        raise DeviceError(
            f"Cannot connect to the scheduler {address}: {error}. "
            "Check that it runs, and its address and keys."
        ) from error


@contextmanager
def connected(cluster: Cluster) -> Iterator[Client]:
    if cluster.scheduler:
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # prp explains failures
        with _remote(cluster, cluster.scheduler) as client:
            yield client
    else:
        with _local(cluster.workers or 1) as client:
            yield client
