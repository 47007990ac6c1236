"""Run `prp check` in each ring that a platform's first device offers. Fail if any differs."""

import sys
import tempfile
from contextlib import chdir

from prp import cli
from prp.backends import list_devices

NUMBERS = ("9973", "216091", "W10501")


def main(platform):
    device = next(device for device in list_devices() if device.platform == platform)
    print(device, flush=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        statuses = [
            cli.run(["check", number, "--device", str(device.index), "--ring", ring])
            for ring in device.rings
            for number in NUMBERS
        ]
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
