"""Guards written as Python source: templates filled from sub-expressions."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._core import GuardBase
from ._template import Literal, parse_template

# Sub-expressions that are used twice can double the text at every level.
MAX_INLINED_LENGTH = 100_000_000


class StringifiedExpression:
    """A Python expression over `frame`, such as `frame.f_locals['x']` or `{}.shape[0] == 8`.

    Each `{}` or `{0}` in `expr_template` stands for the value of one of `sub_exprs`. `free_vars`
    gives the objects that the template names.
    """

    def __init__(
        self,
        expr_template: str,
        sub_exprs: Iterable["StringifiedExpression"],
        free_vars: Mapping[str, Any],
    ) -> None:
        if not isinstance(expr_template, str):
            raise TypeError(f"expr_template must be a str, not {type(expr_template).__name__}")
        self._expr_template = expr_template
        self._template = parse_template(expr_template)
        self._sub_exprs = as_expressions(sub_exprs, "sub_exprs")
        self.free_vars = union_free_vars(free_vars)

        needed = max((p + 1 for p in self._template.pieces if isinstance(p, int)), default=0)
        if needed > len(self._sub_exprs):
            raise ValueError(
                f"expr_template {expr_template!r} needs {needed} sub_exprs, "
                f"but got {len(self._sub_exprs)}"
            )
        self._length: int = _inlined_length(self._pieces())

    @property
    def expr_template(self) -> str:
        return self._expr_template

    @property
    def sub_exprs(self) -> list["StringifiedExpression"]:
        return list(self._sub_exprs)

    @property
    def inlined_expr(self) -> str:
        """The source with every sub-expression written out."""
        return _inline([self])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.inlined_expr}>"

    def _pieces(self) -> Iterator["_Piece"]:
        pieces = self._template.pieces
        for piece, following in zip(pieces, (*pieces[1:], ""), strict=True):
            if isinstance(piece, str):
                yield piece
                continue
            sub_expr = self._sub_exprs[piece]
            # `1.real` would read as a float.
            dotted = isinstance(sub_expr._template.root, Literal) and str(following)[:1] == "."
            yield from [sub_expr] if sub_expr._template.primary and not dotted else _group(sub_expr)


class FasterStringifiedExpression(StringifiedExpression):
    """A condition on one sub-expression, paired with the native guard that means the same."""

    def __init__(
        self,
        expr_template: str,
        faster_guard: GuardBase,
        sub_exprs: Iterable[StringifiedExpression],
        free_vars: Mapping[str, Any],
    ) -> None:
        if not isinstance(faster_guard, GuardBase):
            raise TypeError(f"faster_guard must be a guard, not {type(faster_guard).__name__}")
        super().__init__(expr_template, sub_exprs, free_vars)
        if len(self._sub_exprs) != 1:
            raise ValueError(
                f"sub_exprs must hold the one value that faster_guard checks, "
                f"but holds {len(self._sub_exprs)}"
            )
        self.faster_guard = faster_guard


_Piece = str | StringifiedExpression


def union_free_vars(*free_vars: Mapping[str, Any]) -> dict[str, Any]:
    """Merges the mappings into a new dict. Where they share a name, the last one wins."""
    merged: dict[str, Any] = {}
    for mapping in free_vars:
        if not isinstance(mapping, Mapping):
            raise TypeError(f"free_vars must be a mapping, not {type(mapping).__name__}")
        merged.update(mapping)
    for name in merged:
        if not isinstance(name, str):
            raise TypeError(f"free_vars must have str keys, not {type(name).__name__}")
    return merged


def as_expressions(values: object, argument: str) -> tuple[StringifiedExpression, ...]:
    if not isinstance(values, Iterable):
        raise TypeError(f"{argument} must be an iterable, not {type(values).__name__}")
    expressions = tuple(values)
    for value in expressions:
        if not isinstance(value, StringifiedExpression):
            raise TypeError(
                f"{argument} must hold StringifiedExpression objects, not {type(value).__name__}"
            )
    return expressions


def inline_conjunction(expressions: Iterable[StringifiedExpression]) -> str:
    """The source of `a and b and ...`, with every sub-expression written out."""
    pieces: list[_Piece] = []
    for expression in expressions:
        pieces += [" and "] if pieces else []
        pieces += [expression] if expression._template.binds_like_and else _group(expression)
    _inlined_length(pieces)
    return _inline(pieces) or "True"


def _group(expression: StringifiedExpression) -> list[_Piece]:
    return ["(", expression, ")"]


def _inlined_length(pieces: Iterable[_Piece]) -> int:
    length = sum(len(piece) if isinstance(piece, str) else piece._length for piece in pieces)
    if length > MAX_INLINED_LENGTH:
        raise ValueError(f"inlined_expr would be longer than {MAX_INLINED_LENGTH:,} characters")
    return length


def _inline(pieces: list[_Piece]) -> str:
    written: list[str] = []
    # Where each expression was first written. A repeat copies that text and does not walk again.
    spans: dict[StringifiedExpression, slice] = {}
    pending: list[_Piece | tuple[StringifiedExpression, int]] = [*reversed(pieces)]
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            written.append(piece)
        elif isinstance(piece, tuple):
            spans[piece[0]] = slice(piece[1], len(written))
        elif piece in spans:
            written.append("".join(written[spans[piece]]))
        else:
            pending.append((piece, len(written)))
            pending.extend(reversed(list(piece._pieces())))
    return "".join(written)
