"""What the followed code may write to, recorded by storage so that aliases are recognised."""

import bisect
import heapq
import random
from collections.abc import Hashable, MutableMapping, MutableSequence, MutableSet

from .bytecode import COMPUTED_ITEM, Step
from .places import Place

MUTABLE_CONTAINERS = (MutableSequence, MutableMapping, MutableSet)
WRITING_METHODS = frozenset(
    (
        *("append", "appendleft", "extend", "extendleft", "insert", "reverse", "rotate", "sort"),
        *("add", "difference_update", "intersection_update", "symmetric_difference_update"),
        *("clear", "discard", "move_to_end", "remove", "subtract", "update"),
    )
)
# These also hand back something that was in the container.
READING_AND_WRITING_METHODS = frozenset(("pop", "popitem", "popleft", "setdefault"))
MUTATING_METHODS = WRITING_METHODS | READING_AND_WRITING_METHODS
_FIRST_ARGUMENT_WRITERS = (
    *(setattr, delattr, random.shuffle, bisect.insort_left, bisect.insort_right),
    *(heapq.heapify, heapq.heappop, heapq.heappush, heapq.heappushpop, heapq.heapreplace),
)


def writes_to_first_argument(function: object) -> bool:
    return any(function is writer for writer in _FIRST_ARGUMENT_WRITERS)


class Writes:
    """A write *accumulates* if it builds on the old value, as a counter or a log does.

    It is *deferred* if it is in code that may first run after the builder has returned.
    """

    def __init__(self) -> None:
        # Slots that are assigned, and ids of objects that are changed in no fixed part.
        self._targets: set[Hashable] = set()
        self._accumulated: set[Hashable] = set()
        self._accumulated_later: set[Hashable] = set()
        self._holders: set[int] = set()

    def record(
        self, place: Place, step: Step = COMPUTED_ITEM, *, accumulates: bool, deferred: bool = False
    ) -> None:
        """Note a write to one part of `place`, or by default to any."""
        if place.is_atom:
            return
        target = id(place.value) if step is COMPUTED_ITEM else place.slot_of(step)
        self._targets.add(target)
        self._holders.update(id(holder.value) for holder in place.lineage())
        if accumulates and (
            step is not COMPUTED_ITEM or isinstance(place.value, MUTABLE_CONTAINERS)
        ):
            self._accumulated.add(target)
            if deferred:
                self._accumulated_later.add(target)

    def may_change(self, place: Place) -> bool:
        return any(_is_among(holder, self._targets) for holder in place.lineage())

    def accumulate_in(self, place: Place) -> bool:
        return _is_among(place, self._accumulated)

    def accumulate_later_in(self, place: Place) -> bool:
        return _is_among(place, self._accumulated_later)

    def spare_some_parts_of(self, place: Place) -> bool:
        """Whether something in `place` is written to, but only in parts that are known."""
        return id(place.value) in self._holders and id(place.value) not in self._targets


def _is_among(place: Place, targets: set[Hashable]) -> bool:
    return place.slot in targets or id(place.value) in targets
