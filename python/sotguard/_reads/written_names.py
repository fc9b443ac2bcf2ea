"""Finds the attributes and string keys that code writes to, whatever object has them."""

from collections.abc import Iterable, Iterator
from types import CodeType
from typing import NamedTuple

from .bytecode import Action, Root, Step, Use, uses_in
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
    elif use.action not in (Action.ASSIGN, Action.UPDATE, Action.MUTATE):
        return None
    return steps[-1] if steps and isinstance(steps[-1].key, str) else None


def written_names(codes: Iterable[CodeType]) -> WrittenNames:
    written: set[Step] = set()
    added_to: set[Step] = set()
    read: set[Step] = set()
    for code in _with_nested_code(codes):  # which may be the entry, and read a tally
        for use in uses_in(code):
            if code.co_name not in _CONSTRUCTORS and (name := written_name(use)):
                written.add(name)
            attributes = [step for step in use.path.steps if step.is_attribute]
            if method_called(use) in _ADDING_METHODS:
                attributes.pop()
                added_to.update(attributes[-1:])
            elif use.action in (Action.UPDATE, Action.MUTATE):
                added_to.update(attributes[-1:])
            elif use.action is not Action.ASSIGN:
                read.update(attributes[-1:])
            read.update(attributes[:-1])
    return WrittenNames(frozenset(written), frozenset(added_to - read))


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
