"""sotguard's classes in place of Paddle's, and mends where SOT's guard chains are wrong."""

import builtins
import operator
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from .. import _core
from .._core import (
    CallExprNode,
    ConstantExprNode,
    ExprGuardNode,
    ExprNodeBase,
    ExternVarExprNode,
    GuardBase,
    GuardNode,
    IdMatchGuard,
    ItemExprNode,
    TypeMatchGuard,
    ValueMatchGuard,
)
from ._host import core, dy2static, trackers, variables
from ._patches import Patches
from ._trace import Chain, Variable, live_value, path_of, stricter

patches = Patches()

_SAME_IN_BOTH = (
    "AttributeExprNode",
    "BinaryExprNode",
    "ConstantExprNode",
    "DtypeMatchGuard",
    "DummyGuardNode",
    "ExprGuardNode",
    "ExprNodeBase",
    "ExternVarExprNode",
    "GlobalVarExprNode",
    "GuardBase",
    "GuardNode",
    "GuardNodeBase",
    "GuardTree",
    "InstanceCheckGuard",
    "IsNotDenseTensorHoldAllocationMatchGuard",
    "ItemExprNode",
    "LayerMatchGuard",
    "LengthMatchGuard",
    "LocalVarExprNode",
    "NumPyArrayShapeMatchGuard",
    "NumPyDtypeMatchGuard",
    "ShapeMatchGuard",
    "TensorDistMetaMatchGuardNode",
    "TypeMatchGuard",
    "UnaryExprNode",
    "WeakRefMatchGuard",
)
for _name in _SAME_IN_BOTH:
    patches.replace(core, _name, getattr(_core, _name))


def value_or_identity_guard(py_value: object) -> GuardBase:
    """SOT asks for a value guard on any object at all, and cannot take a refusal."""
    try:
        return ValueMatchGuard(py_value)
    except Exception:
        return IdMatchGuard(py_value)


patches.replace(core, "ValueMatchGuard", value_or_identity_guard)


def _guard_object(variable: Variable) -> Chain:
    """Guard an object that SOT has no model of.

    SOT guards the fields that it reads on their own. A snapshot of a mutable object would
    also miss when any other field changed, so such an object is compared with the live one.
    Lists and sets are the exception, because SOT uses their items without guarding them.
    """
    value, path = variable.value, path_of(variable)
    cls: Any = type(value)
    if cls.__eq__ is object.__eq__:
        return [GuardNode(IdMatchGuard(value), [path])]
    if isinstance(value, list | set) or (cls.__hash__ is not None and not is_dataclass(cls)):
        return stricter(GuardNode(value_or_identity_guard(value), [path]))
    # `in` tries identity first, so an `__eq__` that raises still hits the object itself.
    same_or_equal = CallExprNode(operator.contains, [ExternVarExprNode("compiled", (value,)), path])
    return [*stricter(GuardNode(TypeMatchGuard(cls), [path])), ExprGuardNode(same_or_equal)]


patches.replace(variables.ObjectVariable, "make_faster_guard", _guard_object)


def _guard_callable(variable: Variable) -> Chain:
    """For a method, a partial or a callable that breaks the graph: SOT cannot always rebuild it."""
    return stricter(GuardNode(value_or_identity_guard(live_value(variable)), [path_of(variable)]))


patches.replace(variables.CallableVariable, "make_faster_guard", _guard_callable)


def _guard_super(variable: Variable) -> Chain:
    """Paddle's chain compares `super` objects, which are new on every call."""
    parts = [part for part in (variable.cls, variable.obj) if part.tracker.need_guard()]
    return [node for part in parts for node in part.make_faster_guard()]


patches.replace(variables.SuperVariable, "make_faster_guard", _guard_super)


@patches.around(variables.DataClassInstanceVariable, "make_faster_guard")
def _guard_dataclass(original: Callable[[Variable], Chain], variable: Variable) -> Chain:
    """The string guard lets subclasses through, though SOT folds tests of the type."""
    exact_type, *fields = original(variable)
    return [*stricter(exact_type), *fields]


@patches.before(variables.UserDefinedFunctionVariable, "call_function")
def _call_function(callee: Variable, /, *args: Any, **kwargs: Any) -> tuple[Variable, ...]:
    """SOT inlines a `to_static` function, but looks for its code on the wrapper and misses."""
    wrapper = live_value(callee)
    if isinstance(wrapper, dy2static.StaticFunction) and wrapper.class_instance is None:
        tracker = trackers.GetAttrTracker(callee, "_dygraph_function")
        callee = variables.UserDefinedFunctionVariable(callee.value, callee.graph, tracker)
    return callee, *args


def _builtin_path(tracker: Any) -> ExprNodeBase:
    """Paddle's chain compares the builtin with itself, and so never sees it replaced."""
    namespace = ExternVarExprNode("__builtins__", vars(builtins))
    return ItemExprNode(namespace, ConstantExprNode(tracker.name))


patches.replace(trackers.BuiltinTracker, "guard_tree_expr_node", _builtin_path)
