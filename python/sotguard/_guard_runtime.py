"""Compiles the source of a guard, with the helpers that it runs on."""

import ast
from collections import defaultdict
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

from ._core import ConstantExprNode, ItemExprNode

# No source can spell it, so no name in a template can hide it.
_FOR_READING = "<for reading>"


def once(compute: Callable[[], object]) -> Callable[[], object]:
    """A function that gives the result of `compute`, which it calls at most once."""
    results: list[object] = []

    def result() -> object:
        if not results:
            results.append(compute())
        return results[0]

    return result


class _WithoutInserting:
    def __init__(self, table: object) -> None:
        self._table = ConstantExprNode(table)

    def __getitem__(self, key: object) -> object:
        return ItemExprNode(self._table, ConstantExprNode(key)).eval({})


def _for_reading(container: object) -> object:
    may_insert = issubclass(type(container), (defaultdict, MappingProxyType))
    return _WithoutInserting(container) if may_insert else container


def compile_lambda(source: str, namespace: dict[str, object]) -> Callable[..., Any]:
    """The function, in which a key that is missing from a `defaultdict` is a KeyError."""
    try:
        tree = ast.parse(source, "<guard>", "eval")
        for node in ast.walk(tree):
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
                helper = ast.copy_location(ast.Name(_FOR_READING, ast.Load()), node)
                node.value = ast.copy_location(ast.Call(helper, [node.value], []), node)
        code = compile(tree, "<guard>", "eval")
    except SyntaxError as error:
        raise ValueError(f"Python cannot compile the guard: {error.msg}") from None
    function: Callable[..., Any] = eval(code, {**namespace, _FOR_READING: _for_reading})
    return function
