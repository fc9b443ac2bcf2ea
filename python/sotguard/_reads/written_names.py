"""Finds the attributes and string keys that code writes to, whatever object has them."""

from collections.abc import Iterable, Iterator
from types import CodeType
from typing import NamedTuple

from .bytecode import WRITES, Action, Root, Step, Use, uses_in
from .writes import MUTATING_METHODS

_ADDING_METHODS = frozenset(("add", "append", "appendleft", "extend", "update"))
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")


class WrittenNames(NamedTuple):
    all: frozenset[Step]
    # The attributes that are added to and never read, as in `self.builds += 1`.
    tallies: frozenset[Step]


def written_name(use: Use) -> Step | None:
    """The attribute or string key that this use assigns, or whose value it mutates."""
    steps = use.path.steps
    if method_called(use) in MUTATING_METHODS:
        steps = steps[:-1]
    elif use.action not in WRITES:
        return None
    return steps[-1] if steps and isinstance(steps[-1].key, str) else None


def written_names(codes: Iterable[CodeType]) -> WrittenNames:
    written: set[Step] = set()
    added_to: set[str] = set()
    read: set[str] = set()
    for code in _with_nested_code(codes):  # which may be the entry, and read a tally
        for use in uses_in(code):
            if code.co_name not in _CONSTRUCTORS and (name := written_name(use)):
                written.add(name)
            attributes = _attributes(use)
            if method_called(use) in _ADDING_METHODS or use.action in (
                Action.UPDATE,
                Action.MUTATE,
            ):
                added_to.update(attributes[-1:])
            read.update(attributes_read(use))
    return WrittenNames(frozenset(written), frozenset(Step(True, name) for name in added_to - read))


def attributes_read(use: Use) -> list[str]:
    """The attributes on the path of a use, but for one that it only assigns or adds to."""
    only_writes = use.action in WRITES or method_called(use) in _ADDING_METHODS
    return _attributes(use)[: -1 if only_writes else None]


def _attributes(use: Use) -> list[str]:
    steps = use.path.steps[: -1 if method_called(use) in _ADDING_METHODS else None]
    return [step.key for step in steps if step.is_attribute]


def method_called(use: Use) -> str | None:
    last = use.path.steps[-1:] if use.action is Action.CALL else ()
    return next((step.key for step in last if step.is_attribute), None)


def _with_nested_code(codes: Iterable[CodeType]) -> Iterator[CodeType]:
    pending, seen = list(codes), set()
    while pending:
        code = pending.pop()
        if id(code) not in seen:
            seen.add(id(code))
            yield code
            pending += (use.path.name for use in uses_in(code) if use.path.root is Root.CODE)
