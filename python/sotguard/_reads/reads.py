"""The guards on what a builder reads besides its arguments, in a form that entries can share."""

from collections.abc import Hashable, Iterable
from contextlib import closing
from typing import NamedTuple

from .._core import GuardNodeBase, GuardTree
from .._derive import ChainBuilder, Field
from .reach import CodeThatRan, Reach
from .requirements import Requirement
from .scopes import Start
from .tracer import Tracer
from .writes import Writes
from .written_names import written_names

Chain = list[GuardNodeBase]


class OwnState(NamedTuple):
    """What builds have been seen to change outside their arguments, which is left unguarded."""

    places: frozenset[Hashable] = frozenset()
    # Reached in ways that a trace does not follow, as by a loop or a computed key.
    fields: frozenset[Field] = frozenset()

    def plus(self, places: Iterable[Hashable], fields: Iterable[Field] = ()) -> "OwnState":
        return OwnState(self.places.union(places), self.fields.union(fields))


class Watched(NamedTuple):
    """The guards on a place that the followed code may write to."""

    key: Hashable
    nodes: Chain
    # A build that changes it fills in a blank, whose new value can be guarded like any other.
    is_blank: bool
    accumulates: bool
    lineage: list[Hashable]

    @classmethod
    def of(cls, requirement: Requirement, nodes: Chain, writes: Writes) -> "Watched":
        place = requirement.place
        if requirement.is_structure:
            is_blank = not writes.may_change(place)
        else:
            is_blank = place.value is None or place.is_lazy_import
        lineage = [holder.key for holder in place.lineage()]
        return cls(place.key, nodes, is_blank, writes.accumulate_in(place), lineage)


def _runs_python(requirement: Requirement) -> bool:
    is_content = requirement.node is None
    return is_content and any(each.is_made_on_demand for each in requirement.place.lineage())


class Reads:
    """The outcome of one trace. It holds guards, and none of the values that were traced."""

    def __init__(self, tracer: Tracer, start: Start, ignored: OwnState) -> None:
        self._start = start.key
        self.ignored = ignored
        self.written = written_names(tracer.reach.followed.values())
        self.reach = tracer.reach
        self.watched: list[Watched] = []
        whole, changeable = ChainBuilder(ignored.fields), []
        # What several paths share is guarded through the first, so those that run Python go last.
        for requirement in sorted(tracer.requirements, key=_runs_python):
            if ignored.fields and requirement.place.is_within(ignored.fields):
                continue
            if requirement.is_structure or tracer.writes.may_change(requirement.place):
                changeable.append(requirement)
            else:
                requirement.add_to(whole)
        # For everything that the builder has no way to change.
        self.fixed = whole.so_far()
        for requirement in changeable:
            alone = ChainBuilder(ignored.fields)
            requirement.add_to(alone)
            self.watched.append(Watched.of(requirement, alone.finish(), tracer.writes))
            requirement.add_to(whole)
        self.objects = whole.mutable_objects()
        self.chain = whole.finish()
        self._tree = GuardTree([self.chain])

    def hold(self) -> bool:
        """Whether these guards hit, and cover all the code that has run."""
        return self._tree.lookup({}) is not None and self.reach.is_current()

    def serves(self, start: Start, ignored: OwnState) -> bool:
        """Whether these guards are as good as those of a new trace."""
        return self._start == start.key and self.ignored == ignored and self.hold()


def trace_reads(builder: object, start: Start, ignored: OwnState, ran: CodeThatRan) -> Reads:
    while True:
        with closing(Tracer(builder, start, ignored.places, Reach(ran))) as tracer:
            tracer.trace(start)
            # The returned callable cannot be watched, so its counters and logs count as seen.
            data = (each.place for each in tracer.requirements if each.node is None)
            unseen = {place.key for place in data if tracer.writes.accumulate_later_in(place)}
            if not unseen:
                return Reads(tracer, start, ignored)
        ignored = ignored.plus(unseen)
