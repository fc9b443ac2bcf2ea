"""Turns terms into native nodes, wherever a node means exactly what the Python means."""

import ast
import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from operator import methodcaller
from typing import Any, TypeGuard, cast

from . import _core
from ._lambda_source import LambdaSource
from ._spellings import Spellings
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

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.UAdd: "+",
    ast.USub: "-",
    ast.Invert: "~",
    ast.Not: "not",
}

# Called once the operands have their nodes.
_MakeNode = Callable[[], _core.ExprNodeBase]


class NativeNodes:
    """The nodes for these terms and their parts.

    The engine gives nodes that are spelt alike one value within a test. Where that could show, by
    an iterator being used up or by identity, the terms are left to Python.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        # The terms that are sure to be evaluated by the nodes made so far.
        self._exprs: dict[Term, _core.ExprNodeBase] = {}
        self._spellings = Spellings(terms)
        self._uses = count_uses(terms)
        # Terms whose node is, or reads from, one that another term has too.
        self._merged: set[Term] = set()
        # Terms that are sure to evaluate a shared sub-expression, itself included.
        self._reach_shared: set[Term] = set()
        for term in post_order(terms, all_operands):
            if (
                isinstance(term, Applied)
                and (
                    self._spellings.is_repeated(term) or not self._merged.isdisjoint(term.operands)
                )
                and (self._operator(term) or self._builtin_call(term))
            ):
                self._merged.add(term)
            is_shared = self._is_shared(term) and not reads_a_variable(term)
            if is_shared or not self._reach_shared.isdisjoint(certain_operands(term)):
                self._reach_shared.add(term)

    def guard_nodes(self, term: Term) -> Iterator[_core.GuardNodeBase]:
        """Nodes that all hit exactly when the term is truthy."""
        for condition in conjuncts([term]):
            yield from self._condition(condition) or [_core.ExprGuardNode(self.expr(condition))]

    def guard_node(self, guard: _core.GuardBase, term: Term) -> _core.GuardNode:
        return _core.GuardNode(guard, [self.expr(term)])

    def expr(self, root: Term) -> _core.ExprNodeBase:
        for term in post_order([root], self._inputs, self._exprs):
            self._exprs[term] = self._new_expr(term)
        return self._exprs[root]

    def _condition(self, term: Term) -> list[_core.GuardNodeBase]:
        """The nodes that say this more directly than an expression does, if there are any."""
        match term:
            case Applied(Operation(ast.Compare(ops=operators)), operands):
                return self._comparisons(operators, operands)
            case Applied(Operation(ast.UnaryOp(ast.Not())), [negated]):
                match _arguments(negated, hasattr):
                    case [value, Literal(str(name))]:
                        return [self.guard_node(_core.LacksAttributeGuard(name), value)]
        match _arguments(term, hasattr):
            case [value, Literal(str(name))]:
                attribute = _core.AttributeExprNode(self.expr(value), name)
                return [_core.GuardNode(_core.GuardGroup([]), [attribute])]
        match _arguments(term, isinstance):
            case [value, expected] if (classes := _classes(expected)) is not None:
                # Python rejects a class such as a plain Protocol only once a check gets that far.
                with contextlib.suppress(TypeError):
                    return [self.guard_node(_core.InstanceCheckGuard(classes), value)]
        return []

    def _comparisons(
        self, operators: Sequence[ast.cmpop], operands: Sequence[Term]
    ) -> list[_core.GuardNodeBase]:
        """A node for each link of `a < b < c`, or none if any link has no node."""
        known = len(self._exprs)
        links = zip(operators, operands, operands[1:], strict=False)
        nodes = [node for link in links if (node := self._comparison(*link)) is not None]
        if len(nodes) == len(operators):
            return nodes
        while len(self._exprs) > known:
            self._exprs.popitem()
        return []

    def _comparison(self, operator: ast.cmpop, lhs: Term, rhs: Term) -> _core.GuardNodeBase | None:
        if self._may_confuse(operator, lhs, rhs):
            return None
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
        if symbol := _OPERATORS.get(type(operator)):
            return _core.ExprGuardNode(_core.BinaryExprNode(self.expr(lhs), self.expr(rhs), symbol))
        return None

    def _new_expr(self, term: Term) -> _core.ExprNodeBase:
        if isinstance(term, Frame):
            return _core.FrameExprNode()
        if isinstance(term, Literal):
            return _core.ConstantExprNode(term.value)
        if isinstance(term, Named):
            return _core.ExternVarExprNode(term.name, term.value)
        make_node = self._native(term)
        return make_node() if make_node else self._python_call(term)

    def _native(self, term: Applied) -> _MakeNode | None:
        return self._operator(term) or self._builtin_call(term) or self._method_call(term)

    def _inputs(self, term: Term) -> Sequence[Term]:
        """The terms that need nodes before this one. Python takes in the others, to save calls."""
        operands = certain_operands(term)
        if not isinstance(term, Applied) or self._native(term):
            return operands
        # Inputs are evaluated first, so the operands beside a shared one are inputs too.
        if not self._reach_shared.isdisjoint(operands) and self._merged.isdisjoint(operands):
            return operands
        parts = post_order(
            operands, lambda part: () if self._is_shared(part) else certain_operands(part)
        )
        return list(filter(self._is_shared, parts))

    def _may_confuse(self, operator: ast.cmpop, lhs: Term, rhs: Term) -> bool:
        """Whether the nodes of a comparison's operands could give one object in place of two."""
        if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE) or (
            isinstance(operator, ast.Eq | ast.NotEq) and _is_dimension(lhs) and _is_dimension(rhs)
        ):
            return False
        return self._spellings.paths_meet(lhs, rhs)

    def _operator(self, term: Applied) -> _MakeNode | None:
        exprs = self._exprs
        match term.operation.syntax, term.operands:
            # Globals have no such case: GlobalVarExprNode would go on to the builtins.
            case ast.Subscript(slice=ast.Name()), [
                Applied(Operation(ast.Attribute(attr="f_locals")), [Frame()]),
                Literal(str(name)),
            ]:
                return lambda: _core.LocalVarExprNode(name)
            case ast.Subscript(slice=ast.Name()), [value, key]:
                return lambda: _core.ItemExprNode(exprs[value], exprs[key])
            case ast.Attribute(attr=name), [value]:
                return lambda: _core.AttributeExprNode(exprs[value], name)
            case ast.UnaryOp(op=unary), [value]:
                return lambda: _core.UnaryExprNode(exprs[value], _OPERATORS[type(unary)])
            case ast.Compare(ops=[test]), [lhs, rhs] if self._may_confuse(test, lhs, rhs):
                return None
            case ast.BinOp(op=binary) | ast.Compare(ops=[binary]), [lhs, rhs]:
                if symbol := _OPERATORS.get(type(binary)):
                    return lambda: _core.BinaryExprNode(exprs[lhs], exprs[rhs], symbol)
        return None

    def _builtin_call(self, term: Applied) -> _MakeNode | None:
        exprs = self._exprs
        match _positional_call(term):
            case [Named(value=function), value] if any(function is f for f in (len, type, id)):
                return lambda: _core.CallExprNode(cast(Any, function), [exprs[value]])
            case [Named(value=function), value] if function is bool:
                return lambda: _core.UnaryExprNode(exprs[value], "bool")
            case [Named(value=function), value, Literal(str(name))] if function is getattr:
                return lambda: _core.AttributeExprNode(exprs[value], name)
        return None

    def _method_call(self, term: Applied) -> _MakeNode | None:
        """`owner.name(literals)`, with no Python frame around it."""
        match _positional_call(term):
            case [Applied(Operation(ast.Attribute(attr=name)), [Applied() as owner]), *operands]:
                literals = [operand.value for operand in operands if isinstance(operand, Literal)]
                if len(literals) == len(operands) and owner not in self._merged:
                    call = methodcaller(name, *literals)
                    return lambda: _core.CallExprNode(call, [self._exprs[owner]])
        return None

    def _python_call(self, term: Applied) -> _core.ExprNodeBase:
        """Runs the operation as Python, on its inputs and the shared terms that nodes have read.

        Each term gets a function of its own, so the engine never takes two calls for one.
        """
        inputs = {part for part in self._inputs(term) if isinstance(part, Applied)}

        def is_given(part: Term) -> bool:
            return part in inputs or (part in self._exprs and self._is_shared(part))

        roots = [*certain_operands(term), term]
        parts = post_order(roots, lambda part: () if is_given(part) else all_operands(part))
        given = list(filter(is_given, parts))
        source = LambdaSource([term], given)
        frame = _core.FrameExprNode() if source.reads_frame else _core.ConstantExprNode(None)
        function = source.compile()
        function.__name__ = function.__qualname__ = f"({source.text})"
        return _core.CallExprNode(function, [frame, *(self._exprs[operand] for operand in given)])

    def _is_shared(self, term: Term) -> bool:
        """Whether it is a variable or has several uses, and its node is its own."""
        is_reused = self._uses[term] > 1 or reads_a_variable(term)
        return isinstance(term, Applied) and is_reused and term not in self._merged


def _is_dimension(term: Term) -> bool:
    match term:
        case Applied(Operation(ast.Subscript()), [Applied(Operation(ast.Attribute(attr=name))), _]):
            return name == "shape"
    return False


def _positional_call(term: Term) -> Sequence[Term]:
    """The callee and then the arguments, if the term is a call with plain positional ones."""
    match term:
        case Applied(Operation(ast.Call(args=args, keywords=[])), operands):
            if not any(isinstance(arg, ast.Starred) for arg in args):
                return operands
    return ()


def _arguments(term: Term, function: object) -> Sequence[Term] | None:
    """The arguments, if the term calls `function` with plain positional ones."""
    match _positional_call(term):
        case [Named(value=callee), *operands] if callee is function:
            return operands
    return None


def _argument(term: Term, function: object) -> Term | None:
    arguments = _arguments(term, function) or ()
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
