"""Finds the terms that are spelt alike, whose native nodes the engine would take for one.

Within a condition that could show: by an iterator being used up, by identity, or by a getter's
effects. Between conditions the engine reads a value again once other user code has run.
"""

import ast
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

from ._template import Literal, Operation
from ._terms import Applied, Named, Term, all_operands, conjuncts, post_order


def repeated_terms(terms: Iterable[Term]) -> set[Term]:
    """Those that may be part of one condition with another that is spelt like them."""
    conditions = conjuncts(terms)
    ordered = list(post_order(conditions, all_operands))
    numbers: dict[Term, int] = {}
    known: dict[Hashable, int] = {}
    for term in ordered:
        numbers[term] = known.setdefault(_spell(term, numbers), len(known))

    # The one condition that each term is part of, or None if there are several.
    homes: dict[Term, Term | None] = {term: term for term in conditions}
    for term in reversed(ordered):
        for operand in all_operands(term):
            if homes.setdefault(operand, homes[term]) is not homes[term]:
                homes[operand] = None

    in_all = Counter(numbers.values())
    in_one = Counter((numbers[term], homes[term]) for term in ordered)
    return {
        term
        for term, number in numbers.items()
        if (in_all[number] if homes[term] is None else in_one[number, homes[term]]) > 1
    }


def _spell(term: Term, numbers: Mapping[Term, int]) -> Hashable:
    match term:
        case Applied(Operation(ast.Attribute(attr=name)), [owner]):
            return "attribute", numbers[owner], name
        case Applied(Operation(ast.Call()), [Named(value=callee), owner, Literal(str(name))]) if (
            callee is getattr
        ):
            return "attribute", numbers[owner], name
        case Applied(operation, operands):
            return operation.text, *(numbers[operand] for operand in operands)
        case Literal() | Named():
            # The engine takes some equal constants for one, and it is harmless to suspect them all.
            return "constant"
    return term
