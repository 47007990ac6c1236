"""Run `prp check` in each ring that a platform's first device offers. Fail if any differs."""

import sys
import tempfile
from contextlib import chdir

from prp import cli
from prp.backends import list_devices

EXPONENTS = (9973, 216091)


def main(platform):
    device = next(device for device in list_devices() if device.platform == platform)
    print(device, flush=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        statuses = [
            cli.run(["check", str(p), "--device", str(device.index), "--ring", ring])
            for ring in device.rings
            for p in EXPONENTS
        ]
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
