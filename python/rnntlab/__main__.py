"""The rnntlab command. It is the C++ one, with --python added."""

import os
import signal
import sys
from collections.abc import Sequence

from rnntlab._judging.installation import require_harness


def _load(functions: list[str], ops: list[str], inputs: list[str], device: str, device_index: int) -> Sequence[object]:
    # Only here, in the worker: PyTorch starts threads and CUDA, neither of which survives the fork that makes one.
    from rnntlab._judging.loading import import_kernels

    sys.path.insert(0, os.getcwd())
    return import_kernels(functions, ops, inputs, device, device_index)


def main() -> int:
    try:
        require_harness()
    except ImportError as error:
        print(error, file=sys.stderr)
        return 2
    from rnntlab import _harness

    # Python's own handler only sets a flag, which C++ never looks at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _harness.main(["rnntlab", *sys.argv[1:]], _load)


if __name__ == "__main__":
    sys.exit(main())
