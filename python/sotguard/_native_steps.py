"""The native node for one operation, wherever a node means exactly what the Python means."""

import ast
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from . import _core
from ._spellings import Spellings
from ._template import Literal, Operation
from ._terms import Applied, Frame, Named, Term, all_operands, post_order

OPERATORS: dict[type[ast.AST], str] = {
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

_RELATIONS: dict[type[ast.AST], str] = {
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}

# Takes the nodes of the term's operands.
MakeNode = Callable[[Mapping[Term, _core.ExprNodeBase]], _core.ExprNodeBase]


class NativeSteps:
    """Which of these terms and their parts have a node.

    The engine gives nodes that are spelt alike one value within a test. Where that could show, by
    an iterator being used up or by identity, the terms are left to Python.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self._spellings = Spellings(terms)
        # Terms whose node is, or reads from, one that another term has too.
        self.merged: set[Term] = set()
        for term in post_order(terms, all_operands):
            if (
                isinstance(term, Applied)
                and (self._spellings.is_repeated(term) or not self.merged.isdisjoint(term.operands))
                and (self._operator(term) or _pure_call(term))
            ):
                self.merged.add(term)

    def maker(self, term: Applied) -> MakeNode | None:
        make_node = self._operator(term) or _pure_call(term) or self._question(term)
        if make_node or not self.merged.isdisjoint(_exposed_operands(term)):
            return make_node
        return _method_call(term) or _construction(term)

    def may_confuse(self, operator: ast.cmpop, lhs: Term, rhs: Term) -> bool:
        """Whether the nodes of a comparison's operands could give one object in place of two."""
        if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE) or (
            isinstance(operator, ast.Eq | ast.NotEq) and _is_dimension(lhs) and _is_dimension(rhs)
        ):
            return False
        return self._spellings.paths_meet(lhs, rhs)

    def _operator(self, term: Applied) -> MakeNode | None:
        match term.operation.syntax, term.operands:
            # Globals have no such case: GlobalVarExprNode would go on to the builtins.
            case ast.Subscript(slice=ast.Name()), [
                Applied(Operation(ast.Attribute(attr="f_locals")), [Frame()]),
                Literal(str(name)),
            ]:
                return lambda _: _core.LocalVarExprNode(name)
            case ast.Subscript(slice=ast.Name()), [value, key]:
                return lambda nodes: _core.ItemExprNode(nodes[value], nodes[key])
            case ast.Subscript(slice=ast.Slice(lower, upper, step)), [value, *bounds]:
                if (given := _literal_values(bounds)) is not None:
                    left = iter(given)
                    part = slice(*(bound and next(left) for bound in (lower, upper, step)))
                    return lambda nodes: _core.ItemExprNode(
                        nodes[value], _core.ConstantExprNode(part)
                    )
            case ast.Attribute(attr=name), [value]:
                return lambda nodes: _core.AttributeExprNode(nodes[value], name)
            case ast.UnaryOp(op=unary), [value]:
                return lambda nodes: _core.UnaryExprNode(nodes[value], OPERATORS[type(unary)])
            case ast.Compare(ops=[test]), [lhs, rhs] if self.may_confuse(test, lhs, rhs):
                return None
            case ast.BinOp(op=binary) | ast.Compare(ops=[binary]), [lhs, rhs]:
                if symbol := OPERATORS.get(type(binary)):
                    return lambda nodes: _core.BinaryExprNode(nodes[lhs], nodes[rhs], symbol)
        return None

    def _question(self, term: Applied) -> MakeNode | None:
        """An operation that gives a bool, and uses up none of its operands that may be merged."""
        match term.operation.syntax, term.operands:
            case ast.Compare(ops=[test]), [lhs, rhs] if type(test) in _RELATIONS:
                searches = isinstance(test, ast.In | ast.NotIn)
                if self.may_confuse(test, lhs, rhs) or (searches and rhs in self.merged):
                    return None
                symbol = _RELATIONS[type(test)]
                if searches and (members := _frozen_members(rhs)) is not None:
                    return lambda nodes: _core.SyntaxExprNode(
                        symbol, [nodes[lhs], _core.ConstantExprNode(members)]
                    )
                return lambda nodes: _core.SyntaxExprNode(symbol, [nodes[lhs], nodes[rhs]])
        match _positional_call(term):
            case [Named(value=function), value, Literal(str(name))] if function is hasattr:
                return lambda nodes: _core.SyntaxExprNode(
                    "call", [nodes[value], _core.ConstantExprNode(sys.intern(name))], hasattr
                )
            case [Named(value=function), _] if function is callable:
                return _syntax("call", term.operands[1:], callable)
            case [Named(value=function), _, _] if function is isinstance:
                return _syntax("call", term.operands[1:], isinstance)
        return None


