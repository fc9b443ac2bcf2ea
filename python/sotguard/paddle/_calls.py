"""Guards on the calls that SOT does not inline: on the callee, and on what `max` compared."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from .._core import BinaryExprNode, GuardNode, ValueMatchGuard
from ._guard_classes import value_or_identity_guard
from ._host import trackers, variables
from ._patches import Patches
from ._trace import (
    Chain,
    Variable,
    current_trace,
    is_among,
    is_reachable,
    live_value,
    path_of,
    require,
)

patches = Patches()

# These pick their result by tests that the result does not remember.
_CHOOSERS = (any, all, max, min)
_COMPARISONS = {operator.gt: ">", operator.lt: "<"}


@patches.before(variables.BuiltinVariable, "call_function")
@patches.before(variables.NumPyApiVariable, "call_function")
@patches.before(variables.PaddleApiVariable, "call_function")
def _call(callee: Variable, /, *args: Any, **kwargs: Any) -> None:
    # A method of a builtin type goes with its object, and a builtin's name is not a variable.
    if (
        callee.tracker.need_guard()
        and not isinstance(callee.tracker, trackers.BuiltinTracker)
        and not inspect.ismethoddescriptor(callee.value)
    ):
        require(_same_callee, callee)


def _same_callee(callee: Variable) -> Chain:
    return [GuardNode(value_or_identity_guard(live_value(callee)), [path_of(callee)])]


@patches.around(variables.BuiltinVariable, "call_function")
def _call_builtin(
    original: Callable[..., Variable], callee: Variable, /, *args: Any, **kwargs: Any
) -> Variable:
    trace, function = current_trace(), callee.value
    is_choosing = trace.is_choosing
    trace.is_choosing = is_among(function, _CHOOSERS)
    try:
        answer = original(callee, *args, **kwargs)
    finally:
        trace.is_choosing = is_choosing
    if is_choosing and is_among(function, (bool, *_COMPARISONS)):
        _require_answer(function, args, answer)
    return answer


def _require_answer(test: Any, operands: tuple[Variable, ...], answer: Variable) -> None:
    if not isinstance(answer, variables.ConstantVariable):
        return
    if test in _COMPARISONS and all(map(is_reachable, operands)):
        require(_same_comparison, *operands, symbol=_COMPARISONS[test], holds=answer.value)
    else:
        answer.graph.add_global_guarded_variable(answer)


def _same_comparison(left: Variable, right: Variable, symbol: str, holds: bool) -> Chain:
    comparison = BinaryExprNode(path_of(left), path_of(right), symbol)
    return [GuardNode(ValueMatchGuard(holds), [comparison])]
