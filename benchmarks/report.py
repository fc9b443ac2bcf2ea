"""Results as lines for the terminal and as the table in the docs."""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from .harness import Result

START, END = "<!-- benchmark table -->", "<!-- end of benchmark table -->"
PACKAGES = {"NumPy": "numpy", "Paddle": "paddlepaddle", "torch": "torch", "Numba": "numba"}
SCALES = {
    "seconds": [(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1, "s")],
    "bytes": [(1, "B"), (1e3, "kB"), (1e6, "MB")],
}


def line(result: Result) -> str:
    name, ours, others, ratio, target = _cells(result)
    verdict = "" if result.met else "MISSED"
    return f"  {name:<66} {ours:>9} {ratio:>13} {target:>7} {verdict:<6}  {others}"


def heading(group: str) -> str:
    return f"\n{group:<68} {'sotguard':>9} {'ratio':>13} {'target':>7} {'':<6}  against"


def summary(results: Sequence[Result]) -> str:
    targeted = [result for result in results if result.case.at_least or result.case.at_most]
    return f"{sum(result.met for result in targeted)} of {len(targeted)} targets met."


def table(results: Sequence[Result]) -> str:
    rows = ["| Work | sotguard | Against, best first | Ratio | Target |", "|---|--:|---|--:|--:|"]
    for group, members in groupby(results, lambda result: result.case.group):
        rows.append(f"| **{group}** | | | | |")
        for result in members:
            name, ours, others, ratio, target = _cells(result)
            verdict = "" if result.met else ", **missed**"
            name = name.replace("_", r"\_")
            rows.append(f"| {name} | {ours} | {others} | {ratio} | {target}{verdict} |")
    return "\n".join(rows)


def machine() -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(package)}" for name, package in PACKAGES.items())
    return (
        f"{cpu[0] if cpu else platform.machine()}, {os.cpu_count()} cores, {platform.system()};"
        f" CPython {platform.python_version()}, {versions}."
    )


def with_table(page: str, content: str) -> str:
    """`page` with `content` in place of what stands between the markers."""
    before, after = page[: page.index(START)], page[page.index(END) :]
    return f"{before}{START}\n\n{content}\n\n{after}"


def _cells(result: Result) -> tuple[str, str, str, str, str]:
    case = result.case
    (_, ours), *others = result.figures.items()
    others.sort(key=lambda other: other[1])
    against = ", ".join(f"{name} {_quantity(figure, case.unit)}" for name, figure in others)
    if case.at_most is not None:
        ratio, target = f"{result.ratio:.2f} of it", f"≤ {case.at_most:g}"
    else:
        ratio = f"{result.ratio:.2f}x" if result.ratio < 10 else f"{result.ratio:.0f}x"
        target = f"≥ {case.at_least:g}x" if case.at_least else ""
    return case.name, _quantity(ours, case.unit), against, ratio, target


def _quantity(figure: float, unit: str) -> str:
    scales = SCALES[unit]
    factor, symbol = max((scale for scale in scales if scale[0] <= figure), default=scales[0])
    return f"{_rounded(figure / factor)} {symbol}"


def _rounded(number: float) -> str:
    return f"{number:.{0 if number >= 100 or not number else 1 if number >= 1 else 2}f}"
