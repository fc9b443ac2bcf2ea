"""Text for people: reprs, access paths, listings of trees, and Graphviz drawings."""

from __future__ import annotations

import functools
import reprlib
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from . import _core
from ._core import ExprNodeBase, GuardBase, GuardNodeBase, GuardTree

_PATH_CHARS = 600
_VALUE_CHARS = 200
_LIST_ITEMS = 12
_MAX_INDENT = 40
_DOT_LINE_CHARS = 100


class NamedReference(weakref.ref[Any]):
    """A call of it is spelt as the name of its referent."""

    name: str


def _clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = (limit - len(" ... ")) // 2
    return f"{text[:half]} ... {text[-half:]}"


def _first_few(texts: Iterable[str], count: int) -> list[str]:
    shown = list(islice(texts, _LIST_ITEMS))
    return [*shown, f"... {count - len(shown)} more"] if count > len(shown) else shown


class _BriefRepr(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3
        self.maxtuple = self.maxlist = self.maxset = self.maxfrozenset = _LIST_ITEMS
        self.maxstring = self.maxother = _VALUE_CHARS

    def repr1(self, x: Any, level: int) -> str:
        try:
            if issubclass(type(x), type):
                return str(x.__qualname__)
            if hasattr(type(x), "__dlpack__") and not isinstance(x, np.generic):
                return f"<{type(x).__name__} of shape {tuple(x.shape)}, {x.dtype}>"
            return super().repr1(x, level)
        except Exception:
            return object.__repr__(x)

    def repr_dict(self, x: dict[Any, Any], level: int) -> str:
        # reprlib sorts the keys, but their order can be the very reason for a miss.
        if x and level <= 0:
            return "{...}"
        items = (f"{self.repr1(k, level - 1)}: {self.repr1(v, level - 1)}" for k, v in x.items())
        return "{" + ", ".join(_first_few(items, len(x))) + "}"


_BRIEF = _BriefRepr()


@reprlib.recursive_repr()
def brief_repr(value: object) -> str:
    """One short line, whatever the value's size and whatever its `__repr__` does."""
    lines = _BRIEF.repr(value).splitlines()
    return _clip(" ".join(line.strip() for line in lines), _VALUE_CHARS)


def attribute_path(owner: str, name: object) -> str:
    if isinstance(name, str) and name.isidentifier():
        return f"{owner}.{name}"
    return f"getattr({owner}, {brief_repr(name)})"


def _function_name(function: object) -> str:
    try:
        return str(function.__qualname__)  # type: ignore[attr-defined]
    except Exception:
        return brief_repr(function)


class _Paths:
    """Spells each expression and guard once, so that depth and sharing cost only linear time."""

    def __init__(self) -> None:
        # Holding the node keeps its id unique.
        self._spelt: dict[int, tuple[ExprNodeBase, str]] = {}
        self.guard = functools.cache(guard_repr)

    def __call__(self, root: ExprNodeBase) -> str:
        stack = [root]
        while stack:
            node = stack.pop()
            if id(node) in self._spelt:
                continue
            if waiting := [each for each in node.operands if id(each) not in self._spelt]:
                stack += [node, *waiting]
            else:
                self._spelt[id(node)] = node, _clip(self._spell(node), _PATH_CHARS)
        return self._text(root)

    def _text(self, node: ExprNodeBase) -> str:
        return self._spelt[id(node)][1]

    def _tight(self, node: ExprNodeBase) -> str:
        text = self._text(node)
        is_operator = isinstance(node, _core.BinaryExprNode | _core.UnaryExprNode)
        return f"({text})" if is_operator or text.startswith("-") else text

    def _spell(self, node: ExprNodeBase) -> str:
        operands = node.operands
        match node:
            case _core.AttributeExprNode() | _core.FieldExprNode():
                return attribute_path(self._tight(operands[0]), node.name)
            case _core.ItemExprNode():
                return f"{self._tight(operands[0])}[{self._text(operands[1])}]"
            case _core.BinaryExprNode():
                return f"{self._tight(operands[0])} {node.name} {self._tight(operands[1])}"
            case _core.UnaryExprNode(name="bool"):
                return f"bool({self._text(operands[0])})"
            case _core.UnaryExprNode(name="not" | "!"):
                return f"not {self._tight(operands[0])}"
            case _core.UnaryExprNode():
                return f"{node.name}{self._tight(operands[0])}"
            case _core.CallExprNode(value=NamedReference(name=name)):
                return name
            case _core.CallExprNode():
                return f"{_function_name(node.value)}({', '.join(map(self._text, operands))})"
            case _core.FrameExprNode():
                return "frame"
            case _core.LocalVarExprNode() | _core.GlobalVarExprNode() | _core.ExternVarExprNode():
                return str(node.name)
            case _:
                return brief_repr(node.value)


def stringify_expr(node: ExprNodeBase) -> str:
    return _Paths()(node)


def expr_repr(node: ExprNodeBase) -> str:
    return f"{type(node).__name__}({stringify_expr(node)})"


def guard_repr(guard: GuardBase) -> str:
    return f"{type(guard).__name__}({', '.join(_guard_arguments(guard))})"


def _guard_arguments(guard: GuardBase) -> Iterable[str]:
    expected = guard.expected
    match guard:
        case _core.GuardGroup():
            return ["[" + ", ".join(_first_few(map(guard_repr, expected), len(expected))) + "]"]
        case _core.LambdaGuard():
            return [_function_name(expected)]
        case _core.TensorMatchGuard():
            return (f"{name}={brief_repr(value)}" for name, value in expected.items())
        case _core.IsNotDenseTensorHoldAllocationMatchGuard():
            return []
        case (
            _core.FloatCloseGuard()
            | _core.AttributeMatchGuard()
            | _core.LayerMatchGuard()
            | _core.ShapeMatchGuard()
            | _core.NumPyArrayShapeMatchGuard()
        ):
            return map(brief_repr, expected)
        case _:
            return [brief_repr(expected)]


def flattened(guard: GuardBase) -> Sequence[GuardBase]:
    """A group's members, or else the guard alone."""
    return tuple(guard.expected) if isinstance(guard, _core.GuardGroup) else (guard,)


def _condition(node: GuardNodeBase, guard: GuardBase, paths: _Paths) -> str:
    """What `node` asks, where `guard` is its guard or one member of its group."""
    exprs = node.exprs
    subjects = _first_few(map(paths, exprs), len(exprs))
    match node:
        case _core.ExprGuardNode():
            return subjects[0]
        case _core.DummyGuardNode():
            return str(guard.expected)
        case _core.AliasGuardNode():
            return " is ".join(subjects)
        case _core.DistinctGuardNode():
            return f"distinct({', '.join(subjects)})"
        case _core.TensorDistMetaMatchGuardNode():
            return f"dist_info({subjects[0]}) == {brief_repr(guard.expected)}"
        case _:
            return f"{paths.guard(guard)}.check({', '.join(subjects)})"


def _node_line(node: GuardNodeBase, paths: _Paths) -> str:
    index = node.return_cache_index
    return _condition(node, node.guard, paths) + ("" if index is None else f" -> {index}")


def node_repr(node: GuardNodeBase) -> str:
    children = len(node.next_guard_nodes)
    suffix = f", then {children} more" if children else ""
    return f"{type(node).__name__}({_node_line(node, _Paths())}{suffix})"


def stringify_node(node: GuardNodeBase) -> str:
    """The node, with its children indented below it. A shared node is expanded once."""
    paths = _Paths()
    expanded: dict[int, GuardNodeBase] = {}
    lines = []
    stack = [(node, 0)]
    while stack:
        node, depth = stack.pop()
        line = "  " * min(depth, _MAX_INDENT) + _node_line(node, paths)
        if id(node) not in expanded:
            expanded[id(node)] = node
            stack += [(child, depth + 1) for child in reversed(node.next_guard_nodes)]
        elif node.next_guard_nodes:
            line += " (as above)"
        lines.append(line)
    return "\n".join(lines)


def stringify_tree(tree: GuardTree) -> str:
    paths = _Paths()
    lines = []
    for index, chain in enumerate(tree.chains):
        lines.append(f"entry {index}:")
        lines += [f"  {_condition(node, node.guard, paths)}" for node in chain]
    return "\n".join(lines)


@dataclass(slots=True)
class _Trie:
    """Step 0 is the start. Lists, not linked objects, so that freeing does not recurse."""

    tests: dict[int, tuple[GuardNodeBase, GuardBase]] = field(default_factory=dict)
    children: list[dict[int, int]] = field(default_factory=lambda: [{}])
    entries: dict[int, list[int]] = field(default_factory=dict)

    def add(self, index: int, chain: Sequence[GuardNodeBase], test_ids: list[int]) -> None:
        step = 0
        tests = ((node, guard) for node in chain for guard in flattened(node.guard))
        for test_id, test in zip(test_ids, tests, strict=True):
            step = self.children[step].setdefault(test_id, len(self.children))
            if step == len(self.children):
                self.children.append({})
                self.tests[step] = test
        self.entries.setdefault(step, []).append(index)

    def run_from(self, step: int) -> list[int]:
        """The steps up to the next fork or entry."""
        run = [step]
        while len(self.children[step]) == 1 and step not in self.entries:
            [step] = self.children[step].values()
            run.append(step)
        return run


def _dot_line(text: str) -> str:
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    clipped = _clip(printable, _DOT_LINE_CHARS)
    # Graphviz reads backslash escapes and HTML entities even in a quoted label.
    return clipped.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + "\\l"


def _dot_statements(trie: _Trie) -> Iterator[str]:
    paths = _Paths()
    forks = [("start", 0)]
    while forks:
        parent, step = forks.pop()
        for index in trie.entries.get(step, ()):
            yield f'entry{index} [label="entry {index}", shape=ellipse]'
            yield f"{parent} -> entry{index}"
        for child in trie.children[step].values():
            run = trie.run_from(child)
            lines = _first_few((_condition(*trie.tests[each], paths) for each in run), len(run))
            yield f'tests{child} [label="{"".join(map(_dot_line, lines))}"]'
            yield f"{parent} -> tests{child}"
            forks.append((f"tests{child}", run[-1]))


def to_dot(tree: GuardTree) -> str:
    """The shared decision structure: one box for each run of tests between two forks."""
    trie = _Trie()
    for index, (chain, test_ids) in enumerate(zip(tree.chains, tree._test_ids(), strict=False)):
        trie.add(index, chain, test_ids)
    statements = ['node [shape=box, fontname="monospace"]', "start [shape=point]"]
    statements += _dot_statements(trie)
    return "digraph guards {\n" + "".join(f"  {each};\n" for each in statements) + "}\n"
