"""What the adapter learns while SOT translates one frame."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .._core import ExprNodeBase, GuardNodeBase
from ._host import trackers, variables

# One of SOT's symbolic values. Its tracker says how to reach it from the frame.
Variable = Any
Chain = list[GuardNodeBase]

UNREACHABLE = object()


@dataclass
class Trace:
    frame: Any
    # Set when SOT asks for the guards, so never for a frame that it gives up on outright.
    graph: Any = None
    # Paddle's own guard, built only for the strict check.
    string_guard: Callable[[Any], object] | None = None
    # Nodes that rightly miss some frames which the string guard hits.
    stricter_nodes: Chain = field(default_factory=list)
    # Dicts whose items were copied to another, by the id of their variable.
    copied_dicts: set[str] = field(default_factory=set)
    # Whether the builtin being simulated is one such as `max`, whose tests need guards.
    is_choosing: bool = False
    requirements: dict[tuple[object, ...], Variable] = field(default_factory=dict)


_current: ContextVar[Trace] = ContextVar("sotguard.paddle.trace")
current_trace = _current.get


@contextmanager
def tracing(frame: object) -> Iterator[Trace]:
    trace = Trace(frame)
    token = _current.set(trace)
    try:
        yield trace
    finally:
        _current.reset(token)


def path_of(variable: Variable) -> ExprNodeBase:
    path: ExprNodeBase = variable.tracker.guard_tree_expr_node()
    return path


def live_value(variable: Variable) -> object:
    """What a guard would find for this variable. `UNREACHABLE` if the code itself makes it."""
    if not variable.tracker.is_traceable():
        return UNREACHABLE
    try:
        return path_of(variable).eval(current_trace().frame)
    except Exception:
        return UNREACHABLE


def is_reachable(variable: Variable) -> bool:
    return live_value(variable) is not UNREACHABLE


def attribute_of(variable: Variable, name: str, value: object) -> Variable:
    """A step on a path, which SOT neither looks into nor guards."""
    return variables.ObjectVariable(value, variable.graph, trackers.GetAttrTracker(variable, name))


def is_among(function: object, functions: Iterable[object]) -> bool:
    """By identity, because the callee may be any object, with any `__eq__`."""
    return id(function) in map(id, functions)


def stricter(*nodes: GuardNodeBase) -> Chain:
    current_trace().stricter_nodes.extend(nodes)
    return list(nodes)


@dataclass(frozen=True)
class _Requirement:
    make_nodes: Callable[..., Iterable[GuardNodeBase]]
    subjects: tuple[Variable, ...]
    details: dict[str, Hashable]


def require(
    make_nodes: Callable[..., Iterable[GuardNodeBase]], *subjects: Variable, **details: Hashable
) -> None:
    """Add the guards `make_nodes(*subjects, **details)`, which SOT would not emit.

    The request rides among the graph's guarded variables, as one that SOT ignores. So it is
    dropped with them when SOT abandons an inlined call.
    """
    known = current_trace().requirements
    key = (make_nodes, *(subject.id for subject in subjects), *details.items())
    graph = subjects[0].graph
    if key not in known:
        requirement = _Requirement(make_nodes, subjects, details)
        known[key] = variables.ObjectVariable(requirement, graph, trackers.DummyTracker([]))
    graph.add_global_guarded_variable(known[key])


def required_nodes(trace: Trace) -> Chain:
    """The guards that were asked for with `require`."""
    nodes: Chain = []
    for carrier in trace.requirements.values():
        requirement = carrier.value
        if carrier in trace.graph._global_guarded_variables and all(
            map(is_reachable, requirement.subjects)
        ):
            asked = requirement.make_nodes(*requirement.subjects, **requirement.details)
            # Left out: one that misses already, because its path gives a new object each time.
            nodes += [node for node in asked if node.check(trace.frame)]
    return nodes
