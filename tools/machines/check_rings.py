"""Run `prp check` on a platform's first device, in each ring and for trial factoring."""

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
        statuses += [
            cli.run(["check", number, "--trial", "--device", str(device.index)])
            for number in NUMBERS[1:]
        ]
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
