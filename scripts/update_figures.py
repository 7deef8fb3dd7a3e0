#!/usr/bin/env python3
"""Rewrites the tables and the chart in README.md and docs/ from reports/results/.

With --check, it only says whether any is stale. A table stands between `<!-- figures: NAME -->` and `<!-- end -->`.
"""

import re
import sys
from pathlib import Path

from figures import alignment, chart, joiner, leads, linear_ctc, losses, steps, transducers
from figures.results import ROOT


def wanted_files() -> dict[Path, str]:
    modules = (losses, steps, joiner, linear_ctc, transducers, alignment, leads)
    makers = {name: maker for module in modules for name, maker in module.tables().items()}
    pages = {
        page: re.sub(
            r"(?s)(<!-- figures: (\S+) -->\n).*?(<!-- end -->)",
            lambda found: f"{found[1]}{makers[found[2]]()}{found[3]}",
            page.read_text(encoding="utf-8"),
        )
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    }
    return pages | {ROOT / "docs/headline.svg": chart.joiner_chart()}


def main(arguments: list[str]) -> int:
    try:
        stale = {path: text for path, text in wanted_files().items() if text != path.read_text(encoding="utf-8")}
    except (LookupError, ValueError) as error:
        print(f"A figure needs a backend or a case that reports/results/ lacks: {error}")
        return 2
    if stale and "--check" in arguments:
        print(f"Out of date, so run scripts/update_figures.py: {', '.join(path.name for path in stale)}")
        return 1
    for path, text in stale.items():
        path.write_text(text, encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
