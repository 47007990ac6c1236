"""Every failure that prp explains to its user, with the exit status that goes with it."""


class PrpError(Exception):
    """A failure whose message names the cause and the cure."""

    exit_status = 1


class InputError(PrpError, ValueError):
    """The request cannot be run as given."""

    exit_status = 2


class DeviceError(PrpError):
    """No usable device, or errors that retries did not cure."""

    exit_status = 3


class DeviceMemoryError(DeviceError, MemoryError):
    """A device could not allocate a buffer. Stage 2 of P-1 then tries with fewer."""


class StorageError(PrpError):
    """A file could not be read or written, or another process is using it."""

    exit_status = 4


class NetworkError(PrpError):
    """A download failed, or AutoPrimeNet could not do what it was asked to."""

    exit_status = 5


class SkippedError(PrpError):
    """`prp skip` has stopped a task, which is saved. The queue goes on with the next."""


class ComputeError(PrpError):
    """A check showed that the arithmetic went wrong. Redoing the work may cure it."""

    kind = "compute"  # the name under which errors are counted, in files and results


class RoundoffError(ComputeError):
    """A convolution sum was too far from a whole number to be trusted."""

    kind = "roundoff"


class GerbiczError(ComputeError):
    kind = "gerbicz"


class ChecksumError(ComputeError):
    kind = "checksum"


class JacobiError(ComputeError):
    kind = "jacobi"


class StuckError(ComputeError):
    """The residue took a value that the sequence can never leave."""

    kind = "stuck"


class MismatchError(ComputeError):
    """Two computations of the same residue disagreed."""

    kind = "mismatch"
