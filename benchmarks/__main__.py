"""Times sotguard beside its peers, checks every answer, and prints ratios against the targets."""

import argparse
import shutil
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from . import interpreters, report
from .harness import FULL, QUICK, Case, Effort, Result, installed
from .suites import all_cases

DOCS = Path(__file__).parent.parent / "docs"
NEEDED_FOR_DOCS = ("paddle", "torch", "numba", "matplotlib")


def main() -> None:
    options = _parse_options()
    effort = QUICK if options.quick else FULL
    if options.interpreters:
        with interpreters.cases(options.interpreters) as cases:
            _run(cases, options.k, effort)
        return
    results = _run(all_cases(), options.k, effort)
    if options.write_docs:
        _write_docs(results)


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "-k",
        action="append",
        default=[],
        metavar="TEXT",
        help="only rows whose 'group: name' contains TEXT, in any case; may be repeated",
    )
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    parser.add_argument(
        "--write-docs", action="store_true", help="rewrite the table and the chart in docs/"
    )
    parser.add_argument(
        "--interpreters",
        nargs="+",
        type=_executable,
        metavar="PYTHON",
        help="compare sotguard on these, the first being the baseline; each needs only sotguard",
    )
    options = parser.parse_args()
    if options.interpreters and len(options.interpreters) < 2:
        parser.error("--interpreters takes a baseline and at least one other")
    if options.write_docs:
        if options.k or options.interpreters:
            parser.error("--write-docs needs every row, so it takes no -k or --interpreters")
        if missing := _missing(NEEDED_FOR_DOCS):
            parser.error(f"--write-docs needs {missing}")
    return options


def _executable(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise argparse.ArgumentTypeError(f"{name!r} is not an executable")
    return str(Path(found).absolute())


def _missing(packages: Sequence[str]) -> str:
    return ", ".join(package for package in packages if not installed(package))


def _run(cases: Sequence[Case], filters: Sequence[str], effort: Effort) -> list[Result]:
    chosen = [
        case
        for case in cases
        if any(text.lower() in case.title.lower() for text in filters or [""])
    ]
    if not chosen:
        raise SystemExit(f"no row's name contains {' or '.join(map(repr, filters))}")
    results = []
    for group, members in groupby(chosen, lambda case: case.group):
        print(report.heading(group))
        for case in members:
            if missing := _missing(case.needs):
                print(f"  {case.name}: skipped, needs {missing}")
                continue
            results.append(Result(case, case.measure(effort)))
            print(report.line(results[-1]), flush=True)
    print(f"\n{report.summary(results)}")
    return results


def _write_docs(results: Sequence[Result]) -> None:
    from . import chart

    page = DOCS / "benchmarks.md"
    content = f"{report.machine()} {report.summary(results)}\n\n{report.table(results)}"
    page.write_text(report.with_table(page.read_text("utf-8"), content), "utf-8")
    chart.draw(results, DOCS / "benchmarks.svg")


if __name__ == "__main__":
    main()
