#!/usr/bin/env python3
"""Cuts result files down, in place, to what is worth publishing in reports/results/. They stay valid result files."""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

COMPARED_KEYS = ("name", "run_type", "real_time", "cpu_time", "time_unit")


def thinned(run: dict[str, Any]) -> dict[str, Any]:
    """A bench keeps what Google Benchmark's compare.py reads. A verify run keeps its failures, and counts the rest."""
    if run["kind"] != "verify" or "counts" in run:
        samples = (entry for entry in run.get("benchmarks", []) if entry["run_type"] == "iteration")
        return run | {"benchmarks": [{key: entry[key] for key in COMPARED_KEYS} for entry in samples]}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in run["results"]:
        counts[result["backend"]][result["outcome"]] += 1
    return run | {"counts": counts, "results": [result for result in run["results"] if result.get("failures")]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    for path in parser.parse_args().files:
        path.write_text(json.dumps(thinned(json.loads(path.read_bytes())), separators=(",", ":")) + "\n")
