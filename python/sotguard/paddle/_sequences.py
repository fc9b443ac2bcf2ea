"""Guards on the length of a list or tuple, which SOT checks for a loop but not for `items[-1]`."""

import operator
from typing import Any

from .._core import GuardNode, LengthMatchGuard
from ._host import containers, trackers, variables
from ._patches import Patches
from ._trace import Chain, Variable, is_among, path_of, require

patches = Patches()

_NEED_LENGTH = (
    *(list, tuple, reversed, sum),
    *(operator.add, operator.iadd, operator.mul),
    *(list.copy, list.insert, list.pop, list.reverse),
)


@patches.after(variables.BuiltinVariable, "call_function")
def _call_builtin(answer: Variable, callee: Variable, /, *args: Any, **kwargs: Any) -> None:
    function = callee.value
    if is_among(function, _NEED_LENGTH):
        for operand in args:
            _require_length(operand)
    if is_among(function, (list.insert, list.pop)) and len(args) > 1:
        callee.graph.add_global_guarded_variable(args[1])
    elif function is list.remove:
        for operand in args:
            callee.graph.add_global_guarded_variable(operand)


@patches.after(variables.ListVariable, "getitem")
@patches.after(containers.SizeVariable, "getitem")
@patches.after(variables.TupleVariable, "getitem")
def _index(item: Variable, sequence: Variable, key: Variable) -> None:
    if _counts_from_the_end(key.get_py_value(), len(sequence)):
        _require_length(sequence)


def _counts_from_the_end(key: Any, length: int) -> bool:
    if not isinstance(key, slice):
        return bool(key < 0)
    if key.stop is None or key.stop > length:
        return True
    return any(part is not None and part < 0 for part in (key.start, key.stop, key.step))


@patches.before(variables.ListVariable, "get_iter")
@patches.before(variables.TupleVariable, "get_iter")
def _require_length(sequence: Variable) -> None:
    is_sequence = isinstance(sequence, variables.ListVariable | variables.TupleVariable)
    if is_sequence and sequence.tracker.need_guard():
        require(_same_length, sequence)


def _same_length(sequence: Variable) -> Chain:
    if isinstance(sequence, containers.SizeVariable):
        # Taking the slice has already asked for the whole shape's length, if that matters.
        if isinstance(sequence.tracker, trackers.GetItemTracker):
            return []
        # An input of the graph has its rank guarded; a tensor read for its shape alone does not.
        if is_among(sequence.tracker.obj, sequence.graph.input_variables):
            return []
    return [GuardNode(LengthMatchGuard(len(sequence.value)), [path_of(sequence)])]
