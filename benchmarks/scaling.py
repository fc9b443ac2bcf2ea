"""The cost of building a tree, and how building, lookups and memory grow with its size."""

import ctypes
import gc
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import sotguard

from . import subjects, workloads
from .engines import ours
from .engines.nodes import guard_nodes
from .harness import Case, Contender, Effort, Figures, expect, one_by_one, race
from .neutral import Scenario
from .workloads import Workload

SIZES = (100_000, 10_000, 1_000)
IN_PROPORTION = 3
"""What a unit may cost at the largest size, which outgrows the CPU's caches, over the cheapest."""
WARM_UP_LOOKUPS = 50


def _entries(count: int) -> Workload:
    return Workload(f"{count:,} entries", subjects.five_scalars, entries=count, traffic="rotation")


GROWING: dict[str, Callable[[int], Workload]] = {"guards": workloads.tree_of, "entries": _entries}


def cases() -> Iterator[Case]:
    group = "Building and scaling"
    name = "build 5,000 guards and look up once"
    yield Case(group, name, _build_against_dynamo, at_least=1, needs=("torch",))
    for name, measure in [
        ("build, per guard, 100,000 guards", partial(_build_time, "guards")),
        ("build, per guard, 100,000 entries", partial(_build_time, "entries")),
        ("lookup, per guard, 100,000 guards", partial(_lookup_time, "guards")),
        ("lookup in rotation, 100,000 entries", partial(_lookup_time, "entries")),
    ]:
        yield Case(group, name, measure, at_most=IN_PROPORTION)
    for growing in GROWING:
        name = f"memory per guard, 100,000 {growing}"
        yield Case(group, name, partial(_memory, growing), at_most=IN_PROPORTION, unit="bytes")


def _build(scenario: Scenario) -> tuple[Any, int | None]:
    """The tree, built as a JIT does it with a lookup after each entry, and the last answer."""
    tree = sotguard.GuardTree([])
    for chain, example in zip(scenario.chains, scenario.examples, strict=True):
        tree.add_guard_chain(guard_nodes(sotguard, chain))
        answer = tree.lookup(example)
    return tree, answer


def _builder(name: str, scenario: Scenario) -> Contender:
    last = len(scenario.chains) - 1
    return one_by_one(name, partial(_build, scenario), lambda built: expect(name, built[1], last))


def _guard_count(scenario: Scenario) -> int:
    return sum(map(len, scenario.chains))


def _build_against_dynamo(effort: Effort) -> Figures:
    from .engines import dynamo

    scenario = workloads.TREE_5000.scenario()
    theirs = one_by_one(
        "Dynamo",
        partial(dynamo.manager, scenario, scenario.chains[0], through_dict=False),
        lambda root: expect("Dynamo", root.check(scenario.examples[0]), True),
    )
    return race([_builder("sotguard", workloads.TREE_5000.scenario()), theirs], effort)


def _build_time(growing: str, effort: Effort) -> Figures:
    contenders = []
    for size in SIZES:
        scenario = GROWING[growing](size).scenario()
        builder = _builder(f"at {size:,}", scenario)
        contenders.append(replace(builder, operations=_guard_count(scenario)))
    return race(contenders, effort)


def _lookup_time(growing: str, effort: Effort) -> Figures:
    contenders = []
    for size in SIZES:
        scenario = GROWING[growing](size).scenario()
        contender = replace(ours.lookup(scenario), name=f"at {size:,}")
        if growing == "guards":
            contender = replace(contender, operations=_guard_count(scenario))
        contenders.append(contender)
    return race(contenders, effort)


def _memory(growing: str, _: Effort) -> Figures:
    """In a child whose Python objects come from malloc too, so that one counter sees everything."""
    output = subprocess.check_output(
        [sys.executable, "-m", __name__, growing],
        env={**os.environ, "PYTHONMALLOC": "malloc"},
        cwd=Path(__file__).parent.parent,
    )
    figures = zip(sorted(SIZES), map(float, output.split()), strict=True)
    return {f"at {size:,}": figure for size, figure in sorted(figures, reverse=True)}


class _Mallinfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    ]


def _allocated_bytes() -> int:
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _Mallinfo
    info = mallinfo2()
    return int(info.uordblks + info.hblkhd)


def _bytes_per_guard(scenario: Scenario) -> float:
    before = _allocated_bytes()
    tree, _ = _build(scenario)
    for values, answer in scenario.timed * WARM_UP_LOOKUPS:
        expect("sotguard", tree.lookup(values), answer)
    return (_allocated_bytes() - before) / _guard_count(scenario)


if __name__ == "__main__":
    for size in sorted(SIZES):
        print(_bytes_per_guard(GROWING[sys.argv[1]](size).scenario()))
