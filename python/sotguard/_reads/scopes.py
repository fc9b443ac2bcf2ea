"""Which code is followed, and the variables of each piece of it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType
from weakref import ref

from .._core import ConstantExprNode, FieldExprNode
from .._derive import class_attribute
from .bytecode import Path, Root, Use
from .places import Place

_MAX_WRAPPERS = 32


def _stored_attribute(value: object, name: str) -> object:
    """As `inspect.getattr_static`, whose cache keeps classes alive in some releases of 3.12."""
    try:
        return FieldExprNode(ConstantExprNode(value), name).eval({})
    except AttributeError:
        return class_attribute(value if isinstance(value, type) else type(value), name)


def unwrapped(value: object) -> object:
    """As `inspect.unwrap`, without waking an object that makes up attributes."""
    for _ in range(_MAX_WRAPPERS):
        if isinstance(value, FunctionType):
            wrapped = vars(value).get("__wrapped__")
        else:
            wrapped = _stored_attribute(value, "__wrapped__")
        if not callable(wrapped):
            break
        value = wrapped
    return value


def closure_values(function: FunctionType) -> list[object]:
    """What is in its cells, with None for an empty one."""
    cells = [Place.root("cell", cell) for cell in function.__closure__ or ()]
    return [cell.attribute("cell_contents").value for cell in cells]


@dataclass(frozen=True)
class AnyItem:
    """What a computed key takes from a container."""

    container: Place


@dataclass(eq=False)
class Variable:
    """Everything that a variable may hold and every use of it, whatever the order."""

    values: dict[Hashable, Place | AnyItem | Scope] = field(default_factory=dict)
    uses: list[tuple[Scope, Use]] = field(default_factory=list)


@dataclass(frozen=True)
class Scope:
    """The code of `function`, or code nested in it."""

    function: FunctionType
    code: CodeType
    parent: Scope | None = None
    # It may first run after the builder has returned, where its writes cannot be observed.
    deferred: bool = False
    # What it returns goes straight into the cache, and so does not run during the build.
    returns_entry: bool = False
    # The function was passed in, so what it captures is guarded along with the arguments.
    is_argument: bool = False

    def __hash__(self) -> int:
        # A code object's own hash goes through all of its constants.
        return hash((id(self.function), id(self.code), self.deferred))

    def owner_of(self, path: Path) -> Scope | None:
        """The scope whose variable `path` starts at, unless it starts outside the function."""
        if path.root not in (Root.CELL, Root.LOCAL):
            return None
        scope: Scope | None = self
        while scope and path.root is Root.CELL and path.name in scope.code.co_freevars:
            scope = scope.parent
        return scope


def key_of(value: Place | AnyItem | Scope) -> Hashable:
    """The same for two values of a variable that stand for one object."""
    if isinstance(value, AnyItem):
        return AnyItem, id(value.container.value)
    return id(value.value if isinstance(value, Place) else value.code)


def _top_level(module: object) -> str:
    return str(module or "").partition(".")[0]


def _package_names(function: FunctionType) -> set[str]:
    namespace = function.__globals__
    name = namespace.get("__name__")
    return {_top_level(name), _top_level(namespace.get("__package__") or name)}


class Package:
    """The top-level package of a builder, whose functions and classes are followed."""

    def __init__(self, builder: object) -> None:
        self._names: set[str] = set()
        pending, seen = [builder], set()
        while pending:
            inner = pending.pop()
            if id(inner) not in seen:
                seen.add(id(inner))
                pending += self._include(inner)

    def _include(self, builder: object) -> list[object]:
        """Take in the package of `builder`, or else return what it stands for."""
        if isinstance(builder, MethodType):
            return [builder.__func__]
        if isinstance(builder, functools.partial):
            return [builder.func]
        if not isinstance(builder, type) and hasattr(builder, "__wrapped__"):
            return [builder.__wrapped__]
        if not isinstance(builder, FunctionType):
            self._names.add(_top_level(getattr(builder, "__module__", None)))
            return []
        self._names |= _package_names(builder)
        if not builder.__code__.co_flags & inspect.CO_VARARGS:
            return []
        # A wrapper made without functools.wraps has the real builder in its closure.
        return [value for value in closure_values(builder) if isinstance(value, FunctionType)]

    def __contains__(self, value: object) -> bool:
        if isinstance(value, FunctionType):
            return not self._names.isdisjoint(_package_names(value))
        return isinstance(value, type) and _top_level(value.__module__) in self._names


@dataclass(frozen=True)
class Start:
    """The code of the builder's package that one call's arguments lead to."""

    package: Package
    # The class of each parameter that has one. None if they are not the builder's own parameters.
    parameters: dict[str, type] | None
    classes: list[type]
    functions: list[FunctionType]
    # The ids of the classes whose attributes are guarded along with the arguments.
    guarded_classes: frozenset[int]

    @classmethod
    def of(
        cls,
        package: Package,
        arguments: Mapping[str, object] | None,
        reachable: Iterable[object],
        guarded_classes: Iterable[type],
    ) -> Start:
        classes: dict[int, type] = {}
        functions: dict[tuple[int, int], FunctionType] = {}
        for value in reachable:
            if isinstance(value, type):
                if any(base in package for base in value.__mro__):
                    classes[id(value)] = value
            elif callable(value):
                for each in value, unwrapped(value):
                    if isinstance(each, FunctionType) and each in package:
                        functions[id(each.__code__), id(each.__globals__)] = each
        parameters = None
        if arguments is not None:
            parameters = {name: type(v) for name, v in arguments.items() if type(v) in package}
        guarded = frozenset(id(base) for each in guarded_classes for base in each.__mro__)
        return cls(package, parameters, list(classes.values()), list(functions.values()), guarded)

    @property
    def key(self) -> object:
        """Equal for starts that lead to the same trace. It holds nothing that functions capture."""
        return (
            {name: ref(cls) for name, cls in (self.parameters or {}).items()},
            [(ref(base), list(vars(base))) for cls in self.classes for base in cls.__mro__],
            self.guarded_classes,
            [(ref(each.__code__), id(each.__globals__)) for each in self.functions],
        )
