"""Less common values and tests, against the function that one would write for each by hand."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from pathlib import PurePosixPath
from types import MappingProxyType
from typing import Any

import numpy as np

import sotguard

from .harness import Case, Effort, Figures, looped, race

POOL_SIZE = 64
ENTRIES = 64
RECORD = [("position", "f4", (3,)), ("count", "i8")]
OPTIONS = {"block": 64, "warps": 4, "causal": True, "mode": "fast"}


class Tile:
    def __init__(self, rows: int) -> None:
        self._rows = rows

    @property
    def rows(self) -> int:
        return self._rows


def cases() -> Iterator[Case]:
    equal = "type(x) is cls and x == example"
    matrix, row = np.ones((32, 64), "f4"), np.ones(64, "f4")
    array_fields = "{0}.flags.c_contiguous and {0}.strides[-1] == 4 and {0}.size > 1024"
    from_memory = {
        "a set of 100 integers": partial(_derived, lambda n: set(range(n, n + 100)), equal),
        "a structured array": partial(
            _derived,
            lambda n: np.zeros(4 + n, RECORD),
            "type(x) is cls and x.dtype == example.dtype and x.shape == (4,)"
            " and x.strides == (20,) and x.flags.writeable",
        ),
        "a mappingproxy": partial(
            _derived,
            lambda n: MappingProxyType(OPTIONS | {"warps": 4 + n}),
            f"type(x) is cls and [*x.items()] == {[*OPTIONS.items()]}"
            " and [*map(type, x.values())] == [int, int, bool, str]",
        ),
        f"{ENTRIES} entries that differ in a frozenset": partial(
            _entries, lambda n: frozenset({n, -1, "fused"})
        ),
        f"{ENTRIES} entries that differ in a slice": partial(_entries, lambda n: slice(n, None)),
        f"{ENTRIES} entries that differ in a path": partial(
            _entries, lambda n: PurePosixPath(f"kernels/{n}.cu")
        ),
        "make_guard on an array's flags, strides and size": partial(
            _source, array_fields, matrix, row
        ),
    }
    for name, measure in from_memory.items():
        yield Case("Against hand-written Python", name, measure, at_least=2)

    little_to_gain = {
        "one class, by identity": partial(_derived, [int, str].__getitem__, "x is example"),
        "a set of 8 strings": partial(
            _derived, lambda n: {f"axis{n + k}" for k in range(8)}, equal
        ),
        "a Decimal": partial(
            _derived, lambda n: Decimal(n) + Decimal("1.5"), "type(x) is cls and str(x) == '1.5'"
        ),
        "make_guard, its one term fails": partial(_source, "type({0}) is int", 1, "1", hits=False),
        "make_guard on a property": partial(_source, "{0}.rows == 3", Tile(3), Tile(4)),
        "make_guard on a method call": partial(_source, "{0}.startswith('cuda')", "cuda:0", "cpu"),
        "make_guard on an `or`": partial(_source, "{0} is None or {0}.ndim == 2", matrix, row),
    }
    for name, measure in little_to_gain.items():
        yield Case("Where Python comes close, or wins", name, measure)


def _derived(make: Callable[[int], Any], condition: str, effort: Effort) -> Figures:
    """`make(0)` gives fresh values that hit, and `make(1)` one that misses."""
    example = make(0)
    cache = sotguard.GuardedCache()
    cache.add(sotguard.guards_for({"x": example}), True)
    python = _function([f"if {condition}: return True"], example=example, cls=type(example))
    timed = [(make(0), True) for _ in range(POOL_SIZE)]
    return _race(cache.get, python, timed, [(make(1), None)], effort)


def _entries(make: Callable[[int], Any], effort: Effort) -> Figures:
    examples = [make(entry) for entry in range(ENTRIES)]
    tree = sotguard.GuardTree(sotguard.guards_for({"x": example}) for example in examples)
    lines = ["if type(x) is not cls: return None"]
    lines += [f"if x == example{entry}: return {entry}" for entry in range(ENTRIES)]
    names = {f"example{entry}": example for entry, example in enumerate(examples)}
    python = _function(lines, cls=type(examples[0]), **names)
    timed = [(pickle.loads(pickle.dumps(example)), n) for n, example in enumerate(examples)]
    return _race(tree.lookup, python, timed, [(make(ENTRIES), None)], effort)


def _source(template: str, hit: object, miss: object, effort: Effort, hits: bool = True) -> Figures:
    local = sotguard.StringifiedExpression("frame.f_locals['x']", [], {})
    guard = sotguard.make_guard([sotguard.StringifiedExpression(template, [local], {})])
    python = _function([f"return {template.format('x')}"])
    timed, untimed = [(hit, True), (miss, False)][:: 1 if hits else -1]
    return _race(guard, python, [timed], [untimed], effort)


def _function(lines: Sequence[str], **names: object) -> Any:
    body = "".join(f"\n    {line}" for line in ["x = frame['x']", *lines])
    exec(f"def function(frame):{body}", names)
    return names["function"]


def _race(
    ours: object,
    python: object,
    timed: Sequence[tuple[object, object]],
    untimed: Sequence[tuple[object, object]],
    effort: Effort,
) -> Figures:
    frames = [[({"x": x}, answer) for x, answer in inputs] for inputs in (timed, untimed)]
    contenders = [
        looped(name, "call({0})", {"call": call}, frames[0], frames[1])
        for name, call in (("sotguard", ours), ("Python", python))
    ]
    return race(contenders, effort)
