"""Reads one expression template into single operations."""

import ast
import dis
import functools
import io
import string
import tokenize
import unicodedata
from collections.abc import Container, Iterator
from dataclasses import dataclass
from types import CodeType

MAX_TEMPLATE_DEPTH = 100

# Marks an operand in unparsed source. A string literal cannot forge it, as unparse escapes it.
_MARK = "\0"

# Syntax that is taken apart into its operands.
_DIVISIBLE = (
    *(ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.IfExp),
    *(ast.Call, ast.Tuple, ast.List, ast.Set, ast.Dict),
)
# Syntax that needs no parentheses as an operand.
_PRIMARY = (
    ast.Name | ast.Constant | ast.Attribute | ast.Subscript | ast.Call | ast.List | ast.Set
) | ast.Dict


@dataclass(frozen=True)
class Slot:
    """A `{}`: the value of the sub-expression at `index`."""

    index: int


@dataclass(frozen=True)
class Variable:
    """`frame`, a free variable or a builtin."""

    name: str


@dataclass(frozen=True, eq=False)
class Literal:
    value: object
    text: str


@dataclass(frozen=True, eq=False)
class Operation:
    """One piece of syntax, apart from its operands."""

    # Each operand in it is an ast.Name. None for syntax that is not taken apart.
    syntax: ast.expr | None
    # The source before, between and after the operands.
    text: tuple[str, ...]
    operands: tuple["Part", ...]
    # The positions of operands that it takes as functions, and calls if it needs their values.
    called: frozenset[int] = frozenset()

    @property
    def primary(self) -> bool:
        return self.syntax is None or isinstance(self.syntax, _PRIMARY | ast.Tuple)

    def may_skip(self, position: int) -> bool:
        """Whether Python can finish this operation without evaluating that operand."""
        match self.syntax:
            case ast.BoolOp():
                return position > 0
            case ast.Compare():
                return position > 1
            case ast.IfExp():
                return position != 1
        return position in self.called


Part = Slot | Variable | Literal | Operation


@dataclass(frozen=True, eq=False)
class Template:
    root: Part
    # The template as written: text, and the index of a sub-expression for each `{}`.
    pieces: tuple[str | int, ...]
    variables: tuple[str, ...]
    # Whether the text needs no parentheses as any operand, and as an operand of `and`.
    primary: bool
    binds_like_and: bool


@functools.lru_cache(maxsize=1024)
def parse_template(template: str) -> Template:
    """Raises ValueError unless `template` is one expression with well-formed `{}` fields."""
    try:
        return _parse(template.strip())
    except (SyntaxError, ValueError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ValueError(f"expr_template {template[:200]!r} is not valid: {reason}") from None


def _parse(template: str) -> Template:
    pieces = tuple(_split_fields(template))
    prefix = "_slot"
    while prefix in unicodedata.normalize("NFKC", template):
        prefix += prefix
    slots = {f"{prefix}{piece}": Slot(piece) for piece in pieces if isinstance(piece, int)}
    source = "".join(p if isinstance(p, str) else f" {prefix}{p} " for p in pieces).strip()
    tree = _parse_expression(source)

    names = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Load]
    if sum(name in slots for name in names) != sum(isinstance(piece, int) for piece in pieces):
        raise ValueError("a {} must stand for a value; write {{ and }} for braces in a string")
    if _has_comment(source):
        raise ValueError("a comment would hide the rest of the guard in its inlined_expr")
    # The position of a tuple includes its parentheses, so it never counts as enclosed.
    enclosed = source.startswith("(") and (tree.lineno, tree.col_offset) != (1, 0)
    passes_through = isinstance(tree, ast.Name) and tree.id in slots
    loose = isinstance(tree, ast.IfExp | ast.Lambda | ast.Tuple) or (
        isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.Or)
    )
    reader = _Reader(slots)
    return Template(
        root=reader.read(tree),
        pieces=pieces,
        variables=tuple(reader.variables),
        primary=enclosed or (isinstance(tree, _PRIMARY) and not passes_through),
        binds_like_and=enclosed or not loose,
    )


