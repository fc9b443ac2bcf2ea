"""The places that paths start from: namespaces, classes and cells."""

from collections.abc import Hashable
from types import FunctionType
from typing import Any

from .places import Place


class Roots:
    """One place for each object."""

    def __init__(self, builder: object) -> None:
        self._builders_globals = getattr(builder, "__globals__", None)
        self._places: dict[int, Place] = {}

    def named(self, label: str, value: object, home: Hashable = None) -> Place:
        if id(value) not in self._places:
            self._places[id(value)] = Place.root(label, value, home)
        return self._places[id(value)]

    def of_class(self, cls: type) -> Place:
        return self.named(cls.__qualname__, cls, cls.__module__)

    def of_namespace(self, namespace: dict[str, Any]) -> Place:
        is_builders = namespace is self._builders_globals
        label = "globals()" if is_builders else f"vars({namespace.get('__name__')})"
        return self.named(label, namespace)

    def of_cell(self, function: FunctionType, name: str) -> Place:
        code = function.__code__
        cell = (function.__closure__ or ())[code.co_freevars.index(name)]
        return self.named(name, cell, (code.co_filename, code.co_qualname.partition(".")[0]))

    def clear(self) -> None:
        for place in self._places.values():
            place.drop_descendants()
