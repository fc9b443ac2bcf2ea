"""Finds the attributes that code adds to and never reads, such as `self.builds += 1`."""

from collections.abc import Iterable
from types import CodeType

from .bytecode import Action, Root, Use, uses_in

_ADDING_METHODS = frozenset(("add", "append", "appendleft", "extend", "update"))


def tallies_in(codes: Iterable[CodeType]) -> frozenset[str]:
    """Their names, whatever object has them. Nested code counts, since it may be the entry."""
    added_to: set[str] = set()
    read: set[str] = set()
    pending, seen = list(codes), set()
    while pending:
        code = pending.pop()
        if id(code) in seen:
            continue
        seen.add(id(code))
        for use in uses_in(code):
            if use.path.root is Root.CODE:
                pending.append(use.path.name)
            names = [step.key for step in use.path.steps if step.is_attribute]
            if use.action is Action.CALL and _calls_adding_method(use):
                names.pop()
                added_to.update(names[-1:])
            elif use.action in (Action.UPDATE, Action.MUTATE):
                added_to.update(names[-1:])
            elif use.action is not Action.ASSIGN:
                read.update(names[-1:])
            read.update(names[:-1])
    return frozenset(added_to - read)


def _calls_adding_method(use: Use) -> bool:
    return any(step.is_attribute and step.key in _ADDING_METHODS for step in use.path.steps[-1:])
