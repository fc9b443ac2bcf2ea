"""Finds the terms that are spelt alike, whose native nodes the engine would take for one."""

import ast
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from ._template import Literal, Operation
from ._terms import Applied, Named, Term, all_operands, conjuncts, post_order


def _path_to(term: Term) -> Iterator[Applied]:
    """The term, and each one whose attribute or item leads to it."""
    while isinstance(term, Applied):
        yield term
        if attribute := _attribute_read(term):
            term = attribute[0]
        elif isinstance(term.operation.syntax, ast.Subscript):
            term = term.operands[0]
        else:
            return


def _attribute_read(term: Term) -> tuple[Term, str] | None:
    match term:
        case Applied(Operation(ast.Attribute(attr=name)), [owner]):
            return owner, name
        case Applied(Operation(ast.Call()), [Named(value=callee), owner, Literal(str(name))]):
            return (owner, name) if callee is getattr else None
    return None


class Spellings:
    def __init__(self, terms: Iterable[Term]) -> None:
        conditions = conjuncts(terms)
        ordered = list(post_order(conditions, all_operands))
        self._numbers: dict[Term, int] = {}
        known: dict[Hashable, int] = {}
        for term in ordered:
            self._numbers[term] = known.setdefault(self._spell(term), len(known))

        # The one condition that each term is part of, or None if there are several.
        self._condition: dict[Term, Term | None] = {term: term for term in conditions}
        for term in reversed(ordered):
            for operand in all_operands(term):
                condition = self._condition[term]
                if self._condition.setdefault(operand, condition) is not condition:
                    self._condition[operand] = None
        self._in_all = Counter(self._numbers.values())
        self._in_one = Counter((self._numbers[term], self._condition[term]) for term in ordered)

    def paths_meet(self, first: Term, second: Term) -> bool:
        """Whether the paths to these go through two terms that are spelt alike."""
        steps = {self._numbers[step]: step for step in _path_to(first)}
        return any(steps.get(self._numbers[step], step) is not step for step in _path_to(second))

    def is_repeated(self, term: Term) -> bool:
        """Whether another term that is spelt like it may be part of the same condition."""
        number = self._numbers.get(term)
        if number is None:
            return False
        if self._in_one[number, None] > 0:
            return self._in_all[number] > 1
        return self._in_one[number, self._condition[term]] > 1

    def _spell(self, term: Term) -> Hashable:
        if attribute := _attribute_read(term):
            return "attribute", self._numbers[attribute[0]], attribute[1]
        match term:
            case Applied(operation, operands):
                return operation.text, *(self._numbers[operand] for operand in operands)
            case Literal(value) | Named(value=value):
                is_plain = isinstance(term, Literal) or type(value) in (int, float, str, bytes)
                return ("value", value) if is_plain else ("object", id(value))
        return term
