"""Less common values and tests, against the function that one would write for each by hand."""

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from pathlib import PurePosixPath
from types import MappingProxyType
from typing import Any

import numpy as np

import sotguard

from .harness import Case, Effort, Figures, looped, race

GROUP = "Against hand-written Python"
EQUAL = "type(x) is cls and x == example"
POOL_SIZE = 64
ENTRIES = 64
RANDOM_CALLS = 512
ORDER = random.Random(0)
RECORD = np.dtype([("position", "f4", (3,)), ("count", "i8")])
OPTIONS = {"block": 64, "warps": 4, "causal": True, "mode": "fast"}


class Tile:
    def __init__(self, rows: int) -> None:
        self._rows = rows

    @property
    def rows(self) -> int:
        return self._rows

    @property
    def cells(self) -> int:
        return self._rows * 8


def cases() -> Iterator[Case]:
    matrix, row = np.ones((32, 64), "f4"), np.ones(64, "f4")
    array_fields = "{0}.flags.c_contiguous and {0}.strides[-1] == 4 and {0}.size > 1024"
    measures = {
        "a set of 100 integers": partial(_derived, lambda n: set(range(1000 + n, 1100)), EQUAL),
        "a structured array": partial(
            _derived,
            lambda n: np.zeros(4 + n, RECORD),
            "type(x) is cls and x.dtype == example.dtype and x.shape == (4,)"
            " and x.strides == (20,) and x.flags.writeable",
        ),
        "a mappingproxy": partial(
            _derived,
            lambda n: MappingProxyType(OPTIONS | {"warps": 4 + n}),
            f"type(x) is cls and [*x] == {[*OPTIONS]}"
            + "".join(
                f" and type(v := x[{key!r}]) is {type(value).__name__} and v == {value!r}"
                for key, value in OPTIONS.items()
            ),
        ),
        f"{ENTRIES} entries that differ in a slice": partial(
            _entries, lambda n: slice(n, None), "x.start, x.stop, x.step"
        ),
        "make_guard on an array's flags, strides and size": partial(
            _source, array_fields, matrix, row
        ),
        "make_guard on a shape's tail and a dtype": partial(
            _source, "{0}.shape[1:] == (64,) and {0}.dtype in (np.float16, np.float32)", matrix, row
        ),
        "make_guard on a dict's keys": partial(
            _source, f"list({{0}}.keys()) == {[*OPTIONS]} and {{0}}.get('x') is None", OPTIONS, {}
        ),
        "an unpickled dtype": partial(_derived, lambda n: _unpickled(np.dtype("fd"[n])), EQUAL),
        "a NumPy scalar": partial(_derived, lambda n: np.float32(n + 0.5), EQUAL),
        "one class, by identity": partial(_derived, [int, str].__getitem__, "x is example"),
        "a set of 8 strings": partial(
            _derived, lambda n: {f"axis{n + k}" for k in range(8)}, EQUAL
        ),
        "a set of 100 integers, inserted in any order": partial(_derived, _shuffled_set, EQUAL),
        f"{ENTRIES} entries that differ in a frozenset": partial(
            _entries, lambda n: frozenset({n, -1, "fused"}), "x"
        ),
        f"{ENTRIES} entries that differ in a path": partial(
            _entries, lambda n: PurePosixPath(f"kernels/{n}.cu"), "x"
        ),
        "a Decimal": partial(
            _derived, lambda n: Decimal(n) + Decimal("1.5"), "type(x) is cls and str(x) == '1.5'"
        ),
        "make_guard, its one term fails": partial(_source, "type({0}) is int", 1, "1", hits=False),
        "make_guard on a property": partial(_source, "{0}.rows == 3", Tile(3), Tile(4)),
        "make_guard on a method call": partial(_source, "{0}.startswith('cuda')", "cuda:0", "cpu"),
        "make_guard on an `or`": partial(_source, "{0} is None or {0}.ndim == 2", matrix, row),
        "make_guard on a property that computes": partial(
            _source, "{0}.cells == 24", Tile(3), Tile(4)
        ),
        "make_guard on a generator expression": partial(
            _source, "all(type(item) is int for item in {0})", [1, 2, 3, 4], [1, 2, 3, 4.0]
        ),
    }
    for name, measure in measures.items():
        yield Case(GROUP, name, measure, at_least=2)
    yield Case(GROUP, "a torch.device", _torch_device, at_least=2, needs=("torch",))
    yield Case(GROUP, "make_guard on a torch tensor's methods", _launcher, 2, needs=("torch",))


def _torch_device(effort: Effort) -> Figures:
    import torch

    return _derived(lambda n: torch.device("cuda", n), EQUAL, effort)


def _launcher(effort: Effort) -> Figures:
    import torch

    template = (
        "{0}.dtype == torch.float32 and {0}.is_contiguous() and {0}.size(1) == 64"
        " and {0}.device.type == 'cpu' and {0}.data_ptr() % 16 == 0"
    )
    return _source(template, torch.ones(16, 64), torch.ones(16, 32), effort, torch=torch)


def _unpickled(value: object) -> Any:
    return pickle.loads(pickle.dumps(value))


def _derived(make: Callable[[int], Any], condition: str, effort: Effort) -> Figures:
    """`make(0)` gives values that hit, and `make(1)` one that misses."""
    example = make(0)
    cache = sotguard.GuardedCache()
    cache.add(sotguard.guards_for({"x": example}), True)
    python = _function([f"if {condition}: return True"], example=example, cls=type(example))
    timed = [(make(0), True) for _ in range(POOL_SIZE)]
    return _race(cache.get, python, timed, [(make(1), None)], effort)


def _shuffled_set(seed: int) -> set[int]:
    members = random.Random(seed).sample(range(10**6), 100)
    ORDER.shuffle(members)
    return set(members)


def _entries(make: Callable[[int], Any], key: str, effort: Effort) -> Figures:
    """Python looks `key` up in a dict."""
    examples = [make(entry) for entry in range(ENTRIES)]
    tree = sotguard.GuardTree(sotguard.guards_for({"x": example}) for example in examples)
    table = {eval(key, {"x": example}): entry for entry, example in enumerate(examples)}
    lines = [f"if type(x) is cls: return get(({key}))"]
    python = _function(lines, cls=type(examples[0]), get=table.get)
    entries = ORDER.choices(range(ENTRIES), k=RANDOM_CALLS)
    timed = [(_unpickled(examples[entry]), entry) for entry in entries]
    return _race(tree.lookup, python, timed, [(make(ENTRIES), None)], effort)


def _source(
    template: str, hit: object, miss: object, effort: Effort, hits: bool = True, **names: Any
) -> Figures:
    names["np"] = np
    local = sotguard.StringifiedExpression("frame.f_locals['x']", [], {})
    guard = sotguard.make_guard([sotguard.StringifiedExpression(template, [local], names)])
    python = _function([f"return {template.format('x')}"], **names)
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
