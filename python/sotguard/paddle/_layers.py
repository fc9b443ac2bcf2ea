"""Native paths through `Sequential` and `LayerList`."""

from collections.abc import Callable, Iterator
from typing import Any

from .._core import (
    AttributeExprNode,
    ConstantExprNode,
    ExprNodeBase,
    ExternVarExprNode,
    GuardNode,
    GuardNodeBase,
    IdMatchGuard,
    ItemExprNode,
    KeysMatchGuard,
)
from ._host import nn, trackers, variables
from ._patches import Patches
from ._trace import Chain, Variable, attribute_of, path_of, require, stricter

patches = Patches()

_ACCESSORS = ("__getitem__", "__len__", "__iter__")


def _has_own_accessors(container: object) -> bool:
    """Does this container index, count and iterate `_sub_layers` as Paddle's classes do?"""
    base = nn.Sequential if isinstance(container, nn.Sequential) else nn.LayerList
    methods = [getattr(type(container), name) for name in _ACCESSORS]
    return all(
        getattr(method, "__globals__", {}).get("__name__") == base.__module__ for method in methods
    )


def _same_layout(variable: Variable) -> Chain:
    """The container has the same accessors, and the same names in the same order."""
    container, path = variable.value, path_of(variable)
    cls = AttributeExprNode(path, "__class__")
    accessors = [
        GuardNode(IdMatchGuard(getattr(type(container), name)), [AttributeExprNode(cls, name)])
        for name in _ACCESSORS
    ]
    return [*accessors, same_keys(container, path, "_sub_layers")]


def same_keys(layer: object, path: ExprNodeBase, table: str) -> GuardNodeBase:
    return GuardNode(KeysMatchGuard(getattr(layer, table)), [AttributeExprNode(path, table)])


def sublayer_path(path: ExprNodeBase, name: str) -> ExprNodeBase:
    return ItemExprNode(AttributeExprNode(path, "_sub_layers"), ConstantExprNode(name))


@patches.around(variables.ContainerLayerVariable, "make_faster_guard")
def _guard_container(original: Callable[[Variable], Chain], variable: Variable) -> Chain:
    if not _has_own_accessors(variable.value):
        return original(variable)
    nodes = stricter(*_same_layout(variable))
    table = attribute_of(variable, "_sub_layers", variable.value._sub_layers)
    for name, layer in table.value.items():
        tracker = trackers.GetItemTracker(table, name)
        sublayer = variables.VariableFactory.from_value(layer, variable.graph, tracker)
        nodes += sublayer.make_faster_guard()
    return nodes


@patches.after(variables.ContainerLayerVariable, "getitem")
def _slice_container(item: Variable, variable: Variable, key: Any) -> None:
    """Spare the guards from slicing, which builds a new container in Python.

    While the parent holds the same layers, the slice made now stands for every later one.
    """
    if (
        isinstance(key, variables.SliceVariable)
        and type(variable.value) in (nn.Sequential, nn.LayerList)
        and _has_own_accessors(variable.value)
        and variable.tracker.is_traceable()
    ):
        stand_in = ExternVarExprNode(item.debug_name or "slice", item.value)
        item.tracker.guard_tree_expr_node = lambda: stand_in
        require(_same_slice, variable, item)


def _same_slice(parent: Variable, part: Variable) -> Iterator[GuardNodeBase]:
    path, layers = path_of(parent), parent.value._sub_layers
    yield GuardNode(IdMatchGuard(type(parent.value)), [AttributeExprNode(path, "__class__")])
    yield from _same_layout(parent)
    for name in list(layers)[part.tracker.key]:
        yield GuardNode(IdMatchGuard(layers[name]), [sublayer_path(path, name)])
