"""Places: live values outside the arguments, each with the expression that reads it again."""

from __future__ import annotations

import dataclasses
import functools
import gc
import types
from collections import ChainMap, UserDict, deque
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np

from .._core import (
    AttributeExprNode,
    CallExprNode,
    ConstantExprNode,
    ExprNodeBase,
    ExternVarExprNode,
    FieldsMatchGuard,
    GuardBase,
    GuardGroup,
    ItemExprNode,
    KeysMatchGuard,
    LacksAttributeGuard,
    LacksKeyGuard,
    LambdaGuard,
    LengthMatchGuard,
    TypeMatchGuard,
)
from .._derive import Field
from .._describe import NamedReference
from .bytecode import Step

_ATOMS = (NoneType, bool, int, float, complex, str, bytes, range)
# Not every Mapping: walking a lazy one, such as an open archive, would load all of it.
_MAPPINGS = (dict, MappingProxyType, UserDict, ChainMap)
_SEQUENCES = (list, tuple, deque)
_CONTEXT_VALUE = Step(True, "get()")
_NAMESPACE = Step(True, "vars()")
_UNSET = object()


def _take(owner: Any, step: Step) -> Any:
    if step.is_attribute:
        return getattr(owner, step.key)
    if isinstance(owner, dict) and step.key not in owner:  # a defaultdict would insert it
        raise KeyError(step.key)
    return owner[step.key]


def _still_raises(step: Step, error: type[Exception], owner: object) -> bool:
    try:
        _take(owner, step)
    except error:
        return True
    return False


def _guard_of_failure(owner: object, step: Step, error: Exception) -> GuardBase:
    if step.is_attribute and isinstance(error, AttributeError):
        return LacksAttributeGuard(step.key)
    if not step.is_attribute and isinstance(owner, Mapping) and isinstance(error, KeyError):
        return LacksKeyGuard(step.key)
    if isinstance(owner, _SEQUENCES) and isinstance(error, IndexError):
        return LengthMatchGuard(len(owner))
    return LambdaGuard(functools.partial(_still_raises, step, type(error)))


