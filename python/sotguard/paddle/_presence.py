"""Guards on whether an attribute or a key is there. SOT guards only the values that it finds."""

from collections.abc import Container, Hashable, Iterator
from typing import Any

from .._core import (
    AttributeExprNode,
    ExprNodeBase,
    GuardGroup,
    GuardNode,
    GuardNodeBase,
    HasKeyGuard,
    LacksAttributeGuard,
    LacksKeyGuard,
    TypeMatchGuard,
)
from ._host import dispatch_functions, nn, opcode_executor, trackers, variables
from ._patches import Patches
from ._trace import Chain, Variable, is_among, live_value, path_of, require

patches = Patches()

_LAYER_TABLES = ("_parameters", "_sub_layers", "_buffers")
# Those whose attributes SOT reads from the object itself.
_OPEN_OBJECTS = (variables.ObjectVariable, variables.CallableVariable, variables.ModuleVariable)
MEMBERSHIP_TESTS = (dispatch_functions.operator_in, dispatch_functions.operator_not_in)
_LOOKUPS_WITH_DEFAULT = (dict.get, dict.pop, dict.setdefault)
_JUMPS_ON_NONE = [
    f"POP_JUMP_{direction}IF_{test}"
    for direction in ("", "FORWARD_", "BACKWARD_")
    for test in ("NONE", "NOT_NONE")
]


@patches.after(variables.BuiltinVariable, "call_function")
def _call_builtin(answer: Variable, callee: Variable, /, *args: Any, **kwargs: Any) -> None:
    function = callee.value
    if function is hasattr or (function is getattr and len(args) == 3):
        owner, name = args[:2]
        if (
            isinstance(owner, _OPEN_OBJECTS)
            and isinstance(name, variables.ConstantVariable)
            and not owner.attr_proxy.check_changed(name.value)
        ):
            require(_same_attribute_presence, owner, name=name.value)
    elif is_among(function, MEMBERSHIP_TESTS):
        key, container = args
        if isinstance(key, variables.ConstantVariable) and _is_opaque_container(container):
            require(_same_membership, container, key=key.value)
            if is_guarded_whole(container):
                require(_same_type, container)
                answer.tracker = trackers.DummyTracker([key])
    elif is_among(function, _LOOKUPS_WITH_DEFAULT) and isinstance(args[0], variables.DictVariable):
        container, key = args[:2]
        callee.graph.add_global_guarded_variable(key)
        if container.tracker.is_traceable():
            require(_same_membership, container, key=key.get_py_value())


@patches.before(opcode_executor.OpcodeExecutorBase, *_JUMPS_ON_NONE)
def _jump_on_none(executor: Any, instruction: object) -> None:
    if is_guarded_whole(tested := executor.stack.top):
        require(_same_type, tested)
        executor.stack.top = variables.ConstantVariable.wrap_literal(True, tested.graph)


def is_opaque(variable: Variable) -> bool:
    """An object from the frame that SOT has no model of."""
    return (
        isinstance(variable, variables.ObjectVariable | variables.LayerVariable)
        and live_value(variable) is variable.value
    )


def _is_opaque_container(variable: Variable) -> bool:
    return is_opaque(variable) and isinstance(variable.value, Container)


def is_guarded_whole(variable: Variable) -> bool:
    """Its own guard compares every item, which is too much for `in` or `is None`."""
    return _is_opaque_container(variable) and isinstance(variable.value, list | set)


def _same_type(variable: Variable) -> Chain:
    return [GuardNode(TypeMatchGuard(type(variable.value)), [path_of(variable)])]


def _same_membership(variable: Variable, key: Hashable) -> Chain:
    container, path = variable.value, path_of(variable)
    if type(container) is nn.LayerDict:
        sublayers = AttributeExprNode(path, "_sub_layers")
        return [*_same_type(variable), _membership_node(container._sub_layers, sublayers, key)]
    return [_membership_node(container, path, key)]


def _membership_node(
    container: Container[object], path: ExprNodeBase, key: Hashable
) -> GuardNodeBase:
    return GuardNode(HasKeyGuard(key) if key in container else LacksKeyGuard(key), [path])


def _same_attribute_presence(variable: Variable, name: str) -> Iterator[GuardNodeBase]:
    owner: Any = live_value(variable)
    path = path_of(variable)
    # A layer's tables are searched directly, because its `__getattr__` is Python.
    is_layer = getattr(type(owner), "__getattr__", None) is nn.Layer.__getattr__
    tables = [table for table in _LAYER_TABLES if table in vars(owner)] if is_layer else []
    for table in tables:
        yield _membership_node(vars(owner)[table], AttributeExprNode(path, table), name)
        if name in vars(owner)[table]:
            return
    if hasattr(owner, name):
        yield GuardNode(GuardGroup([]), [AttributeExprNode(path, name)])
    elif is_layer and not hasattr(type(owner), name):
        yield GuardNode(LacksKeyGuard(name), [AttributeExprNode(path, "__dict__")])
        yield GuardNode(LacksAttributeGuard(name), [AttributeExprNode(path, "__class__")])
    else:
        yield GuardNode(LacksAttributeGuard(name), [path])
