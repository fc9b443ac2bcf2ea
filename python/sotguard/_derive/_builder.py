"""`guards_for`, and the builder behind it."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from .._core import DummyGuardNode, ExprNodeBase, GuardNodeBase, LocalVarExprNode
from .._describe import brief_repr
from ._dispatch import choose_rule
from ._options import Dynamic, check_options
from ._walk import Field, MutableObject, Site, Walk, stable_site


class ChainBuilder:
    """Builds one chain. Aliasing is tracked across everything that is added.

    Values are read when they are added, and held until `finish`. Discard a builder that raised.
    """

    def __init__(self, unguarded_fields: Set[Field] = frozenset()) -> None:
        self._walk = Walk(choose_rule, unguarded_fields)

    def add_arguments(
        self, values: Mapping[str, Any], static: Iterable[str] = (), dynamic: Dynamic | None = None
    ) -> None:
        """Guards locals, as `guards_for` does."""
        if not isinstance(values, Mapping):
            raise TypeError(f"values must map names to values, not be a {type(values).__name__}")
        values = dict(values)
        for name in values:
            if not isinstance(name, str):
                raise TypeError(f"the names in values must be strings, not {brief_repr(name)}")
        for name, mode in check_options(values, static, dynamic).items():
            self._walk.run(Site(LocalVarExprNode(name), values[name], mode, depth=0))

    def add(self, expr: ExprNodeBase, value: object) -> None:
        """Guards by content that `expr` gives the like of `value`."""
        self._walk.run(stable_site(expr, value))

    def add_node(self, node: GuardNodeBase) -> None:
        """Adds a node after those added so far, but before the arguments' scalars and tensors."""
        self._walk.add_node(node)

    def mutable_objects(self) -> list[MutableObject]:
        """The paths to the objects whose aliasing this chain guards."""
        return self._walk.mutable_objects()

    def relate_to(self, others: Iterable[MutableObject]) -> None:
        """Guards aliasing with the objects of a chain that reads no locals, and hits now."""
        self._walk.relate_to(others)

    def so_far(self) -> list[GuardNodeBase]:
        return self._walk.chain()

    def finish(self) -> list[GuardNodeBase]:
        """Returns the chain, which is never empty, and lets go of the values."""
        walk, self._walk = self._walk, Walk(choose_rule, self._walk.unguarded_fields)
        return walk.chain() or [DummyGuardNode()]


def guards_for(
    values: Mapping[str, Any], *, static: Iterable[str] = (), dynamic: Dynamic | None = None
) -> list[GuardNodeBase]:
    """Derives the chain that hits frames whose locals are like these example values.

    It pins down types, scalars, the structure of containers and objects, the metadata of tensors,
    what functions capture, and which mutable objects are the same object.

    Args:
        values: Example values by local name.
        static: Names under which the elements of tensors are guarded too.
        dynamic: For a name, the dimensions to leave free in every tensor under it; or `True`, to
            free all dimensions and guard numbers by type alone.

    Raises:
        ValueError: For an unknown name, or values that need more than 1,000,000 guards.
    """
    builder = ChainBuilder()
    builder.add_arguments(values, static, dynamic)
    return builder.finish()
