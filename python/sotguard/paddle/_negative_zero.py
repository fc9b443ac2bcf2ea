"""Keeps -0.0 out of compiled graphs.

Paddle's IR shares constants that compare equal, so the first zero in a process stands for both.
A guard alone would only get the same wrong graph compiled again.
"""

import math
from typing import Any

from ._host import exceptions, function_graph, variables
from ._patches import Patches
from ._trace import Variable

patches = Patches()


def _is_given_negative_zero(operand: Variable) -> bool:
    """A computed one, such as `-margin`, is not worth a graph break."""
    return (
        isinstance(operand, variables.ConstantVariable)
        and operand.value == 0
        and math.copysign(1, operand.value) < 0
        and operand.tracker.is_traceable()
    )


@patches.before(function_graph.FunctionGraph, "symbolic_call")
def _add_operation(graph: Any, /, *args: Any, **kwargs: Any) -> None:
    for operand in (*args, *kwargs.values()):
        if _is_given_negative_zero(operand):
            graph.add_global_guarded_variable(operand)
            reason = exceptions.UnsupportedOperationBreak(reason_str="-0.0 as an operand")
            raise exceptions.BreakGraphError(reason)
