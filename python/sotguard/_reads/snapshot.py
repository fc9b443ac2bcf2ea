"""The chain of one entry: its arguments, and what the builder reads besides them.

Guards are derived before the build, so that they describe what the builder saw. A place is left
unguarded only if the followed code can write to it *and* a build is seen to change it. Code that
sets an option and restores it, or writes only on some rare path, costs no safety.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from .._core import AttributeExprNode, ClassMatchGuard, GuardNodeBase, IdMatchGuard
from .._derive import ChainBuilder, Dynamic, Field, guards_for
from .._miss import holds
from .bytecode import Step
from .field_changes import changed_fields
from .reach import CodeThatRan
from .reads import Chain, OwnState, Reads, trace_reads
from .scopes import Package, Start

# Entries share the guards that they begin with. So few cost less at the end of each entry's own
# replay than in a shared one.
FEW_READS = 8


class Snapshot(NamedTuple):
    reads: Reads
    of_arguments: Chain

    def chain(self) -> Chain:
        if len(self.reads.chain) <= FEW_READS:
            return [*self.of_arguments, *self.reads.chain]
        return [*self.reads.chain, *self.of_arguments]


class Entry(NamedTuple):
    # It misses the arguments if something changed during the build that must not.
    chain: Chain
    # The same inputs before the build filled in their cached properties, if it did.
    unfilled: Chain | None = None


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
        self._own = OwnState()
        # The counters and logs of arguments that builds have been seen to add to.
        self._tallies: frozenset[Field] = frozenset()
        self._latest: Reads | None = None
        self._ran = CodeThatRan()

    def forget_reads(self) -> None:
        self._latest = None

    def for_arguments(self, arguments: dict[str, Any]) -> Chain:
        return guards_for(arguments, static=self._static, dynamic=self._dynamic)

    def before_build(self, arguments: dict[str, Any]) -> Snapshot:
        tallies = self._tallies
        chain = ChainBuilder(tallies)
        chain.add_arguments(arguments, self._static, self._dynamic)
        nodes = chain.so_far()
        start = Start.of(
            Package(self._builder),
            arguments if self._binds_to_builder else None,
            _code_behind(nodes, arguments),
            (node.guard.expected for node in nodes if isinstance(node.guard, ClassMatchGuard)),
        )
        reads = self._reads_from(start)
        # These arguments can lead to code that does read such a field.
        if read := {each for each in tallies if Step(True, each.name) not in reads.written.tallies}:
            self._tallies -= read
            return self.before_build(arguments)
        chain.relate_to(reads.objects)
        return Snapshot(reads, chain.finish())

    def _reads_from(self, start: Start) -> Reads:
        """Following a large package is slow, so it is done again only when something changed."""
        reads = self._latest
        if reads is None or not reads.serves(start, self._own):
            reads = self._latest = trace_reads(self._builder, start, self._own, self._ran)
            self._own = self._own.plus(reads.ignored.places)
        return reads

    def during_build(self, before: Snapshot) -> AbstractContextManager[None]:
        return self._ran.watch() if before.reads.reach.passed_over else nullcontext()

    def after_build(self, before: Snapshot, arguments: dict[str, Any]) -> Entry | None:
        """None if the build may have run far code whose reads were not guarded beforehand."""
        reads = before.reads
        if not reads.reach.is_current():
            return None
        arguments_hold, reads_hold = holds(before.of_arguments, arguments), reads.hold()
        if arguments_hold and reads_hold:
            return Entry(before.chain())
        changed = [each for each in reads.watched if not holds(each.nodes, arguments)]
        initialised = {each.key for each in changed if each.is_blank}
        fields = changed_fields(reads.fixed, arguments, reads.written.all)
        tallied = changed_fields(before.of_arguments, arguments, reads.written.tallies)
        self._own = self._own.plus({each.key for each in changed} - initialised, fields or ())
        if fields is None or tallied is None:
            # The change to be reported comes first.
            culprits = reads.fixed if fields is None else before.of_arguments
            return Entry([*culprits, *before.chain()])
        self._tallies |= tallied
        after = self.before_build(arguments)
        # A memo table that this build created will go on changing.
        if growing := {
            each.key
            for each in after.reads.watched
            if each.accumulates and not initialised.isdisjoint(each.lineage)
        }:
            self._own = self._own.plus(growing)
            after = self.before_build(arguments)
        # What the build filled in can lead to far code, which it may have run as well.
        if not reads_hold and (reads.reach.passed_over or after.reads.reach.passed_over):
            return None
        if arguments_hold or tallied:
            return Entry(after.chain())
        return Entry(after.chain(), unfilled=Snapshot(after.reads, before.of_arguments).chain())
