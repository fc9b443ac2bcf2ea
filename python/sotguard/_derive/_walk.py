"""Walks a graph of values without recursion, tracks aliasing, and puts the guards in order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .. import _core
from .._core import ExprNodeBase, GuardBase, GuardNode, GuardNodeBase
from .._describe import stringify_expr
from ._layout import Layout
from ._options import Mode

MAX_GUARDS = 1_000_000
# Scalars and tensors this close to an argument are what usually differs between entries. They go
# last, so that the entries share everything else.
VARYING_DEPTH = 2
# An immutable value may be a copy next time, so each path to it is guarded by content. In a long
# chain, further paths must find the same object, or nested sharing would take exponential time.
_MAX_COPIES = 16
_LONG_CHAIN = 20_000


@dataclass(slots=True)
class Site:
    """An example value, and the expression that finds its counterpart in a frame."""

    expr: ExprNodeBase
    value: Any
    mode: Mode
    depth: int
    # A user's rule that falls back on the built-in one enters its site twice.
    entered: bool = False

    def _step(self, expr: ExprNodeBase, value: object) -> Site:
        return Site(expr, value, self.mode, self.depth + 1)

    def attribute(self, name: str) -> Site:
        return self._step(_core.AttributeExprNode(self.expr, name), getattr(self.value, name))

    def field(self, name: str, value: object) -> Site:
        return self._step(_core.FieldExprNode(self.expr, name), value)

    def item(self, key: object) -> Site:
        expr = _core.ItemExprNode(self.expr, _core.ConstantExprNode(key))
        return self._step(expr, self.value[key])

    def apply(self, function: Callable[[Any], object]) -> Site:
        return self._step(_core.CallExprNode(function, [self.expr]), function(self.value))

    def with_mode(self, mode: Mode) -> Site:
        return Site(self.expr, self.value, mode, self.depth)


def stable_site(expr: ExprNodeBase, value: object) -> Site:
    """A site that is no argument, such as a global or a class."""
    return Site(expr, value, Mode(), VARYING_DEPTH + 1)


class Field(NamedTuple):
    """An attribute or string key of a class or its instances. By name, to keep no class alive."""

    owner: str
    name: str


class MutableObject(NamedTuple):
    class_id: int
    mark: Hashable
    expr: ExprNodeBase


Rule: TypeAlias = Callable[["Walk", Site, Layout], None]


class Walk:
    def __init__(self, choose_rule: Callable[[Layout], Rule], unguarded_fields: Set[Field]) -> None:
        self._choose_rule = choose_rule
        self.unguarded_fields = unguarded_fields
        # Tables keyed by id also hold the object, so that the id stays its own.
        self._classes: dict[int, tuple[Layout, Rule]] = {}
        self._first_visits: dict[int, Site] = {}
        self._other_modes: dict[tuple[int, Mode], Site] = {}
        self._copies: dict[int, list[Site]] = defaultdict(list)
        self._aliases: dict[int, list[ExprNodeBase]] = {}
        self._peers: dict[int, list[tuple[Hashable, ExprNodeBase]]] = defaultdict(list)
        self._stable: list[GuardNodeBase] = []
        self._varying: list[GuardNodeBase] = []
        self._found: list[Site] = []
        self._spent = 0
        self.guarded_classes: set[int] = set()
        self.shared_guards: dict[Hashable, GuardBase] = {}

    def classify(self, cls: type) -> tuple[Layout, Rule]:
        known = self._classes.get(id(cls))
        if known is None:
            layout = Layout(cls)
            known = self._classes[id(cls)] = layout, self._choose_rule(layout)
        return known

    def unguarded_names(self, cls: type) -> set[str]:
        return {field.name for field in self.unguarded_fields if field.owner == cls.__name__}

    def run(self, root: Site) -> None:
        """Guards everything that can be reached from `root`, parents before their children."""
        stack = [root]
        found = self._found
        while stack:
            site = stack.pop()
            try:
                layout, rule = self.classify(type(site.value))
                if site.mode.in_key:
                    self._guard_key_identity(site, layout)
                rule(self, site, layout)
                self.require_room(len(stack) + len(found))
            except ValueError as error:
                raise ValueError(f"cannot guard {stringify_expr(site.expr)}: {error}") from error
            except Exception as error:
                error.add_note(f"while deriving guards for {stringify_expr(site.expr)}")
                raise
            if found:
                stack += reversed(found)
                found.clear()

    def _guard_key_identity(self, site: Site, layout: Layout) -> None:
        if layout.is_tensor or layout.equal_by_identity:
            self.guard(site, _core.IdMatchGuard(site.value))

    def descend(self, site: Site) -> None:
        """Guards the site by content once the current rule has returned."""
        self._found.append(site)

    def require_room(self, guards: int) -> None:
        if self._spent + guards > MAX_GUARDS:
            raise ValueError(f"it takes the chain past the limit of {MAX_GUARDS:,} guards")

    def spend(self, guards: int) -> None:
        """Counts the items that a single guard compares towards the limit."""
        self.require_room(guards)
        self._spent += guards

    def add_node(self, node: GuardNodeBase) -> None:
        self._spent += 1
        self._stable.append(node)

    def guard(self, site: Site, guard: GuardBase) -> None:
        self.add_node(GuardNode(guard, [site.expr]))

    def guard_leaf(self, site: Site, guard: GuardBase) -> None:
        """Adds a guard that no other relies on, and which may therefore come later."""
        self._spent += 1
        nodes = self._varying if site.depth <= VARYING_DEPTH else self._stable
        nodes.append(GuardNode(guard, [site.expr]))

    def enter(self, site: Site, mark: Hashable = None) -> bool:
        """Notes a path to a mutable object. True if the caller has yet to guard its content.

        The caller guards the exact type, and `mark` if it gives one, such as a length. Objects
        that differ in either need no guard to tell them apart.
        """
        if site.entered:
            return True
        site.entered = True
        identity = id(site.value)
        first = self._first_visits.setdefault(identity, site)
        if first is site:
            self._peers[id(type(site.value))].append((mark, site.expr))
            return True
        self._alias(first, site)
        if site.mode == first.mode:
            return False
        return self._other_modes.setdefault((identity, site.mode), site) is site

    def enter_immutable(self, site: Site) -> bool:
        """As `enter`, for a value whose identity does not matter."""
        copies = self._copies[id(site.value)]
        if len(copies) >= _MAX_COPIES and self._spent > _LONG_CHAIN:
            for earlier in copies:
                if earlier.mode == site.mode:
                    self._alias(earlier, site)
                    return False
        copies.append(site)
        return True

    def mutable_objects(self) -> list[MutableObject]:
        peers = self._peers.items()
        return [MutableObject(class_id, *peer) for class_id, of_class in peers for peer in of_class]

    def relate_to(self, others: Iterable[MutableObject]) -> None:
        marks = {class_id: {mark for mark, _ in peers} for class_id, peers in self._peers.items()}
        for class_id, mark, expr in others:
            ours = marks.get(class_id)
            if ours and (mark is None or mark in ours or None in ours):
                self.enter(stable_site(expr, expr.eval({})), mark)

    def _alias(self, first: Site, site: Site) -> None:
        self._spent += 1
        self._aliases.setdefault(id(first), [first.expr]).append(site.expr)

    def _distinct_nodes(self, *, tensors: bool) -> Iterator[GuardNodeBase]:
        for class_id, peers in self._peers.items():
            layout, _ = self._classes[class_id]
            if layout.is_tensor != tensors:
                continue
            all_marked = all(mark is not None for mark, _ in peers)
            groups = defaultdict(list)
            for mark, expr in peers:
                groups[mark if all_marked else None].append(expr)
            yield from (_core.DistinctGuardNode(each) for each in groups.values() if len(each) > 1)

    def chain(self) -> list[GuardNodeBase]:
        return [
            *self._stable,
            *map(_core.AliasGuardNode, self._aliases.values()),
            *self._distinct_nodes(tensors=False),
            *self._varying,
            # Which tensors need telling apart depends on their shapes.
            *self._distinct_nodes(tensors=True),
        ]
