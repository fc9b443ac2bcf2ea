"""Guards on the default arguments of the functions that SOT inlines.

SOT takes a default for a constant. Here it is passed as an argument that is tracked through
`__defaults__` or `__kwdefaults__`, so that SOT guards it as it does any value that it uses.
"""

from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from ._host import trackers, variables, virtual_frame
from ._patches import Patches
from ._trace import Variable, attribute_of, live_value

patches = Patches()

_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@patches.around(virtual_frame.VirtualFrame, "from_inline_call")
def _inline_call(
    original: Callable[..., object],
    code: CodeType,
    callee: Variable,
    function: object,
    graph: object,
    arguments: _Arguments,
) -> object:
    if isinstance(function, FunctionType) and callee.tracker.need_guard():
        arguments = _with_defaults(callee, function, arguments)
    return original(code, callee, function, graph, arguments)


def _with_defaults(callee: Variable, function: FunctionType, arguments: _Arguments) -> _Arguments:
    args, kwargs = list(arguments[0]), dict(arguments[1])
    code = function.__code__

    if positional := _defaults_table(callee, function, "__defaults__"):
        first_default = code.co_argcount - len(positional.value)
        for position in range(max(len(args), first_default), code.co_argcount):
            name = code.co_varnames[position]
            # Defaults line up with the last parameters, so they are counted from the end.
            from_end = position - code.co_argcount
            if position < code.co_posonlyargcount:
                if position == len(args):
                    args.append(_default(positional, from_end))
            elif name not in kwargs:
                kwargs[name] = _default(positional, from_end)

    if keyword := _defaults_table(callee, function, "__kwdefaults__"):
        for name in code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]:
            if name in keyword.value and name not in kwargs:
                kwargs[name] = _default(keyword, name)

    return tuple(args), kwargs


def _defaults_table(callee: Variable, function: FunctionType, name: str) -> Variable:
    """The table as a variable, or None if it is empty or the frame has no path to it."""
    if not (defaults := getattr(function, name)):
        return None
    table = attribute_of(callee, name, defaults)
    return table if live_value(table) is defaults else None


def _default(table: Variable, key: int | str) -> Variable:
    tracker = trackers.GetItemTracker(table, key)
    return variables.VariableFactory.from_value(table.value[key], table.graph, tracker)
