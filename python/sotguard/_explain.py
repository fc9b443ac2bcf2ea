"""Says why a frame misses each entry. Nothing here runs on a hit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal, overload

from . import _core
from ._core import ExprNodeBase, GuardNodeBase
from ._derive import keys_of
from ._describe import brief_repr, stringify_expr
from ._narrow import NOTHING, Difference, Phrase, expectation, narrow


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Mismatch:
    """The first guard of one entry that a frame fails.

    Attributes:
        index: The entry.
        path: The part that differs, such as `x['ids'].shape[1]`.
        expected: The value that was wanted there, or a description.
        actual: The value that was found there, or a description.
        error: The exception that caused the miss, if one did.
        root: The local that the path starts from, if it starts from one.
        dynamic: The value for `dynamic={root: ...}` that would free this part, if one would.
    """

    index: int
    path: str
    expected: Any
    actual: Any
    error: Exception | None = None
    root: str | None = None
    dynamic: list[int] | Literal[True] | None = None

    def __str__(self) -> str:
        outcome = (
            f"got {brief_repr(self.actual)}"
            if self.error is None
            else f"but it raised {brief_repr(self.error)}"
        )
        return f"entry {self.index}: {self.path}: expected {brief_repr(self.expected)}, {outcome}"

    def __repr__(self) -> str:
        return f"<Mismatch {self}>"


class Explanation(Sequence[Mismatch]):
    """One `Mismatch` for each entry that misses, oldest first. It prints one a line."""

    __slots__ = ("_mismatches",)

    def __init__(self, mismatches: Iterable[Mismatch] = ()) -> None:
        self._mismatches = tuple(mismatches)

    @overload
    def __getitem__(self, index: int) -> Mismatch: ...
    @overload
    def __getitem__(self, index: slice) -> Explanation: ...
    def __getitem__(self, index: int | slice) -> Mismatch | Explanation:
        if isinstance(index, slice):
            return Explanation(self._mismatches[index])
        return self._mismatches[index]

    def __len__(self) -> int:
        return len(self._mismatches)

    def __repr__(self) -> str:
        return "\n".join(map(str, self._mismatches)) or "no entry misses"


def explain(entries: Iterable[tuple[int, Sequence[GuardNodeBase]]], frame: object) -> Explanation:
    mismatches = []
    for index, chain in entries:
        position = _first_failure(chain, frame)
        if position is not None:
            mismatches.append(_mismatch(index, chain, position, frame))
    return Explanation(mismatches)


def _first_failure(chain: Sequence[GuardNodeBase], frame: object) -> int | None:
    # Bisects with trees, which share paths: node by node, a deep graph takes quadratic time.
    low, high = 0, len(chain)
    while high - low > 1:
        middle = (low + high) // 2
        if _core.GuardTree([chain[low:middle]]).lookup(frame) is None:
            high = middle
        else:
            low = middle
    return None if chain[low].check(frame) else low


def _mismatch(index: int, chain: Sequence[GuardNodeBase], position: int, frame: object) -> Mismatch:
    expr, found = _difference(chain[position], frame)
    steps = _steps(expr)
    root = steps[-1].name if steps and isinstance(steps[-1], _core.LocalVarExprNode) else None
    in_key = any(isinstance(step, _core.CallExprNode) and step.value is keys_of for step in steps)
    # The guard on a static tensor's elements follows the one on its shape, and fixes that too.
    is_static = found.dynamic is not True and any(
        isinstance(node.guard, _core.NumPyArrayValueMatchGuard)
        for node in islice(chain, position + 1, position + 2)
    )
    if root is None or in_key or is_static:
        found = replace(found, dynamic=None)
    # A traceback would keep the frame's values alive in a cycle.
    error = None if found.error is None else found.error.with_traceback(None)
    return Mismatch(index, found.path, found.expected, found.actual, error, root, found.dynamic)


def _steps(expr: ExprNodeBase | None) -> list[ExprNodeBase]:
    """The expression and its first operands, down to where its path starts."""
    steps = []
    while expr is not None:
        steps.append(expr)
        expr = next(iter(expr.operands), None)
    return steps


def _difference(node: GuardNodeBase, frame: object) -> tuple[ExprNodeBase | None, Difference]:
    if isinstance(node, _core.DummyGuardNode):
        return None, Difference("DummyGuardNode", True, False)
    exprs = node.exprs
    try:
        values = _evaluate(exprs, frame)
    except Exception as error:
        expr = next((each for each in exprs if _raises(each, frame)), exprs[0])
        is_plain = isinstance(node, _core.GuardNode)
        wanted = expectation(node.guard) if is_plain else Phrase("a value")
        return expr, Difference(stringify_expr(expr), wanted, NOTHING, error)
    if isinstance(node, _core.AliasGuardNode | _core.DistinctGuardNode):
        return _in_aliasing(node, values)
    expr, value = exprs[0], values[0]
    path = stringify_expr(expr)
    if isinstance(node, _core.ExprGuardNode):
        return expr, _untrue(path, value)
    if isinstance(node, _core.TensorDistMetaMatchGuardNode):
        wanted = Phrase(f"a tensor with distribution {brief_repr(node.guard.expected)}")
        return expr, Difference(path, wanted, value)
    is_argument = isinstance(expr, _core.LocalVarExprNode)
    return expr, narrow(node.guard, value, path, is_argument=is_argument)


def _evaluate(exprs: Sequence[ExprNodeBase], frame: object) -> Sequence[object]:
    if len(exprs) == 1:
        return [exprs[0].eval(frame)]
    # In one evaluation, the paths that they share are read once.
    return tuple(_core.CallExprNode(lambda *values: values, exprs).eval(frame))


def _raises(expr: ExprNodeBase, frame: object) -> bool:
    try:
        expr.eval(frame)
    except Exception:
        return True
    return False


def _untrue(path: str, value: object) -> Difference:
    try:
        bool(value)
    except Exception as error:
        return Difference(path, True, value, error)
    return Difference(path, True, value)


def _in_aliasing(node: GuardNodeBase, values: Sequence[object]) -> tuple[ExprNodeBase, Difference]:
    exprs = node.exprs
    wants_same = isinstance(node, _core.AliasGuardNode)
    first_seen: dict[int, int] = {}
    # Code that gives another answer each time can leave no pair to blame but the outermost.
    earlier, later = 0, len(exprs) - 1
    for position, value in enumerate(values):
        twin = first_seen.setdefault(id(value), position)
        if twin != (0 if wants_same else position):
            earlier, later = 0 if wants_same else twin, position
            break
    other = stringify_expr(exprs[earlier])
    expected, actual = (
        (f"the same object as {other}", "another object")
        if wants_same
        else (f"an object other than {other}", "the same object")
    )
    return exprs[later], Difference(stringify_expr(exprs[later]), Phrase(expected), Phrase(actual))
