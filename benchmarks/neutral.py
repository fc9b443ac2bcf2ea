"""Guards in a form that belongs to no engine, derived from example values."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

LAYER_CONTAINERS = ("_parameters", "_sub_layers", "_modules")


@dataclass(frozen=True, eq=False, slots=True)
class Path:
    """A way from the frame to `example`. Tests of one place share one `Path` object."""

    step: Literal["local", "global", "attribute", "item"]
    key: Any
    example: Any
    parent: "Path | None" = None

    def attribute(self, name: str) -> "Path":
        return Path("attribute", name, getattr(self.example, name), self)

    def item(self, key: object) -> "Path":
        return Path("item", key, self.example[key], self)


@dataclass(frozen=True, slots=True)
class Match:
    """What is at `path` agrees with the example. Arrays and tensors: in type, dtype and shape."""

    kind: Literal["type", "length", "value", "array", "tensor"]
    path: Path


@dataclass(frozen=True, slots=True)
class Operation:
    """Integer arithmetic. In a chain, its result must be true."""

    left: "Operand"
    operator: str
    right: "Operand"


Operand = Operation | Path | int
Chain = list[Match | Operation]


@dataclass(frozen=True)
class Scenario:
    """Entries, and the locals to look up in them, each with its expected entry."""

    examples: list[dict[str, Any]]
    chains: list[Chain]
    globals: dict[str, Any]
    timed: list[tuple[dict[str, Any], int | None]]
    near_misses: list[tuple[dict[str, Any], int | None]]


def describe(values: Mapping[str, Any], step: Literal["local", "global"] = "local") -> Chain:
    """A test for every part of `values`, parents first."""
    return [test for name, value in values.items() for test in _tests(Path(step, name, value))]


def _tests(path: Path) -> Iterator[Match]:
    example = path.example
    if example is None or isinstance(example, int | float | str):
        yield Match("value", path)
    elif isinstance(example, np.ndarray):
        yield Match("array", path)
    elif hasattr(type(example), "__dlpack__"):
        yield Match("tensor", path)
    else:
        yield Match("type", path)
        if isinstance(example, list | tuple | dict):
            yield Match("length", path)
        for part in _parts(path):
            yield from _tests(part)


def _parts(path: Path) -> Iterator[Path]:
    example = path.example
    if isinstance(example, dict):
        return map(path.item, example)
    if isinstance(example, list | tuple):
        return map(path.item, range(len(example)))
    if dataclasses.is_dataclass(example):
        # Not vars(), which would materialise the instance's __dict__.
        return (path.attribute(field.name) for field in dataclasses.fields(example))
    containers = [name for name in LAYER_CONTAINERS if name in vars(example)]
    settings = [name for name, value in vars(example).items() if isinstance(value, int | float)]
    return map(path.attribute, containers + settings)


def spoil(values: dict[str, Any], test: Match) -> dict[str, Any]:
    """Changes `values` in place so that `test` fails, and no test before it does."""
    steps = []
    path: Path | None = test.path
    while path is not None:
        steps.append(path)
        path = path.parent
    _replace(values, steps[::-1], _unlike(test))
    return values


def _unlike(test: Match) -> object:
    example = test.path.example
    if test.kind in ("array", "tensor"):
        return example[:1]
    if test.kind == "length":
        return type(example)() if example else [None]
    if test.kind == "type" or example is None:
        return object()
    if isinstance(example, bool):
        return not example
    return example + ("?" if isinstance(example, str) else 1_000_003)


def _replace(holder: Any, steps: list[Path], leaf: object) -> object:
    if not steps:
        return leaf
    key, rest = steps[0].key, steps[1:]
    if steps[0].step == "attribute":
        setattr(holder, key, _replace(getattr(holder, key), rest, leaf))
    elif isinstance(holder, tuple):
        return (*holder[:key], _replace(holder[key], rest, leaf), *holder[key + 1 :])
    else:
        holder[key] = _replace(holder[key], rest, leaf)
    return holder
