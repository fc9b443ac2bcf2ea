"""Writes terms as one Python lambda that evaluates each shared term at most once."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ._guard_runtime import compile_lambda, once
from ._template import Literal
from ._terms import FRAME, Applied, Frame, Named, Term, certain_operands, count_uses, post_order

# Python's parser takes 200 open brackets, and one level here opens about three.
_MAX_NESTING = 60
# A term that would nest deeper than this is written as a flat series of assignments.
_FLATTEN_PAST = 24

_ONCE = Named("_once", once)


class LambdaSource:
    """`lambda frame, <given>: a and b and ...`, where the caller passes the `given` terms' values.

    A shared term is assigned to a variable where it is sure to run. One that is first needed where
    it may be skipped is *deferred*: written once, as a function that remembers its result.

    `reads_frame` is false if the body has no use for `frame`.
    """

    def __init__(self, terms: Sequence[Term], given: Sequence[Term] = ()) -> None:
        self._namespace: dict[str, object] = {}
        self._names: dict[Term, str] = {}
        self._taken = {"frame", "__builtins__"}
        self._numbers = itertools.count()
        # Terms whose variable is set at this point of the text.
        self._evaluated = set(given)
        # Those, and the deferred terms that are sure to have been called.
        self._computed = set(given)
        self._deferred: dict[Term, str] = {}
        self._uses = count_uses(terms, self._evaluated)
        self.reads_frame = FRAME in self._uses

        parameters = ["frame", *map(self._name, given)]
        conditions = [self._write_branch(term, 0, may_skip=False) for term in terms]
        if self._deferred:
            conditions.insert(0, f"({', '.join(self._deferred.values())},)")
        self.text = f"lambda {', '.join(parameters)}: {' and '.join(conditions) or 'True'}"

    def compile(self) -> Callable[..., Any]:
        return compile_lambda(self.text, self._namespace)

    def _name(self, term: Term) -> str:
        if term not in self._names:
            stem = term.name if isinstance(term, Named) else ""
            name = stem
            while not name or name in self._taken:
                name = f"{stem}_{next(self._numbers)}"
            self._taken.add(name)
            self._names[term] = name
        return self._names[term]

    def _write_branch(self, term: Term, nesting: int, may_skip: bool) -> str:
        """Writes a term that nothing written earlier in its own branch depends on."""
        if not isinstance(term, Applied) or nesting + term.depth <= _FLATTEN_PAST:
            return self._write(term, nesting, may_skip)
        steps = [
            self._write_shared(step, nesting + 1, may_skip)
            for step in post_order([term], certain_operands, self._computed)
            if isinstance(step, Applied)
        ]
        return f"({', '.join(steps)},)[-1]" if steps else self._write(term, nesting, may_skip)

    def _write(self, term: Term, nesting: int, may_skip: bool) -> str:
        if term in self._evaluated:
            return self._name(term)
        if isinstance(term, Frame):
            return "frame"
        if isinstance(term, Literal):
            return term.text
        if isinstance(term, Named):
            self._namespace[self._name(term)] = term.value
            return self._name(term)
        if self._uses[term] > 1 or term in self._deferred:
            return self._write_shared(term, nesting, may_skip)
        text = self._write_operation(term, nesting, may_skip)
        return text if term.operation.primary else f"({text})"

    def _write_shared(self, term: Applied, nesting: int, may_skip: bool) -> str:
        if not may_skip:
            self._computed.add(term)
        if may_skip or term in self._deferred:
            if term not in self._deferred:
                function = self._remembered(self._write_operation(term, nesting, may_skip=True))
                self._deferred[term] = f"{self._name(term)} := {function}"
            return f"{self._name(term)}()"
        text = f"({self._name(term)} := {self._write_operation(term, nesting, may_skip=False)})"
        self._evaluated.add(term)
        return text

    def _remembered(self, text: str) -> str:
        return f"{self._write(_ONCE, 0, may_skip=False)}(lambda: {text})"

    def _write_operation(self, term: Applied, nesting: int, may_skip: bool) -> str:
        if nesting > _MAX_NESTING:
            raise ValueError("the guard nests `and`, `or`, `if` or `for` too deeply for Python")
        operation = term.operation
        pieces = list(operation.text)
        # In the order of evaluation, where the test of `a if test else b` comes first.
        for position in sorted(range(len(term.operands)), key=operation.may_skip):
            operand = term.operands[position]
            if operation.may_skip(position):
                written = self._write_branch(operand, nesting + 1, may_skip=True)
                written = self._remembered(written) if position in operation.called else written
            else:
                written = self._write(operand, nesting + 1, may_skip)
            dotted = isinstance(operand, Literal) and operation.text[position + 1].startswith(".")
            pieces[position] += f"({written})" if dotted else written
        return "".join(pieces)
