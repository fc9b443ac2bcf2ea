"""Compiles the source of a guard, with the helpers that it runs on."""

import ast
from collections.abc import Callable
from typing import Any

from ._core import read_item

# No source can spell it, so no name in a template can hide it.
_READ_ITEM = "<read item>"


def once(compute: Callable[[], object]) -> Callable[[], object]:
    """A function that gives the result of `compute`, which it calls at most once."""
    results: list[object] = []

    def result() -> object:
        if not results:
            results.append(compute())
        return results[0]

    return result


def _read_items_without_inserting(tree: ast.AST) -> None:
    def rewritten(child: object) -> object:
        if not (isinstance(child, ast.Subscript) and isinstance(child.ctx, ast.Load)):
            return child
        helper = ast.copy_location(ast.Name(_READ_ITEM, ast.Load()), child)
        return ast.copy_location(ast.Call(helper, [child.value, child.slice], []), child)

    # Children first, and without recursion: a NodeTransformer would need more stack than `compile`.
    for node in reversed(list(ast.walk(tree))):
        for name, child in ast.iter_fields(node):
            if isinstance(child, list):
                child[:] = map(rewritten, child)
            elif isinstance(child, ast.Subscript):
                setattr(node, name, rewritten(child))


def compile_lambda(source: str, namespace: dict[str, object]) -> Callable[..., Any]:
    """The function, in which a key that is missing from a `defaultdict` is a KeyError."""
    try:
        tree = ast.parse(source, "<guard>", "eval")
        _read_items_without_inserting(tree)
        code = compile(tree, "<guard>", "eval")
    except SyntaxError as error:
        raise ValueError(f"Python cannot compile the guard: {error.msg}") from None
    function: Callable[..., Any] = eval(code, {**namespace, _READ_ITEM: read_item})
    return function
