"""The native node for one operation, wherever a node means exactly what the Python means."""

import ast
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from . import _core
from ._template import Literal, Operation
from ._terms import Applied, Frame, Named, Term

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


def node_maker(term: Applied) -> MakeNode | None:
    """None if the operation must run as Python."""
    return (
        _operator(term)
        or _relation(term)
        or _builtin_call(term)
        or _method_call(term)
        or _display(term)
    )


def arguments_of(term: Term, function: object) -> Sequence[Term] | None:
    """The arguments, if the term calls `function` with plain positional ones."""
    match _positional_call(term):
        case [Named(value=callee), *operands] if callee is function:
            return operands
    return None


def _syntax(syntax: str, operands: Sequence[Term], callee: object = None) -> MakeNode:
    return lambda nodes: _core.SyntaxExprNode(syntax, [nodes[term] for term in operands], callee)


def _operator(term: Applied) -> MakeNode | None:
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
                return lambda nodes: _core.ItemExprNode(nodes[value], _core.ConstantExprNode(part))
        case ast.Attribute(attr=name), [value]:
            return lambda nodes: _core.AttributeExprNode(nodes[value], name)
        case ast.UnaryOp(op=unary), [value]:
            return lambda nodes: _core.UnaryExprNode(nodes[value], OPERATORS[type(unary)])
        case ast.BinOp(op=binary) | ast.Compare(ops=[binary]), [lhs, rhs]:
            if symbol := OPERATORS.get(type(binary)):
                return lambda nodes: _core.BinaryExprNode(nodes[lhs], nodes[rhs], symbol)
    return None


def _relation(term: Applied) -> MakeNode | None:
    match term.operation.syntax, term.operands:
        case ast.Compare(ops=[test]), [lhs, rhs] if symbol := _RELATIONS.get(type(test)):
            if isinstance(test, ast.In | ast.NotIn) and (members := _frozen_members(rhs)):
                return lambda nodes: _core.SyntaxExprNode(
                    symbol, [nodes[lhs], _core.ConstantExprNode(members)]
                )
            return _syntax(symbol, [lhs, rhs])
    return None


def _builtin_call(term: Applied) -> MakeNode | None:
    match _positional_call(term):
        case [Named(value=function), value] if any(function is f for f in (len, type, id)):
            return lambda nodes: _core.CallExprNode(cast(Any, function), [nodes[value]])
        case [Named(value=function), value] if function is bool:
            return lambda nodes: _core.UnaryExprNode(nodes[value], "bool")
        case [Named(value=function), value] if any(
            function is f for f in (callable, list, tuple, str)
        ):
            return _syntax("call", [value], function)
        case [Named(value=function), value, classes] if function is isinstance:
            return _syntax("call", [value, classes], isinstance)
        case [Named(value=function), value, Literal(str(name))] if function is getattr:
            return lambda nodes: _core.AttributeExprNode(nodes[value], name)
        case [Named(value=function), value, Literal(str(name)), *default] if (
            function is getattr or function is hasattr
        ):
            # A trace reads attributes by interned names.
            interned = _core.ConstantExprNode(sys.intern(name))
            return lambda nodes: _core.SyntaxExprNode(
                "call", [nodes[value], interned, *(nodes[each] for each in default)], function
            )
    return None


def _method_call(term: Applied) -> MakeNode | None:
    """`owner.name(constants)`. Python looks the method up before it evaluates other arguments."""
    match _positional_call(term):
        case [Applied(Operation(ast.Attribute(attr=name)), [Applied() as owner]), *arguments]:
            if all(isinstance(argument, Literal | Named) for argument in arguments):
                return _syntax("call", [owner, *arguments], name)
    return None


def _display(term: Applied) -> MakeNode | None:
    match term.operation.syntax:
        case ast.Tuple(items) | ast.List(items) | ast.Set(items) if _any_starred(items):
            return None
        case ast.Tuple():
            return _syntax("tuple", term.operands)
        case ast.List() | ast.Set() as display if (
            literals := _literal_values(term.operands)
        ) is not None:
            cls = list if isinstance(display, ast.List) else set
            return lambda _: _core.SyntaxExprNode("call", [_core.ConstantExprNode(literals)], cls)
        case ast.List():
            as_tuple = _syntax("tuple", term.operands)
            return lambda nodes: _core.SyntaxExprNode("call", [as_tuple(nodes)], list)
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


def _positional_call(term: Term) -> Sequence[Term]:
    """The callee and then the arguments, if the term is a call with plain positional ones."""
    match term:
        case Applied(Operation(ast.Call(args=args, keywords=[])), operands):
            if not _any_starred(args):
                return operands
    return ()
