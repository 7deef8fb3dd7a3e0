"""What this installation was built with."""

import importlib.util


def require_harness() -> None:
    if importlib.util.find_spec("rnntlab._harness") is None:
        raise ImportError(
            "rnntlab was installed with its losses alone. verify, bench and the command need fmt, nlohmann-json, CLI11 "
            "and Google Benchmark at build time. Install those as docs/install.md says, and then rnntlab again."
        )
