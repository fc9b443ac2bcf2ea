"""One run of Paddle's translator, and the chain that guards its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from .._core import DummyGuardNode, ExprNodeBase, ExternVarExprNode, GuardNodeBase, LayerMatchGuard
from .._miss import logger
from ._aliasing import mutated_objects_stay_apart
from ._host import executor_cache, function_graph, utils
from ._patches import Patch, Patches
from ._strict import StringGuard
from ._trace import Chain, Trace, current_trace, required_nodes, tracing

patches = Patches()


@dataclass(frozen=True, slots=True, eq=False)
class Translation:
    """What Paddle's hook reads from a `CustomCode`, and what the strict check needs."""

    code: CodeType | None
    disable_eval_frame: bool
    string_guard: StringGuard | None = None


class _UnusedGuard:
    """Stands where SOT wants its string guard. Strict mode calls it once, and asserts."""

    def __call__(self, frame: object) -> bool:
        return True

    mirror_guard = __call__


def _guard_fn_replacement(original: property) -> property:
    def guard_fn(graph: object) -> _UnusedGuard:
        trace = current_trace()
        trace.graph = graph
        if utils.ENV_SOT_ENABLE_STRICT_GUARD_CHECK.get():
            guard = original.__get__(graph)
            # With faster guards on, the mirror is the one made of plain Python.
            faster = utils.ENV_SOT_ENABLE_FASTER_GUARD.get()
            trace.string_guard = guard.mirror_guard if faster else guard
        return _UnusedGuard()

    return property(guard_fn)


patches.append(Patch(function_graph.FunctionGraph, "guard_fn", _guard_fn_replacement))


def translate(frame: Any, **options: object) -> tuple[Translation, Chain | None]:
    """Translate the frame. The chain is None where SOT says not to cache the result."""
    with tracing(frame) as trace:
        custom_code, guard_fn, chain = executor_cache.OpcodeExecutorCache().translate(
            frame, **options
        )
        code, disable_eval_frame = custom_code
        if guard_fn is None:
            return Translation(code, disable_eval_frame), None
        try:
            # A frame that runs as it is depends on nothing that SOT left unguarded.
            added = [] if code is None else _added_nodes(trace, chain)
        except Exception as error:
            logger.info("%s runs eagerly: a guard failed to build: %r", frame.f_code.co_name, error)
            code, disable_eval_frame, added = None, False, []
    string_guard = _string_guard(trace, guard_fn, added)
    return Translation(code, disable_eval_frame, string_guard), _layers_first([*chain, *added])


def _layers_first(chain: Chain) -> Chain:
    """Put the guards on layers before those on inputs, which are new on every call.

    Layers of one class share their code's cache, which can then pick an entry by address, and
    the entries for one layer's different inputs share all that comes first.
    """
    layers = [node for node in chain if isinstance(node.guard, LayerMatchGuard)]
    roots = {_root_name(node) for node in layers}
    in_order = sorted(chain, key=lambda node: _root_name(node) not in roots)
    return [*layers[:1], *in_order] or [DummyGuardNode()]


def _root_name(node: GuardNodeBase) -> str | None:
    operands: Sequence[ExprNodeBase] = [e for e in node.exprs if type(e) is not ExternVarExprNode]
    root = None
    while operands:
        root = operands[0]
        operands = root.operands
    return None if root is None else root.name


def _added_nodes(trace: Trace, chain: Chain) -> Chain:
    required = required_nodes(trace)
    return [*required, *mutated_objects_stay_apart(trace, chain + required)]


def _string_guard(
    trace: Trace, guard_fn: Callable[[Any], object], added: Chain
) -> StringGuard | None:
    if trace.string_guard is None or not isinstance(guard_fn, _UnusedGuard):
        return None
    guard = StringGuard(trace.string_guard, (*trace.stricter_nodes, *added))
    # One that misses its own frame, as for NaN, is no standard to be held to.
    return guard if guard.hits(trace.frame) else None
