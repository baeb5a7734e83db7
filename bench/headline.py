#!/usr/bin/env python3
"""Draws the README's chart from the first table of docs/performance.md."""

import pathlib
import re

import results

DOCS = pathlib.Path(__file__).resolve().parent.parent / "docs"


def main() -> None:
    table = re.findall(r"(?:^\|.*\n)+", (DOCS / "performance.md").read_text("utf-8"), re.MULTILINE)[0]
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    bars = {
        f"{workload} ({peer})": {k: float(v.split("x")[0]) for k, v in zip(head[2:], ratios, strict=True) if v}
        for workload, peer, *ratios in rows
    }
    (DOCS / "performance.svg").write_text(results.draw(bars, "Left of 1x, Quern is slower. CPU: AMD Zen 5"), "utf-8")


if __name__ == "__main__":
    main()