def arguments_of(term: Term, function: object) -> Sequence[Term] | None:
    """The arguments, if the term calls `function` with plain positional ones."""
    match _positional_call(term):
        case [Named(value=callee), *operands] if callee is function:
            return operands
    return None


def _syntax(syntax: str, operands: Sequence[Term], callee: object = None) -> MakeNode:
    return lambda nodes: _core.SyntaxExprNode(syntax, [nodes[term] for term in operands], callee)


def _pure_call(term: Applied) -> MakeNode | None:
    match _positional_call(term):
        case [Named(value=function), value] if any(function is f for f in (len, type, id)):
            return lambda nodes: _core.CallExprNode(cast(Any, function), [nodes[value]])
        case [Named(value=function), value] if function is bool:
            return lambda nodes: _core.UnaryExprNode(nodes[value], "bool")
        case [Named(value=function), value, Literal(str(name))] if function is getattr:
            return lambda nodes: _core.AttributeExprNode(nodes[value], name)
    return None


def _exposed_operands(term: Applied) -> Sequence[Term]:
    """What a call or a display could use up or pass on."""
    match _positional_call(term):
        case [Applied(Operation(ast.Attribute()), [owner]), *arguments]:
            return [owner, *arguments]
    return term.operands


def _method_call(term: Applied) -> MakeNode | None:
    """`owner.name(constants)`. Python looks the method up before it evaluates other arguments."""
    match _positional_call(term):
        case [Applied(Operation(ast.Attribute(attr=name)), [Applied() as owner]), *arguments]:
            if all(isinstance(argument, Literal | Named) for argument in arguments):
                return _syntax("call", [owner, *arguments], name)
    return None


def _construction(term: Applied) -> MakeNode | None:
    match _positional_call(term):
        case [Named(value=function), value] if any(function is f for f in (list, tuple, str)):
            return _syntax("call", [value], function)
    match term.operation.syntax:
        case ast.Tuple(items) | ast.List(items) if _any_starred(items):
            return None
        case ast.Tuple():
            return _syntax("tuple", term.operands)
        case ast.List():
            as_tuple = _syntax("tuple", term.operands)
            return lambda nodes: _core.SyntaxExprNode("call", [as_tuple(nodes)], list)
        case ast.Set() if _frozen_members(term) is not None:
            in_order = _core.ConstantExprNode(_literal_values(term.operands))
            return lambda _: _core.SyntaxExprNode("call", [in_order], set)
    return None


def _frozen_members(term: Term) -> object:
    """What to search in place of a list or a set of literals, else None."""
    match term:
        case Applied(Operation(ast.List(items) | ast.Set(items) as display), operands):
            members = None if _any_starred(items) else _literal_values(operands)
            is_set = members is not None and isinstance(display, ast.Set)
            return frozenset(members or ()) if is_set else members
    return None


def _literal_values(terms: Sequence[Term]) -> tuple[object, ...] | None:
    values = tuple(term.value for term in terms if isinstance(term, Literal))
    return values if len(values) == len(terms) else None


def _any_starred(items: Sequence[ast.expr]) -> bool:
    return any(isinstance(item, ast.Starred) for item in items)


def _is_dimension(term: Term) -> bool:
    match term:
        case Applied(Operation(ast.Subscript()), [Applied(Operation(ast.Attribute(attr=name))), _]):
            return name == "shape"
    return False


def _positional_call(term: Term) -> Sequence[Term]:
    """The callee and then the arguments, if the term is a call with plain positional ones."""
    match term:
        case Applied(Operation(ast.Call(args=args, keywords=[])), operands):
            if not _any_starred(args):
                return operands
    return ()
