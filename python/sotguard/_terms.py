"""Joins stringified expressions into one graph, in which a shared sub-expression is one term.

Text that is merely equal stays apart, since each reading may give a new object, as `x.flat` does.
"""

import ast
import builtins
import math
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ._stringified import StringifiedExpression
from ._template import Literal, Operation, Part, Slot, Variable

_T = TypeVar("_T", bound=Hashable)

# The names that `repr` writes for numbers, so that `f"{{}} == {value!r}"` works for every float.
_NUMBER_NAMES = {
    "inf": math.inf,
    "nan": math.nan,
    "infj": complex(0, math.inf),
    "nanj": complex(0, math.nan),
}


@dataclass(frozen=True, eq=False)
class Frame:
    """The guard's argument."""


@dataclass(frozen=True, eq=False)
class Named:
    """A free variable or a builtin, resolved when the guard is built."""

    name: str
    value: object


@dataclass(frozen=True, eq=False, repr=False)
class Applied:
    operation: Operation
    operands: tuple["Term", ...]
    depth: int


Term = Frame | Named | Literal | Applied
FRAME = Frame()


def all_operands(term: Term) -> Sequence[Term]:
    return term.operands if isinstance(term, Applied) else ()


def certain_operands(term: Term) -> list[Term]:
    """The operands that are evaluated whatever their values."""
    if not isinstance(term, Applied):
        return []
    return [operand for at, operand in enumerate(term.operands) if not term.operation.may_skip(at)]


def post_order(
    roots: Iterable[_T], children: Callable[[_T], Sequence[_T]], done: Container[_T] = ()
) -> Iterator[_T]:
    """Each node that is not in `done` once, after its children, without recursion."""
    seen: set[_T] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            yield node
        elif node not in seen and node not in done:
            seen.add(node)
            pending.append((node, True))
            pending.extend((child, False) for child in reversed(children(node)))


def count_uses(terms: Sequence[Term], given: Container[Term] = ()) -> Counter[Term]:
    """How often each term is one of `terms` or an operand, outside the `given` ones."""
    uses = Counter(terms)
    for term in post_order(terms, all_operands, given):
        uses.update(all_operands(term))
    return uses


def conjuncts(terms: Iterable[Term]) -> list[Term]:
    """The terms with each `a and b` taken apart, in order. One that is shared counts once.

    Any other term is tested again where it is repeated, as its truth may have changed.
    """
    found: list[Term] = []
    taken_apart: set[Term] = set()
    pending = list(terms)[::-1]
    while pending:
        match term := pending.pop():
            case Applied(Operation(ast.BoolOp(ast.And())), operands):
                if term not in taken_apart:
                    taken_apart.add(term)
                    pending.extend(reversed(operands))
            case _:
                found.append(term)
    return found


def reads_a_variable(term: Term) -> bool:
    """Whether it is `frame.f_locals`, `frame.f_globals` or a constant item of one."""
    match term:
        case Applied(Operation(ast.Attribute(attr="f_locals" | "f_globals")), [Frame()]):
            return True
        case Applied(Operation(ast.Subscript(slice=ast.Name())), [table, Literal()], depth=2):
            return reads_a_variable(table)
    return False


class TermGraph:
    """`graph[expression]` is the term of one of the expressions or of a sub-expression."""

    def __init__(self, expressions: Iterable[StringifiedExpression]) -> None:
        self._interned: dict[Hashable, Term] = {}
        self._terms: dict[StringifiedExpression, Term] = {}
        ordered = list(post_order(expressions, lambda expression: expression._sub_exprs))
        self._offered: dict[str, dict[int, object]] = {}
        for expression in ordered:
            for name, value in expression.free_vars.items():
                self._offered.setdefault(name, {})[id(value)] = value
        for expression in ordered:
            self._terms[expression] = self._add(expression)

    def __getitem__(self, expression: StringifiedExpression) -> Term:
        return self._terms[expression]

    def _add(self, expression: StringifiedExpression) -> Term:
        template = expression._template
        slots = tuple(self._terms[sub_expr] for sub_expr in expression._sub_exprs)
        variables = {name: self._resolve(name, expression) for name in template.variables}

        def build(part: Part) -> Term:
            if isinstance(part, Slot):
                return slots[part.index]
            if isinstance(part, Variable):
                return variables[part.name]
            if isinstance(part, Literal):
                return self._interned.setdefault(("literal", part.text), part)
            operands = tuple(map(build, part.operands))
            depth = 1 + max((o.depth for o in operands if isinstance(o, Applied)), default=0)
            term = Applied(part, operands, depth)
            if not reads_a_variable(term):
                return term
            return self._interned.setdefault(("operation", part.text, operands), term)

        return build(template.root)

    def _resolve(self, name: str, expression: StringifiedExpression) -> Term:
        if name == "frame":
            return FRAME
        value = self._value_of(name, expression)
        return self._interned.setdefault(("named", name, id(value)), Named(name, value))

    def _value_of(self, name: str, expression: StringifiedExpression) -> object:
        # An expression's own names come first, so two expressions may use one name differently.
        for scope in (expression.free_vars, vars(builtins)):
            if name in scope:
                return scope[name]
        offered = self._offered.get(name, {})
        if len(offered) == 1:
            return next(iter(offered.values()))
        if not offered and name in _NUMBER_NAMES:
            return _NUMBER_NAMES[name]
        raise ValueError(f"{expression.expr_template!r} uses {name!r}, which its free_vars lack")
