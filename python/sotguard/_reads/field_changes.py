"""Tells a build's harmless changes to the fields of its inputs from all other changes."""

import functools
from collections.abc import Iterable, Set
from typing import Any

from .. import _core
from .._core import ExprNodeBase, GuardBase, GuardNodeBase
from .._derive import Field, class_attribute
from .._describe import flattened
from .bytecode import Step


def changed_fields(
    chain: Iterable[GuardNodeBase], arguments: dict[str, Any], names: Set[Step]
) -> set[Field] | None:
    """The fields with these `names` that a build has changed since `chain` was derived.

    None if the chain misses for any reason but those and a newly filled `cached_property`.
    """
    fields = set()
    for node in chain:
        if not node.check(arguments):
            behind = _fields_behind(node, arguments, names)
            if not (behind or _only_gained_cached_properties(node, arguments)):
                return None
            fields |= behind
    return fields


def _value_at(expr: ExprNodeBase, arguments: dict[str, Any]) -> object:
    try:
        return expr.eval(arguments)
    except Exception:
        return None


def _fields_behind(node: GuardNodeBase, arguments: dict[str, Any], names: Set[Step]) -> set[Field]:
    if isinstance(node.guard, _core.ClassMatchGuard):
        replaced = _replaced_attributes(node.guard)
        return replaced if all(Step(True, each.name) in names for each in replaced) else set()
    return {field for expr in node.exprs if (field := _last_field(expr, arguments, names))}


def _last_field(expr: ExprNodeBase, arguments: dict[str, Any], names: Set[Step]) -> Field | None:
    """The last step of a path that has one of these names."""
    while expr.operands:
        owner = expr.operands[0]
        is_item = isinstance(expr, _core.ItemExprNode)
        name = expr.operands[1].value if is_item else expr.name
        if isinstance(name, str) and Step(not is_item, name) in names:
            return Field(type(_value_at(owner, arguments)).__name__, name)
        expr = owner
    # Data in a class is named `Class.name`.
    owner_name, dot, name = str(expr.name).rpartition(".")
    return Field(owner_name, name) if dot and Step(True, name) in names else None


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
