"""Tells a build's harmless changes to the fields of its inputs from all other changes."""

import functools
from collections.abc import Iterable, Set
from typing import Any

from .. import _core
from .._core import ExprNodeBase, GuardBase, GuardNodeBase
from .._derive import Field, class_attribute
from .._describe import flattened


def tallied_fields(
    chain: Iterable[GuardNodeBase], arguments: dict[str, Any], tallies: Set[str]
) -> set[Field] | None:
    """The counters and logs that a build has added to since `chain` was derived.

    None if the chain misses for any reason but those and a newly filled `cached_property`.
    """
    fields = set()
    for node in chain:
        if not node.check(arguments):
            behind = _tallies_behind(node, arguments, tallies)
            if not (behind or _only_gained_cached_properties(node, arguments)):
                return None
            fields |= behind
    return fields


def _value_at(expr: ExprNodeBase, arguments: dict[str, Any]) -> object:
    try:
        return expr.eval(arguments)
    except Exception:
        return None


def _tallies_behind(
    node: GuardNodeBase, arguments: dict[str, Any], tallies: Set[str]
) -> set[Field]:
    if isinstance(node.guard, _core.ClassMatchGuard):
        replaced = _replaced_attributes(node.guard)
        return replaced if all(each.name in tallies for each in replaced) else set()
    found = set()
    pending = list(node.exprs)
    while pending:
        expr = pending.pop()
        pending += expr.operands[:1]
        if isinstance(expr, _core.ExternVarExprNode):  # data in a class is named `Class.name`
            owner, _, name = str(expr.name).rpartition(".")
            if name in tallies:
                found.add(Field(owner, name))
        elif expr.operands and expr.name and expr.name in tallies:
            found.add(Field(type(_value_at(expr.operands[0], arguments)).__name__, expr.name))
    return found


def _replaced_attributes(guard: _core.ClassMatchGuard) -> set[Field]:
    missing = object()
    namespaces = zip(
        guard._snapshot(), _core.ClassMatchGuard(guard.expected)._snapshot(), strict=False
    )
    return {
        Field(owner.__name__, name)
        for (owner, before), (_, now) in namespaces
        for name in before | now
        if before.get(name, missing) is not now.get(name, missing)
    }


def _only_gained_cached_properties(node: GuardNodeBase, arguments: dict[str, Any]) -> bool:
    if not isinstance(node, _core.GuardNode):
        return False
    value = _value_at(node.exprs[0], arguments)

    def hits_but_for_them(guard: GuardBase) -> bool:
        if not isinstance(guard, _core.FieldsMatchGuard):
            return guard.check(value)
        names, known = list(getattr(value, "__dict__", ())), list(guard.expected)
        return names[: len(known)] == known and all(
            isinstance(class_attribute(type(value), name), functools.cached_property)
            for name in names[len(known) :]
        )

    return all(map(hits_but_for_them, flattened(node.guard)))
