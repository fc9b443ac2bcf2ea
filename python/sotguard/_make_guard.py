"""Builds one `guard(frame) -> bool` from stringified expressions."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Protocol, cast

from . import _core
from ._lambda_source import LambdaSource
from ._native_nodes import NativeNodes
from ._stringified import (
    FasterStringifiedExpression,
    StringifiedExpression,
    as_expressions,
    inline_conjunction,
)
from ._terms import Term, TermGraph, conjuncts

_Check = Callable[[object], bool]


class GuardMismatchError(AssertionError):
    """A strict guard's native form and string form gave different answers."""


class Guard(Protocol):
    """What `make_guard` returns."""

    expr: str
    inlined_expr: str

    def __call__(self, frame: object, /) -> bool: ...


def make_guard(
    expressions: Iterable[StringifiedExpression],
    mode: Literal["native", "string", "strict"] = "native",
) -> Guard:
    """Returns `guard(frame)`, which is true if every expression is truthy.

    "native" runs one GuardTree program and "string" one Python lambda. "strict" runs both, and
    raises GuardMismatchError where they disagree. `guard.expr` is the lambda's source, and
    `guard.inlined_expr` the same with every sub-expression written out.
    """
    if mode not in ("native", "string", "strict"):
        raise ValueError(f"mode must be 'native', 'string' or 'strict', not {mode!r}")
    terms = as_expressions(expressions, "expressions")
    inlined = inline_conjunction(terms)
    graph = TermGraph(terms)
    source = _source(graph[term] for term in terms)
    if mode == "string":
        check = _string_check(source)
    else:
        nodes = NativeNodes([graph[_native_part(term)] for term in terms])
        chains = [_chain(term, graph, nodes) for term in terms]
        check = _native_check([node for chain in chains for node in chain])
        if mode == "strict":
            parts = [_Part(t, graph[t], chain) for t, chain in zip(terms, chains, strict=True)]
            check = _strict_check(check, _string_check(source), parts, inlined)
    guard = cast(Guard, check)
    guard.expr = source.text
    guard.inlined_expr = f"lambda frame: {inlined}"
    return guard


def _source(terms: Iterable[Term]) -> LambdaSource:
    return LambdaSource(conjuncts(terms))


def _native_part(expression: StringifiedExpression) -> StringifiedExpression:
    is_faster = isinstance(expression, FasterStringifiedExpression)
    return expression.sub_exprs[0] if is_faster else expression


def _chain(
    expression: StringifiedExpression, graph: TermGraph, nodes: NativeNodes
) -> list[_core.GuardNodeBase]:
    term = graph[_native_part(expression)]
    if isinstance(expression, FasterStringifiedExpression):
        return [nodes.guard_node(expression.faster_guard, term)]
    return list(nodes.guard_nodes(term))


def _native_check(chain: Sequence[_core.GuardNodeBase]) -> _Check:
    return _core.CompiledGuard(_core.GuardTree([chain or [_core.DummyGuardNode()]]))


def _string_check(source: LambdaSource) -> _Check:
    function = source.compile()
    as_frame = _core.FrameExprNode().eval

    def guard(frame: object, /) -> bool:
        frame = as_frame(frame)
        try:
            return bool(function(frame))
        except MemoryError:
            raise
        except Exception:
            return False

    return guard


class _Part:
    """One expression of a strict guard, compiled alone the first time that the guard misses."""

    def __init__(
        self, expression: StringifiedExpression, term: Term, chain: list[_core.GuardNodeBase]
    ) -> None:
        self.expression = expression
        self._term = term
        self._chain = chain

    @functools.cached_property
    def checks(self) -> tuple[_Check, _Check]:
        return _native_check(self._chain), _string_check(_source([self._term]))


def _strict_check(native: _Check, string: _Check, parts: list[_Part], inlined: str) -> _Check:
    def guard(frame: object, /) -> bool:
        native_hit, string_hit = native(frame), string(frame)
        if native_hit and string_hit:
            return True
        # Two misses can still hide a disagreement, if they are misses of different terms.
        for part in parts:
            part_native_hit, part_string_hit = (check(frame) for check in part.checks)
            if part_native_hit != part_string_hit:
                raise _mismatch(part.expression.inlined_expr, part_native_hit)
            if not part_native_hit:
                break
        if native_hit != string_hit:
            raise _mismatch(inlined, native_hit)
        return False

    return guard


def _mismatch(source: str, native_hit: bool) -> GuardMismatchError:
    hits, misses = ("native", "string") if native_hit else ("string", "native")
    return GuardMismatchError(f"the {hits} guard hits but the {misses} guard misses: {source}")
