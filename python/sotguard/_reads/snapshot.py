"""The chain of one entry: its arguments, and what the builder reads besides them.

Guards are derived before the build, so that they describe what the builder saw. A place is left
unguarded only if the followed code can write to it *and* a build is seen to change it. Code that
sets an option and restores it, or writes only on some rare path, costs no safety.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .._core import AttributeExprNode, ClassMatchGuard, GuardNodeBase, IdMatchGuard
from .._derive import ChainBuilder, Dynamic, guards_for
from .._miss import holds
from .requirements import Requirement
from .tracer import Tracer
from .writes import Writes

Chain = list[GuardNodeBase]


@dataclass(frozen=True)
class Snapshot:
    # For the arguments, and for everything that the builder has no way to change.
    fixed: Chain
    watched: list[tuple[Requirement, Chain]]
    writes: Writes

    def chain(self) -> Chain:
        return [*(node for _, nodes in self.watched for node in nodes), *self.fixed]


def _code_behind(chain: Sequence[GuardNodeBase], arguments: dict[str, Any]) -> Iterator[object]:
    """The classes and callables that deriving `chain` came across."""
    for node in chain:
        guard = node.guard
        if isinstance(guard, ClassMatchGuard | IdMatchGuard):
            (expr,) = node.exprs
            is_code = isinstance(expr, AttributeExprNode) and expr.name == "__code__"
            yield expr.operands[0].eval(arguments) if is_code else guard.expected


class EntryGuards:
    """Derives the chains of one builder, and remembers which places it writes to itself."""

    def __init__(
        self,
        builder: Callable[..., object],
        binds_to_builder: bool,
        static: Sequence[str],
        dynamic: Dynamic,
    ) -> None:
        self._builder = builder
        self._binds_to_builder = binds_to_builder
        self._static = static
        self._dynamic = dynamic
        self._own_state: set[Hashable] = set()

    def for_arguments(self, arguments: dict[str, Any]) -> Chain:
        return guards_for(arguments, static=self._static, dynamic=self._dynamic)

    def before_build(self, arguments: dict[str, Any]) -> Snapshot:
        reachable = list(_code_behind(self.for_arguments(arguments), arguments))
        tracer = Tracer(self._builder, self._own_state.copy())
        tracer.trace(arguments if self._binds_to_builder else None, reachable)
        writes, requirements = tracer.writes, list(tracer.requirements)
        # What the returned callable does cannot be watched, so its counters and logs count as seen.
        data = (each.place for each in requirements if each.node is None)
        if unseen := {place.key for place in data if writes.accumulate_later_in(place)}:
            self._own_state |= unseen
            return self.before_build(arguments)
        # One builder for both, so that it guards whether an argument is one of the globals.
        fixed, watched = ChainBuilder(), []
        for requirement in requirements:
            if requirement.is_structure or writes.may_change(requirement.place):
                alone = ChainBuilder()
                requirement.add_to(alone)
                watched.append((requirement, alone.finish()))
            else:
                requirement.add_to(fixed)
        fixed.add_arguments(arguments, self._static, self._dynamic)
        return Snapshot(fixed.finish(), watched, writes)

    def after_build(self, before: Snapshot, arguments: dict[str, Any]) -> Chain:
        """The entry's chain. It misses `arguments` if something else changed during the build."""
        changed = [each for each, nodes in before.watched if not holds(nodes, arguments)]
        if not changed:
            return before.chain()
        initialised = {
            each.place.key for each in changed if _is_initialisation(each, before.writes)
        }
        self._own_state |= {each.place.key for each in changed} - initialised
        after = self.before_build(arguments)
        if not holds(before.fixed, arguments):
            return before.fixed
        # A memo table that this build created will go on changing.
        growing = {
            each.place.key
            for each, _ in after.watched
            if after.writes.accumulate_in(each.place)
            and any(holder.key in initialised for holder in each.place.lineage())
        }
        self._own_state |= growing
        return (self.before_build(arguments) if growing else after).chain()


def _is_initialisation(changed: Requirement, writes: Writes) -> bool:
    """Whether the build filled in a blank, whose new value can be guarded like any other."""
    if changed.is_structure:
        return not writes.may_change(changed.place)
    return changed.place.value is None
