"""Rules for functions and what they capture."""

from types import CellType, ModuleType

from .. import _core
from ._layout import Layout
from ._objects import guard_identity, guard_instance
from ._values import by_parts
from ._walk import Site, Walk


def guard_function(walk: Walk, site: Site, layout: Layout) -> None:
    function = site.value
    if not walk.enter(site, mark=id(function.__code__)):
        return
    guard_instance(walk, site, layout, layout.type_guard)
    for name in "__code__", "__globals__":
        part = site.attribute(name)
        walk.guard(part, _core.IdMatchGuard(part.value))
    walk.descend(site.attribute("__defaults__"))
    if function.__code__.co_kwonlyargcount:
        walk.descend(site.attribute("__kwdefaults__"))
    if function.__closure__:
        # The code fixes how many cells there are.
        closure = site.attribute("__closure__")
        walk.classify(CellType)
        for index in range(len(closure.value)):
            _guard_contents(walk, closure.item(index))


def guard_cell(walk: Walk, site: Site, layout: Layout) -> None:
    walk.guard(site, layout.type_guard)
    _guard_contents(walk, site)


def cell_is_empty(cell: CellType) -> bool:
    return cell == CellType()


def _guard_contents(walk: Walk, cell: Site) -> None:
    if not walk.enter(cell):
        return
    if cell_is_empty(cell.value):
        # An empty cell raises ValueError, so LacksAttributeGuard would never hit.
        walk.guard(cell, _core.LambdaGuard(cell_is_empty))
    else:
        walk.descend(cell.attribute("cell_contents"))


_guard_builtin_method = by_parts("__name__", "__self__")


def guard_builtin(walk: Walk, site: Site, layout: Layout) -> None:
    """A function such as `len` is one object; a method such as `items.get` is made anew."""
    owner = site.value.__self__
    is_function = owner is None or issubclass(type(owner), ModuleType)
    (guard_identity if is_function else _guard_builtin_method)(walk, site, layout)
