"""What must still be true of each place that a builder reads."""

from collections.abc import Container, Hashable, Iterator
from typing import NamedTuple

from .._core import (
    FieldsMatchGuard,
    GuardBase,
    GuardGroup,
    GuardNode,
    HasKeyGuard,
    IdMatchGuard,
    LacksKeyGuard,
    LengthMatchGuard,
    TensorMatchGuard,
    TypeMatchGuard,
)
from .._derive import ChainBuilder, is_plain_data
from .places import Place
from .writes import Writes


class Requirement(NamedTuple):
    place: Place
    # None stands for the guards that the value would get as an argument.
    node: GuardNode | None
    # It fixes the keys of a container that the builder may add a known key to.
    is_structure: bool = False

    def add_to(self, chain: ChainBuilder) -> None:
        if self.node is None:
            chain.add(self.place.expr, self.place.value)
        else:
            chain.add_node(self.node)


def _structure_of(place: Place) -> Requirement:
    return Requirement(place, GuardNode(place.structure_guard(), [place.expr]), is_structure=True)


class Requirements:
    """Collects each requirement once, in order, leaving out the places in `ignored`."""

    def __init__(self, writes: Writes, ignored: Container[Hashable]) -> None:
        self._writes = writes
        self._ignored = ignored
        self._found: dict[tuple[Place, type | None], Requirement] = {}

    def _add(self, place: Place, guard: GuardBase, subject: Place | None = None) -> None:
        node = GuardNode(guard, [(subject or place).expr])
        self._found.setdefault((place, type(guard)), Requirement(place, node))

    def content(self, place: Place) -> None:
        self._found.setdefault((place, None), Requirement(place, None))

    def exact_type(self, place: Place) -> None:
        self._add(place, TypeMatchGuard(type(place.value)))

    def identity(self, place: Place) -> None:
        # A property or a tuple cannot be held weakly, so its parts stand for it.
        if place.is_weak and type(place.value) is tuple:
            self._add(place, LengthMatchGuard(len(place.value)))
            for index in range(len(place.value)):
                self.identity(place.item(index))
        elif place.is_weak and type(place.value) is property:
            self.exact_type(place)
            for name in "fget", "fset", "fdel":
                self.identity(place.attribute(name))
        else:
            self._add(place, IdMatchGuard(place.value))

    def metadata(self, tensor: Place) -> None:
        self._add(tensor, TensorMatchGuard(tensor.value))

    def structure(self, place: Place) -> None:
        self._found.setdefault((place, GuardGroup), _structure_of(place))

    def fields(self, place: Place) -> None:
        node = GuardNode(FieldsMatchGuard(vars(place.value)), [place.expr])
        self._found.setdefault((place, FieldsMatchGuard), Requirement(place, node, True))

    def absence(self, place: Place) -> None:
        assert place.absence is not None
        self._add(place, place.absence, place.parent)

    def membership(self, mapping: Place, key: object) -> None:
        guard = HasKeyGuard(key) if key in mapping.value else LacksKeyGuard(key)
        self._add(mapping.item(key), guard, mapping)

    def __iter__(self) -> Iterator[Requirement]:
        """To be called once all writes are known.

        Data that is written to in known parts is taken apart, so that the rest stays guarded.
        """
        pending = list(reversed(self._found.values()))
        taken_apart: set[int] = set()
        while pending:
            requirement = pending.pop()
            place = requirement.place
            if place.key in self._ignored:
                continue
            if requirement.node or not (
                place.has_parts and self._writes.spare_some_parts_of(place)
            ):
                yield requirement
                continue
            yield _structure_of(place)
            if id(place.value) not in taken_apart:
                taken_apart.add(id(place.value))
                parts = reversed(place.parts(atoms=True))
                pending += (Requirement(part, None) for part in parts if is_plain_data(part.value))
