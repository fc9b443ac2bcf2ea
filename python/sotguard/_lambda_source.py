"""Writes terms as one Python lambda that evaluates each shared term at most once."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ._template import Literal
from ._terms import FRAME, Applied, Frame, Named, Term, certain_operands, post_order

# Python's parser takes 200 open brackets, and one level here opens up to three.
_MAX_NESTING = 60
# A term that would nest deeper than this is written as a flat series of assignments.
_FLATTEN_PAST = 24

# What a variable holds until its term has been evaluated.
_UNSET = Named("_unset", object())


class LambdaSource:
    """`lambda frame, <given>: a and b and ...`, where the caller passes the `given` terms' values.

    `reads_frame` is false if the body has no use for `frame`.
    """

    def __init__(self, terms: Sequence[Term], given: Sequence[Term] = ()) -> None:
        self._namespace: dict[str, object] = {}
        self._names: dict[Term, str] = {}
        self._taken = {"frame", "__builtins__"}
        self._numbers = itertools.count()
        # Terms whose variable is sure to be set at this point of the text, oldest first.
        self._evaluated: dict[Term, None] = dict.fromkeys(given)
        # Terms whose variable some path sets, and those among them that are tested for _UNSET.
        self._assigned: set[Term] = set()
        self._tested: dict[Term, None] = {}
        self._uses = Counter(terms)
        for term in post_order(terms, _operands, self._evaluated):
            self._uses.update(_operands(term))
        self.reads_frame = FRAME in self._uses

        parameters = ["frame", *map(self._name, given)]
        body = " and ".join([self._write_branch(term, 0) for term in terms]) or "True"
        parameters += [f"{self._name(term)}={self._write(_UNSET, 0)}" for term in self._tested]
        self.text = f"lambda {', '.join(parameters)}: {body}"

    def compile(self) -> Callable[..., Any]:
        try:
            code = compile(self.text, "<guard>", "eval")
        except SyntaxError as error:
            raise ValueError(f"Python cannot compile the guard: {error.msg}") from None
        function: Callable[..., Any] = eval(code, self._namespace)
        return function

    def _name(self, term: Term) -> str:
        if term not in self._names:
            stem = term.name if isinstance(term, Named) else ""
            name = stem
            while not name or name in self._taken:
                name = f"{stem}_{next(self._numbers)}"
            self._taken.add(name)
            self._names[term] = name
        return self._names[term]

    def _write_branch(self, term: Term, nesting: int) -> str:
        """Writes a term that nothing written earlier in its own branch depends on."""
        if not isinstance(term, Applied) or nesting + term.depth <= _FLATTEN_PAST:
            return self._write(term, nesting)
        steps = [
            self._write_assignment(step, nesting + 1)
            for step in post_order([term], certain_operands, self._evaluated)
            if isinstance(step, Applied)
        ]
        return f"({', '.join(steps)},)[-1]" if steps else self._name(term)

    def _write(self, term: Term, nesting: int) -> str:
        if term in self._evaluated:
            return self._name(term)
        if isinstance(term, Frame):
            return "frame"
        if isinstance(term, Literal):
            return term.text
        if isinstance(term, Named):
            self._namespace[self._name(term)] = term.value
            return self._name(term)
        if self._uses[term] > 1:
            return self._write_assignment(term, nesting)
        text = self._write_operation(term, nesting)
        return text if term.operation.primary else f"({text})"

    def _write_assignment(self, term: Applied, nesting: int) -> str:
        name = self._name(term)
        if term in self._assigned:
            self._tested[term] = None
            value = self._write_skippable(lambda: self._write_operation(term, nesting))
            text = f"({name} if {name} is not {self._write(_UNSET, 0)} else ({name} := {value}))"
        else:
            text = f"({name} := {self._write_operation(term, nesting)})"
        self._assigned.add(term)
        self._evaluated[term] = None
        return text

    def _write_operation(self, term: Applied, nesting: int) -> str:
        if nesting > _MAX_NESTING:
            raise ValueError("the guard nests `and`, `or` and `if` too deeply for Python")
        operation = term.operation
        pieces = list(operation.text)
        # In the order of evaluation, where the test of `a if test else b` comes first.
        for position in sorted(range(len(term.operands)), key=operation.may_skip):
            operand = term.operands[position]
            written = self._write_operand(operand, nesting + 1, operation.may_skip(position))
            dotted = isinstance(operand, Literal) and operation.text[position + 1].startswith(".")
            pieces[position] += f"({written})" if dotted else written
        return "".join(pieces)

    def _write_operand(self, term: Term, nesting: int, skippable: bool) -> str:
        if skippable:
            return self._write_skippable(lambda: self._write_branch(term, nesting))
        return self._write(term, nesting)

    def _write_skippable(self, write: Callable[[], str]) -> str:
        """Text that may not run: what it assigns cannot be relied on afterwards."""
        before = len(self._evaluated)
        text = write()
        while len(self._evaluated) > before:
            self._evaluated.popitem()
        return text


def _operands(term: Term) -> Sequence[Term]:
    return term.operands if isinstance(term, Applied) else ()