def _split_fields(template: str) -> Iterator[str | int]:
    automatic = numbered = 0
    for text, field, spec, conversion in string.Formatter().parse(template):
        if text:
            yield text
        if field is None:
            continue
        if spec or conversion or not (field == "" or field.isdecimal()):
            raise ValueError("a field is {} or {0}; write {{ and }} for other braces")
        yield int(field) if field else automatic
        numbered += bool(field)
        automatic += not field
        if automatic and numbered:
            raise ValueError("it mixes {} with numbered fields")


def _parse_expression(source: str) -> ast.expr:
    too_deep = f"it nests more than {MAX_TEMPLATE_DEPTH} deep; split it into sub-expressions"
    try:
        tree = ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError):  # The parser reports a full stack as either.
        raise ValueError(too_deep) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_TEMPLATE_DEPTH + 1):
        if any(isinstance(n, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await) for n in level):
            raise ValueError("a guard cannot use :=, yield or await")
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise ValueError(too_deep)


def _has_comment(source: str) -> bool:
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return "#" in source and any(token.type == tokenize.COMMENT for token in tokens)


def is_plain_tuple(node: ast.expr | None) -> bool:
    """Whether it is a tuple display with one item for each operand."""
    return isinstance(node, ast.Tuple) and not any(isinstance(e, ast.Starred) for e in node.elts)


class _Reader:
    def __init__(self, slots: dict[str, Slot]) -> None:
        self._slots = slots
        self.variables: dict[str, None] = {}

    def read(self, node: ast.expr) -> Part:
        match node:
            case ast.Name(name):
                return self._read_name(name)
            case ast.Constant(value):
                return Literal(value, ast.unparse(node))
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return Literal(-number, f"({ast.unparse(node)})")
        if not isinstance(node, _DIVISIBLE):
            return self._read_whole(node)
        remover = _OperandRemover()
        remover.generic_visit(node)
        pieces = ast.unparse(node).split(_MARK)
        operands = [self.read(remover.operands[int(index)]) for index in pieces[1::2]]
        literals = [operand for operand in operands if isinstance(operand, Literal)]
        if is_plain_tuple(node) and len(literals) == len(operands):
            pieces[1::2] = [literal.text for literal in literals]
            return Literal(tuple(literal.value for literal in literals), "".join(pieces))
        return Operation(node, tuple(pieces[::2]), tuple(operands))

    def _read_name(self, name: str) -> Slot | Variable:
        if name in self._slots:
            return self._slots[name]
        self.variables[name] = None
        return Variable(name)

    def _read_whole(self, node: ast.expr) -> Operation:
        """A comprehension, lambda or f-string becomes a function of the names that it reads.

        No other text is ever written inside it, so its own variables capture nothing.
        """
        called = _call_slots(node, self._slots)
        source = f"({ast.unparse(node)})"
        names = list(dict.fromkeys(_globals_read(compile(f"lambda: {source}", "<guard>", "eval"))))
        if not names:
            return Operation(None, (source,), ())
        text = (f"(lambda {', '.join(names)}: {source})(", *[", "] * (len(names) - 1), ")")
        positions = frozenset(at for at, name in enumerate(names) if name in called)
        return Operation(None, text, tuple(map(self._read_name, names)), positions)


def _call_slots(node: ast.expr, slots: Container[str]) -> set[str]:
    """Makes a call of each slot that `node` may never reach, and gives the names of these."""
    loops = getattr(node, "generators", None)
    certain = loops[0].iter.id if loops and isinstance(loops[0].iter, ast.Name) else None
    names = [name for name in ast.walk(node) if isinstance(name, ast.Name) and name.id in slots]
    called = {name.id for name in names if name.id != certain}
    for name in names:
        if name.id in called:
            name.id += "()"  # which `unparse` writes as it is
    return called


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)


class _OperandRemover(ast.NodeTransformer):
    """Replaces each operand of a node with its number between two marks."""

    def __init__(self) -> None:
        self.operands: list[ast.expr] = []

    def visit(self, node: ast.AST) -> ast.AST:
        has_slice = isinstance(node, ast.Tuple) and any(isinstance(e, ast.Slice) for e in node.elts)
        if has_slice or isinstance(node, ast.Starred | ast.Slice) or not isinstance(node, ast.expr):
            return self.generic_visit(node)
        self.operands.append(node)
        return ast.Name(f"{_MARK}{len(self.operands) - 1}{_MARK}", ast.Load())
