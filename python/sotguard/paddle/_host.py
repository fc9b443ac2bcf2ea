"""The parts of Paddle that the adapter reads or replaces."""

from importlib import import_module
from typing import Any

_SOT = "paddle.jit.sot"
_EXECUTOR = f"{_SOT}.opcode_translator.executor"

# Typed as Any so that the package checks the same with and without Paddle.
paddle: Any = import_module("paddle")
core: Any = import_module("paddle.base.core")
nn: Any = import_module("paddle.nn")
dy2static: Any = import_module("paddle.jit.dy2static.program_translator")
partial_program: Any = import_module("paddle.jit.dy2static.pir_partial_program")
utils: Any = import_module(f"{_SOT}.utils")
exceptions: Any = import_module(f"{_SOT}.utils.exceptions")
infer_meta: Any = import_module(f"{_SOT}.infer_meta")
translate: Any = import_module(f"{_SOT}.translate")
containers: Any = import_module(f"{_EXECUTOR}.variables.container")
dispatch_functions: Any = import_module(f"{_EXECUTOR}.dispatch_functions")
executor_cache: Any = import_module(f"{_EXECUTOR}.executor_cache")
function_graph: Any = import_module(f"{_EXECUTOR}.function_graph")
opcode_executor: Any = import_module(f"{_EXECUTOR}.opcode_executor")
side_effects: Any = import_module(f"{_EXECUTOR}.side_effects")
trackers: Any = import_module(f"{_EXECUTOR}.tracker")
variables: Any = import_module(f"{_EXECUTOR}.variables")
virtual_frame: Any = import_module(f"{_EXECUTOR}.virtual_frame")
