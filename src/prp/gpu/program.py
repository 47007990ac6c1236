"""Build an OpenCL program, and keep what a report or `--dump` needs of it."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import pyopencl as cl

from prp.errors import DeviceError
from prp.gpu.device import Device
from prp.gpu.source import Source
from prp.gpu.variant import Dialect
from prp.system.disk import make_folder, replace_file

warnings.filterwarnings("ignore", category=cl.CompilerWarning)  # the log is kept instead


class BuildError(DeviceError):
    def __init__(self, device: Device, source: Source, log: str) -> None:
        super().__init__(
            f"The kernels did not build on {device}. Update the driver, or use --backend cpu. "
            f"The compiler said:\n{log[:4000]}"
        )
        self.source, self.log = source, log


@dataclass(frozen=True)
class Build:
    program: cl.Program
    source: Source
    options: str
    log: str


def build(context: cl.Context, device: Device, source: Source, dialect: Dialect) -> Build:
    # Without -w, some compilers write "4 warnings generated." straight to the user's terminal.
    options = "-cl-std=CL1.2 -w"
    if dialect == "nvidia":
        options += f" -cl-nv-maxrregcount={source.registers} -cl-nv-verbose"
        options += f" -D COMPUTE_CAPABILITY={device.compute_capability}"
    program = cl.Program(context, source.text)
    try:
        program.build(options)
    except cl.Error as error:
        raise BuildError(device, source, str(error).strip()) from error
    log = program.get_build_info(device.handle, cl.program_build_info.LOG)
    return Build(program, source, options, log)


def dump(made: Build | BuildError, folder: Path | str | None, prefix: str) -> None:
    """Write out a program's source, its log and any binary, if `--dump` has named a folder."""
    if not folder:
        return
    contents = {"cl": made.source.text.encode(), "log": made.log.encode()}
    if isinstance(made, Build):
        contents["bin"] = made.program.binaries[0]
    make_folder(Path(folder))
    for suffix, content in contents.items():
        replace_file(Path(folder, f"{prefix}-{made.source.name}.{suffix}"), [content])
