"""The cost of building a tree, and how building, lookups and memory grow with its size."""

import ctypes
import gc
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import astuple, replace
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
    def values(entry: int) -> subjects.Values:
        return {"mode": "train", "size": 2048 + entry}

    return Workload(f"{count:,} entries", values, entries=count, traffic="rotation")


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


def _builder(scenario: Scenario) -> Contender:
    name, last = "sotguard", len(scenario.chains) - 1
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
    return race([_builder(workloads.TREE_5000.scenario()), theirs], effort)


def _build_time(growing: str, effort: Effort) -> Figures:
    """In a child, from small to large: the heap that a large tree leaves slows later builds."""
    return _from_child("seconds", growing, effort)


def _lookup_time(growing: str, effort: Effort) -> Figures:
    contenders = []
    for size in SIZES:
        scenario = GROWING[growing](size).scenario()
        contender = replace(ours.lookup(scenario), name=f"at {size:,}")
        if growing == "guards":
            contender = replace(contender, operations=_guard_count(scenario))
        contenders.append(contender)
    return race(contenders, effort)


def _memory(growing: str, effort: Effort) -> Figures:
    """In a child whose Python objects come from malloc too, so that one counter sees everything."""
    return _from_child("bytes", growing, effort, PYTHONMALLOC="malloc")


def _from_child(unit: str, growing: str, effort: Effort, **environment: str) -> Figures:
    output = subprocess.check_output(
        [sys.executable, "-m", __name__, json.dumps([unit, growing, astuple(effort)])],
        env=os.environ | environment,
        cwd=Path(__file__).parent.parent,
    )
    return dict(reversed(json.loads(output).items()))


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


def _seconds_per_guard(scenario: Scenario, effort: Effort) -> float:
    return race([_builder(scenario)], effort)["sotguard"] / _guard_count(scenario)


def _measure_in_child(request: str) -> None:
    unit, growing, effort = json.loads(request)
    seconds = partial(_seconds_per_guard, effort=Effort(*effort))
    measure = _bytes_per_guard if unit == "bytes" else seconds
    sizes = sorted(SIZES)
    print(json.dumps({f"at {n:,}": measure(GROWING[growing](n).scenario()) for n in sizes}))


if __name__ == "__main__":
    _measure_in_child(sys.argv[1])
