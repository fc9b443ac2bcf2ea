"""Guards on which paths from the frame lead to one and the same object."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from .._core import AliasGuardNode, DistinctGuardNode, ExprNodeBase, GuardNodeBase
from ._host import side_effects, trackers, variables
from ._patches import Patches
from ._trace import Chain, Trace, Variable, is_reachable, live_value, path_of, require

patches = Patches()

# SOT already guards these by identity, or by a value that has no identity to speak of.
_PINNED = (
    variables.ConstantVariable,
    variables.SymbolicVariable,
    variables.FunctionVariable,
    variables.ClassVariable,
)


def _same_object(*subjects: Variable) -> Chain:
    return [AliasGuardNode(map(path_of, subjects))]


def _different_objects(*subjects: Variable) -> Chain:
    return [DistinctGuardNode(map(path_of, subjects))]


@patches.around(variables.BuiltinVariable, "call_function")
def _call_builtin(
    original: Callable[..., Variable], callee: Variable, /, *args: Any, **kwargs: Any
) -> Variable:
    """Answer `is` from the frame: SOT compares its own stand-ins for tensors and containers."""
    negated = callee.value is operator.is_not
    if not (negated or callee.value is operator.is_) or any(
        isinstance(operand, _PINNED) or not is_reachable(operand) for operand in args
    ):
        return original(callee, *args, **kwargs)
    left, right = map(live_value, args)
    require(_same_object if left is right else _different_objects, *args)
    answer = (left is right) != negated
    return variables.ConstantVariable(answer, callee.graph, trackers.DummyTracker(list(args)))


class _SharedProxy:
    """A second variable's view of an object that SOT has already met by another path.

    SOT keeps one proxy per object, and guards all that is read from it by the first path only.
    It wraps every global, used or not, so the paths are tied together on use.
    """

    def __init__(self, proxy: Any, first: Variable, second: Variable) -> None:
        self._proxy = proxy
        self._variables = (first, second)

    def __getattr__(self, name: str) -> object:
        require(_same_object, *self._variables)
        return getattr(self._proxy, name)


@patches.around(side_effects.SideEffects, "get_proxy")
def _get_proxy(
    original: Callable[..., Any],
    effects: object,
    proxy_type: type,
    data: object,
    getter: Any,
    **kwargs: Any,
) -> object:
    proxy = original(effects, proxy_type, data, getter, **kwargs)
    first, second = proxy.getter.__self__, getter.__self__
    if first is second or isinstance(second, variables.GlobalVariable):
        return proxy
    return _SharedProxy(proxy, first, second)


def mutated_objects_stay_apart(trace: Trace, chain: Chain) -> Iterator[GuardNodeBase]:
    """An object that the code writes to must not turn out to be another one that it reads."""
    written = [path_of(v) for v in trace.graph.side_effects.proxy_variables if is_reachable(v)]
    if not written:
        return
    # Holding each object keeps its id from being used again.
    by_type: dict[type, dict[int, tuple[object, ExprNodeBase]]] = {
        type(path.eval(trace.frame)): {} for path in written
    }
    pending = [*(path for node in chain for path in node.exprs), *written]
    while pending:
        path = pending.pop()
        pending += path.operands
        value = path.eval(trace.frame)
        if type(value) in by_type:
            by_type[type(value)].setdefault(id(value), (value, path))
    for objects in by_type.values():
        if len(objects) > 1:
            yield DistinctGuardNode(path for _, path in objects.values())
