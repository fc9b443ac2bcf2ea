"""Presents the same variables as each kind of frame that a lookup takes."""

import builtins
import functools
import sys
import types

from sotguard import set_eval_frame

FRAME_KINDS = ("dict", "proxy", "real", "hook")

# Enough lookups for the engine to record a chain and start replaying it.
WARM_UP = 20


class Proxy:
    def __init__(self, f_locals, f_globals):
        self.f_locals = f_locals
        self.f_globals = f_globals
        self.f_builtins = f_globals.get("__builtins__", vars(builtins))


def on_frame(kind, action, variables, global_vars=None):
    """Returns `action(frame)`. A dict frame has no globals.

    In a real frame and the hook's, a variable named `free` is a free variable, and one named
    `captured` is an argument that lives in a cell.
    """
    if kind == "dict":
        return action(variables)
    global_vars = {} if global_vars is None else global_vars
    if kind == "proxy":
        return action(Proxy(variables, global_vars))
    closure = (types.CellType(variables["free"]),) if "free" in variables else None
    arguments = [value for name, value in variables.items() if name != "free"]
    function = types.FunctionType(_code(tuple(variables)), global_vars, closure=closure)
    if kind == "real":
        return function(action, sys._getframe, *arguments)

    results = []

    def callback(frame):
        if frame.f_code is function.__code__:
            results.append(action(frame))

    previous = set_eval_frame(callback)
    try:
        function(bool, bool, *arguments)
    finally:
        set_eval_frame(previous)
    return results.pop()


@functools.cache
def _code(names):
    parameters = ", ".join(name for name in names if name != "free")
    in_cells = ", ".join(name for name in names if name in ("free", "captured"))
    namespace = {}
    exec(
        f"def outer(free):\n"
        f"    def function(_action, _get_frame, {parameters}):\n"
        f"        return _action(_get_frame())\n"
        f"        lambda: [{in_cells}]\n"
        f"    return function",
        namespace,
    )
    return namespace["outer"](None).__code__
