"""The places that paths start from: namespaces, classes and cells."""

import functools
import sys
from collections.abc import Hashable
from types import FunctionType
from typing import Any

from .kinds import function_behind
from .places import Place
from .scopes import Start, closure_values


def _may_be_freed(cls: type, start: Start) -> bool:
    """Whether neither the arguments' guards nor a module keep this class of the package alive."""
    if cls not in start.package or id(cls) in start.guarded_classes:
        return False
    holder: object = sys.modules.get(cls.__module__)
    for name in cls.__qualname__.split("."):
        holder = getattr(holder, "__dict__", {}).get(name)
    return holder is not cls


def _short_lived(start: Start) -> set[int]:
    """The ids of the classes made on the fly that arguments lead to, and of their methods."""
    found: set[int] = set()
    pending: list[object] = [base for cls in start.classes for base in cls.__mro__]
    while pending:
        value = pending.pop()
        if isinstance(value, functools.cached_property):
            value = value.func
        function = function_behind(value)
        if function and id(function) not in found:
            found.add(id(function))
            pending += closure_values(function)
        elif isinstance(value, type) and id(value) not in found and _may_be_freed(value, start):
            found.add(id(value))
            pending += [type(value), *value.__mro__, *vars(value).values()]
    return found


class Roots:
    """One place for each object."""

    def __init__(self, builder: object, start: Start) -> None:
        # Weak roots are slower to read, so the others stay strong.
        self._weak = _short_lived(start)
        self._builders_globals = getattr(builder, "__globals__", None)
        self._places: dict[int, Place] = {}

    def named(self, label: str, value: object, home: Hashable = None) -> Place:
        if id(value) not in self._places:
            make = Place.weak_root if id(value) in self._weak else Place.root
            self._places[id(value)] = make(label, value, home)
        return self._places[id(value)]

    def of_class(self, cls: type) -> Place:
        return self.named(cls.__qualname__, cls, cls.__module__)

    def of_namespace(self, namespace: dict[str, Any]) -> Place:
        is_builders = namespace is self._builders_globals
        label = "globals()" if is_builders else f"vars({namespace.get('__name__')})"
        return self.named(label, namespace)

    def of_cell(self, function: FunctionType, name: str) -> Place:
        code = function.__code__
        index = code.co_freevars.index(name)
        if id(function) in self._weak:  # the cell may hold the class, and has no weak references
            place = self.named(code.co_qualname, function, code.co_filename)
            return place.attribute("__closure__").item(index)
        cell = (function.__closure__ or ())[index]
        return self.named(name, cell, (code.co_filename, code.co_qualname.partition(".")[0]))

    def clear(self) -> None:
        for place in self._places.values():
            place.drop_descendants()