class Place:
    """A value and the path to it. Asking twice for the same step gives the same place."""

    def __init__(
        self, expr: ExprNodeBase, value: Any, parent: Place | None, label: Hashable
    ) -> None:
        self.expr = expr
        self.value = value
        self.parent = parent
        self._label = label
        self.depth: int = parent.depth + 1 if parent else 0
        # Its guards must not keep the value at its root alive.
        self.is_weak: bool = parent.is_weak if parent else isinstance(expr, CallExprNode)
        # Names this place from one build to the next.
        self.key: Hashable = (parent.key, label) if parent else label
        # Names the storage behind it, whatever path leads there.
        self.slot: Hashable = None
        # Where there is no value: the guard, on the parent, that says so.
        self.absence: GuardBase | None = None
        self._children: dict[Step, Place] = {}

    @classmethod
    def root(cls, label: str, value: object, home: Hashable = None) -> Place:
        """`home` tells apart roots that have the same label."""
        return cls(ExternVarExprNode(label, value), value, None, (label, home))

    @classmethod
    def weak_root(cls, label: str, value: object, home: Hashable = None) -> Place:
        reference = NamedReference(value)
        reference.name = label
        return cls(CallExprNode(reference, []), value, None, (label, home))

    def attribute(self, name: str) -> Place:
        return self.child(Step(True, name))

    def item(self, key: object) -> Place:
        return self.child(Step(False, key))

    def child(self, step: Step) -> Place:
        if step not in self._children:
            expr = (
                AttributeExprNode(self.expr, step.key)
                if step.is_attribute
                else ItemExprNode(self.expr, ConstantExprNode(step.key))
            )
            child = self._children[step] = Place(expr, None, self, step)
            child.slot = self.slot_of(step)
            try:
                child.value = _take(self.value, step)
            except Exception as error:
                child.absence = _guard_of_failure(self.value, step, error)
        return self._children[step]

    def context_value(self) -> Place:
        """What this `ContextVar` gives now."""
        if _CONTEXT_VALUE not in self._children:
            expr = CallExprNode(ContextVar.get, [self.expr, ConstantExprNode(_UNSET)])
            value = self.value.get(_UNSET)
            self._children[_CONTEXT_VALUE] = Place(expr, value, self, _CONTEXT_VALUE)
        return self._children[_CONTEXT_VALUE]

    def namespace(self) -> Place:
        """The dict of this class, which the engine reads in place, unlike the proxy around it."""
        if self.is_weak:  # the dict refers to the class
            return self.attribute("__dict__")
        if _NAMESPACE not in self._children:
            (attributes,) = gc.get_referents(vars(self.value))
            expr = ExternVarExprNode(f"vars({self.value.__qualname__})", attributes)
            self._children[_NAMESPACE] = Place(expr, attributes, self, _NAMESPACE)
        return self._children[_NAMESPACE]

    def drop_descendants(self) -> None:
        pending = [self]
        while pending:
            children = pending.pop()._children
            pending += children.values()
            children.clear()

    def slot_of(self, step: Step) -> Hashable:
        holder = vars(self.value) if isinstance(self.value, ModuleType) else self.value
        return id(holder), step.key

    def lineage(self) -> Iterator[Place]:
        """This place, then each one that leads to it."""
        place: Place | None = self
        while place:
            yield place
            place = place.parent

    def is_within(self, fields: Container[Field]) -> bool:
        return any(
            Field(type(place.parent.value).__name__, place._label.key) in fields
            for place in self.lineage()
            if place.parent and isinstance(place._label, Step)
        )

    @property
    def is_atom(self) -> bool:
        return type(self.value) in _ATOMS or isinstance(self.value, (np.generic, np.dtype))

    @property
    def is_lazy_import(self) -> bool:
        return type(self.value) is getattr(types, "LazyImportType", None)

    @property
    def is_tensor(self) -> bool:
        # NumPy's scalars have __dlpack__ in some versions, but they are values.
        return hasattr(type(self.value), "__dlpack__") and not isinstance(self.value, np.generic)

    @functools.cached_property
    def is_made_on_demand(self) -> bool:
        """Whether each read makes a new object, whose identity therefore means nothing."""
        try:
            return self.expr.eval({}) is not self.value
        except Exception:
            return True

    @property
    def has_parts(self) -> bool:
        """Whether the value is a container or a record, which is no more than its parts."""
        is_dataclass = dataclasses.is_dataclass(type(self.value))
        return is_dataclass or isinstance(self.value, (*_MAPPINGS, *_SEQUENCES, SimpleNamespace))

    def parts(self, *, atoms: bool) -> list[Place]:
        """The items or fields. Leaving out `atoms` keeps a large table of numbers cheap."""
        value = self.value
        stored: Iterable[tuple[Any, object]]
        if isinstance(value, _MAPPINGS):
            is_attribute, stored = False, value.items()
        elif isinstance(value, _SEQUENCES):
            is_attribute, stored = False, enumerate(value)
        elif isinstance(value, SimpleNamespace):
            is_attribute, stored = True, vars(value).items()
        elif self.has_parts:
            names = [field.name for field in dataclasses.fields(value)]
            is_attribute, stored = True, [(name, getattr(value, name, None)) for name in names]
        else:
            return []
        keys = [key for key, part in stored if atoms or type(part) not in _ATOMS]
        return [self.child(Step(is_attribute, key)) for key in keys]

    def structure_guard(self) -> GuardBase:
        """Fixes the type, and which parts there are."""
        value = self.value
        guards: list[GuardBase] = [TypeMatchGuard(type(value))]
        if isinstance(value, _MAPPINGS):
            guards.append(KeysMatchGuard(value))
        elif isinstance(value, _SEQUENCES):
            guards.append(LengthMatchGuard(len(value)))
        elif isinstance(value, SimpleNamespace):
            guards.append(FieldsMatchGuard(vars(value)))
        return GuardGroup(guards)
