"""Guards on what SOT computes in plain Python, from more than the result remembers.

A result remembers its operands, but not the items written to them, nor an object's inner state.
"""

import inspect
import operator
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from .._core import CallExprNode, ConstantExprNode, ExprNodeBase, GuardNode, ValueMatchGuard
from ._host import opcode_executor, variables
from ._patches import Patches
from ._presence import MEMBERSHIP_TESTS, is_guarded_whole, is_opaque
from ._trace import Chain, Variable, current_trace, is_among, path_of, require

patches = Patches()

_COMPARE_ITEMS = (
    *(operator.eq, operator.ne, tuple.count, tuple.index),
    *(list.count, list.index, list.remove, list.sort),
)
_GRAPH_VALUES = (variables.TensorVariable, variables.SymbolicVariable)
# The bit in the argument of FORMAT_VALUE that says that a format is on top of the stack.
_HAS_FORMAT = 4


@patches.after(variables.BuiltinVariable, "call_function")
def _call_builtin(answer: Variable, callee: Variable, /, *args: Any, **kwargs: Any) -> None:
    function = callee.value
    if is_among(function, _COMPARE_ITEMS):
        _guard_items(*args)
    elif is_among(function, MEMBERSHIP_TESTS):
        _search(*args)
    elif function is operator.not_ and _has_hidden_state(args[0], "__bool__", "__len__"):
        _require_same_result(operator.not_, *args)
    elif function is bool and args and _has_hidden_state(args[0], "__bool__"):
        _guard_truth(args[0], answer)


@patches.before(opcode_executor.OpcodeExecutorBase, "FORMAT_VALUE")
def _format(executor: Any, instruction: Any) -> None:
    if instruction.arg & _HAS_FORMAT:
        executor.stack.top.graph.add_global_guarded_variable(executor.stack.top)


def _guard_truth(tested: Variable, answer: Variable) -> None:
    """A branch guards the object that it tests, but not what its inlined `__bool__` returned."""
    if not tested.graph.side_effects.proxy_variables:
        _require_same_result(bool, tested)
    elif isinstance(answer, variables.ConstantVariable):
        # After a write, a call before the function runs might answer otherwise.
        tested.graph.add_global_guarded_variable(answer)


def _search(key: Variable, container: Variable) -> None:
    _guard_items(key)
    if not isinstance(container, variables.DictVariable):
        _guard_items(container)
    # `_presence` has a native guard for a constant key.
    if isinstance(key, (variables.ConstantVariable, *_GRAPH_VALUES)):
        return
    compares_in_python = is_opaque(key) and inspect.isfunction(type(key.value).__eq__)
    if compares_in_python or _has_hidden_state(container, "__contains__"):
        _require_same_result(operator.contains, container, key)


def _guard_items(*containers: Variable) -> None:
    for container in containers:
        for item in _items_of(container):
            if not isinstance(item, _GRAPH_VALUES) and not _is_as_given(container):
                item.graph.add_global_guarded_variable(item)
            _guard_items(item)


def _items_of(variable: Variable) -> Iterable[Variable]:
    if isinstance(variable, variables.DataClassInstanceVariable):
        return [variable.getattr(field.name) for field in fields(variable.get_py_type())]
    if isinstance(variable, variables.DictVariable):
        return list(variable.proxy.get_all().values())
    if isinstance(variable, variables.ListVariable | variables.TupleVariable):
        return list(variable.proxy.get_all())
    return ()


def _is_as_given(container: Variable) -> bool:
    """Then its own guard covers its items."""
    return bool(container.tracker.need_guard()) and not container.proxy.has_changed


def _has_hidden_state(variable: Variable, *methods: str) -> bool:
    """Does it have one of these methods, whose answer may change while its guard still hits?"""
    return (
        is_opaque(variable)
        and not is_guarded_whole(variable)
        and not isinstance(variable, variables.ContainerLayerVariable)
        and any(hasattr(type(variable.value), method) for method in methods)
    )


def _require_same_result(function: Any, *operands: Variable) -> None:
    """Call the function again on each lookup. SOT guards the operands that it has a model of."""
    arguments = [
        path_of(operand) if is_opaque(operand) else ConstantExprNode(operand.get_py_value())
        for operand in operands
    ]
    require(_same_result, *filter(is_opaque, operands), call=CallExprNode(function, arguments))


def _same_result(*_: Variable, call: ExprNodeBase) -> Chain:
    return [GuardNode(ValueMatchGuard(call.eval(current_trace().frame)), [call])]
