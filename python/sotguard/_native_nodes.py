"""Turns terms into guard nodes: native ones where it can, and else calls of compiled Python."""

import ast
import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import TypeGuard

from . import _core
from ._lambda_source import LambdaSource
from ._native_steps import OPERATORS, arguments_of, node_maker
from ._template import Literal, Operation, is_plain_tuple
from ._terms import (
    Applied,
    Frame,
    Named,
    Term,
    all_operands,
    certain_operands,
    conjuncts,
    count_uses,
    post_order,
    reads_a_variable,
)

# The engine would give nodes that are spelt alike one value, which could show: by an iterator
# being used up, by identity, or by the effects of what runs between them.
_apart = _core.SyntaxExprNode.apart


class NativeNodes:
    """The nodes for these terms and their parts."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._exprs: dict[Term, _core.ExprNodeBase] = {}
        # The nodes made so far are sure to evaluate all of those terms but these.
        self._may_be_skipped: set[Term] = set()
        # Nodes that have a term's truth and run no Python term, or None.
        self._truths: dict[Term, _core.ExprNodeBase | None] = {}
        self._is_all_native: dict[Term, bool] = {}
        self._uses = count_uses(terms)
        # Terms that are sure to evaluate a shared sub-expression, itself included.
        self._reach_shared: set[Term] = set()
        for term in post_order(terms, all_operands):
            is_shared = self._is_shared(term) and not reads_a_variable(term)
            if is_shared or not self._reach_shared.isdisjoint(certain_operands(term)):
                self._reach_shared.add(term)

    def guard_nodes(self, term: Term) -> Iterator[_core.GuardNodeBase]:
        """Nodes that all hit exactly when the term is truthy."""
        for condition in conjuncts([term]):
            yield self._condition(condition) or _core.ExprGuardNode(
                self._junction(condition) or self.expr(condition)
            )

    def guard_node(self, guard: _core.GuardBase, term: Term) -> _core.GuardNode:
        return _core.GuardNode(guard, [self.expr(term)])

    def expr(self, root: Term) -> _core.ExprNodeBase:
        for term in post_order([root], self._inputs, self._exprs):
            self._exprs[term] = self._new_expr(term)
        return self._exprs[root]

    def _condition(self, term: Term) -> _core.GuardNodeBase | None:
        """The node that says this more directly than an expression does, if there is one."""
        match term:
            case Applied(Operation(ast.Compare(ops=[operator])), [lhs, rhs]):
                return self._comparison(operator, lhs, rhs)
            case Applied(Operation(ast.UnaryOp(ast.Not())), [negated]):
                match arguments_of(negated, hasattr):
                    case [value, Literal(str(name))]:
                        return self.guard_node(_core.LacksAttributeGuard(name), value)
        match arguments_of(term, isinstance):
            case [value, expected] if (classes := _classes(expected)) is not None:
                # Python rejects a class such as a plain Protocol only once a check gets that far.
                with contextlib.suppress(TypeError):
                    return self.guard_node(_core.InstanceCheckGuard(classes), value)
        return None

    def _comparison(self, operator: ast.cmpop, lhs: Term, rhs: Term) -> _core.GuardNodeBase | None:
        match operator, lhs, rhs:
            case ast.Is(), _, Named(value=cls) if _is_class(cls) and (of := _argument(lhs, type)):
                return self.guard_node(_core.TypeMatchGuard(cls), of)
            case ast.Is(), _, _:
                return _core.AliasGuardNode([self.expr(lhs), self.expr(rhs)])
            case ast.IsNot(), _, _:
                return _core.DistinctGuardNode([self.expr(lhs), self.expr(rhs)])
            case ast.In() | ast.NotIn(), _, Applied(Operation(ast.Call() | None)):
                # It may be a new iterator, which the key guards would refuse to search.
                return None
            case ast.In(), Literal(key), _:
                return self.guard_node(_core.HasKeyGuard(key), rhs)
            case ast.NotIn(), Literal(key), _:
                return self.guard_node(_core.LacksKeyGuard(key), rhs)
            case ast.Eq(), _, Literal(int(length)) if type(length) is int:
                if 0 <= length <= sys.maxsize and (of := _argument(lhs, len)):
                    return self.guard_node(_core.LengthMatchGuard(length), of)
        return None

    def _junction(self, root: Term) -> _core.ExprNodeBase | None:
        """A node with the truth of `or`, `and` or `a < b < c`, under any `not`, if all is native.

        Python terms take what has been evaluated before them, which differs from branch to branch.
        """
        parts = list(post_order([root], _tested_operands, self._truths))
        if root not in self._truths and not any(map(_is_junction, parts)):
            return None
        for term in parts:
            self._truths[term] = self._new_truth(term)
        return self._truths[root]

    def _new_truth(self, term: Term) -> _core.ExprNodeBase | None:
        match term:
            case Applied(Operation(ast.BoolOp(operator)), operands):
                nodes = [node for operand in operands if (node := self._truths[operand])]
                syntax = "or" if isinstance(operator, ast.Or) else "and"
                return (
                    _apart(_core.SyntaxExprNode(syntax, nodes))
                    if len(nodes) == len(operands)
                    else None
                )
            case Applied(Operation(ast.UnaryOp(ast.Not())), [operand]):
                negated = self._truths[operand]
                return negated and _apart(_core.UnaryExprNode(negated, "not"))
            case Applied(Operation(ast.Compare(ops=[_, _, *_] as operators)), operands):
                links = []
                for test, lhs, rhs in zip(operators, operands, operands[1:], strict=False):
                    left, right = self._skippable_expr(lhs), self._skippable_expr(rhs)
                    symbol = OPERATORS.get(type(test))
                    if not (left and right and symbol):
                        return None
                    links.append(_apart(_core.BinaryExprNode(left, right, symbol)))
                return _core.SyntaxExprNode("and", links)
        return self._skippable_expr(term)

    def _skippable_expr(self, root: Term) -> _core.ExprNodeBase | None:
        """None unless the term and all its parts are native."""
        is_native = self._is_all_native
        for term in post_order([root], all_operands, is_native):
            is_native[term] = not isinstance(term, Applied) or (
                all(map(is_native.get, term.operands)) and node_maker(term) is not None
            )
        if not is_native[root]:
            return None
        self._may_be_skipped.update(post_order([root], all_operands, self._exprs))
        return self.expr(root)

    def _new_expr(self, term: Term) -> _core.ExprNodeBase:
        if isinstance(term, Frame):
            return _core.FrameExprNode()
        if isinstance(term, Literal):
            return _core.ConstantExprNode(term.value)
        if isinstance(term, Named):
            return _core.ExternVarExprNode(term.name, term.value)
        make_node = node_maker(term)
        return _apart(make_node(self._exprs)) if make_node else self._python_call(term)

    def _inputs(self, term: Term) -> Sequence[Term]:
        """The terms that need nodes before this one. Python takes in the others, to save calls."""
        operands = certain_operands(term)
        if not isinstance(term, Applied) or node_maker(term):
            return operands
        # Inputs are evaluated first, so the operands beside a shared one are inputs too.
        if not self._reach_shared.isdisjoint(operands):
            return operands
        parts = post_order(
            operands, lambda part: () if self._is_shared(part) else certain_operands(part)
        )
        return list(filter(self._is_shared, parts))

    def _python_call(self, term: Applied) -> _core.ExprNodeBase:
        """Runs the operation as Python, on its inputs and the shared terms that nodes have read.

        Each term gets a function of its own, so the engine never takes two calls for one.
        """
        inputs = {part for part in self._inputs(term) if isinstance(part, Applied)}

        def is_given(part: Term) -> bool:
            is_evaluated = part in self._exprs and part not in self._may_be_skipped
            return part in inputs or (is_evaluated and self._is_shared(part))

        roots = [*certain_operands(term), term]
        parts = post_order(roots, lambda part: () if is_given(part) else all_operands(part))
        given = list(filter(is_given, parts))
        source = LambdaSource([term], given)
        frame = _core.FrameExprNode() if source.reads_frame else _core.ConstantExprNode(None)
        function = source.compile()
        function.__name__ = function.__qualname__ = f"({source.text})"
        return _core.CallExprNode(function, [frame, *(self._exprs[operand] for operand in given)])

    def _is_shared(self, term: Term) -> bool:
        """Whether it is a variable or has several uses."""
        is_reused = self._uses[term] > 1 or reads_a_variable(term)
        return isinstance(term, Applied) and is_reused


def _is_junction(term: Term) -> bool:
    match term:
        case Applied(Operation(ast.BoolOp() | ast.Compare(ops=[_, _, *_]))):
            return True
    return False


def _tested_operands(term: Term) -> Sequence[Term]:
    """The operands of which only the truth counts, if only the term's own does."""
    match term:
        case Applied(Operation(ast.BoolOp() | ast.UnaryOp(ast.Not())), operands):
            return operands
    return ()


def _argument(term: Term, function: object) -> Term | None:
    arguments = arguments_of(term, function) or ()
    return arguments[0] if len(arguments) == 1 else None


def _is_class(value: object) -> TypeGuard[type]:
    # isinstance would believe a proxy's __class__.
    return issubclass(type(value), type)


def _classes(term: Term) -> object:
    """The class or tuple of classes that the term always is, else None."""
    match term:
        case Named(value=value):
            members = value if type(value) is tuple else [value]
            return value if all(map(_is_class, members)) else None
        case Applied(Operation(syntax), operands) if is_plain_tuple(syntax):
            classes = tuple(operand.value for operand in operands if isinstance(operand, Named))
            if len(classes) == len(operands) and all(map(_is_class, classes)):
                return classes
    return None
