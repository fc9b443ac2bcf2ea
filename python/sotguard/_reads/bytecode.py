"""Lists what one code object does with its variables, as uses of paths such as `cfg.opts["x"]`.

The scan runs the bytecode once, forwards, on a stack of symbols. It knows the few instructions
that extend a path, call it or store to it. Every other instruction reads its operands whole, so
an unknown one can cost precision but cannot hide a read.
"""

from __future__ import annotations

import dis
import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from types import CodeType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary


class Root(enum.Enum):
    GLOBAL = enum.auto()
    LOCAL = enum.auto()
    CELL = enum.auto()
    MODULE = enum.auto()  # imported inside the function, with a leading dot per level
    CODE = enum.auto()  # a nested function or class body


class Step(NamedTuple):
    is_attribute: bool
    key: Any


COMPUTED_ITEM = Step(False, object())


@dataclass(frozen=True)
class Path:
    root: Root
    name: Any
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> Path:
        return Path(self.root, self.name, (*self.steps, step))


@dataclass(frozen=True, eq=False)
class Constant:
    value: Any


@dataclass(frozen=True)
class _Updated:
    """The result of `path <op> ...`. Stored straight back, it does not count as a read."""

    path: Path
    in_place: bool


# What a stack slot may hold, over all the branches that lead to it. None is anything else.
Operand = tuple[Path | Constant | _Updated | None, ...]
_UNKNOWN: Operand = (None,)
_NULL: Operand = ()


class Action(enum.Enum):
    READ = enum.auto()
    READ_ANY_ATTRIBUTE = enum.auto()
    RETURN = enum.auto()
    COMPARE_IDENTITY = enum.auto()
    TEST_KEY = enum.auto()  # `detail in path`
    CALL = enum.auto()  # with the Arguments `detail`
    BIND = enum.auto()  # to the variable at the Path `detail`
    ASSIGN = enum.auto()  # or delete
    UPDATE = enum.auto()  # assign a function of the old value
    MUTATE = enum.auto()


WRITES = (Action.ASSIGN, Action.UPDATE, Action.MUTATE)


@dataclass(frozen=True)
class Use:
    action: Action
    path: Path
    detail: Any = None


@dataclass(frozen=True)
class Arguments:
    positional: tuple[Operand, ...] = ()
    keywords: dict[str, Operand] = field(default_factory=dict)
    # The made-up local variable that stands for what the call returns.
    result: Path | None = None


def paths_in(operand: Operand) -> Iterator[Path]:
    return (symbol for symbol in operand if isinstance(symbol, Path))


def item_step(key: Operand) -> Step:
    """The step that subscripts with `key`."""
    match key:
        case (Constant(value),) if not isinstance(value, slice):
            return Step(False, value)
    return COMPUTED_ITEM


_scanned: WeakKeyDictionary[CodeType, tuple[Use, ...]] = WeakKeyDictionary()


def uses_in(code: CodeType) -> tuple[Use, ...]:
    """Every use that `code` itself makes. Nested code appears as paths from `Root.CODE`."""
    uses = _scanned.get(code)
    if uses is None:
        uses = _scanned[code] = _Scan(code).run()
    return uses


_JUMPS = frozenset(dis.hasjrel)
_NEVER_FALL_THROUGH = (
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE",
    "RERAISE",
)
_PUSH_NOTHING = (
    *_NEVER_FALL_THROUGH,
    *("POP_", "STORE_", "DELETE_", "JUMP_", "END_FOR", "NOP", "NOT_TAKEN", "EXTENDED_ARG"),
    *("RESUME", "LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD", "DICT_"),
)


class _Scan:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._cells = {*code.co_cellvars, *code.co_freevars}
        self._uses: list[Use] = []
        self._stack: list[Operand] = []
        self._stacks_at_targets: dict[int, list[Operand]] = {}
        self._keyword_names: tuple[str, ...] = ()

    def run(self) -> tuple[Use, ...]:
        for instruction in dis.get_instructions(self._code):
            self._stack = _merge(self._stack, self._stacks_at_targets.pop(instruction.offset, []))
            if instruction.opcode in _JUMPS:
                self._take_jump(instruction)
            if not self._run_known(instruction):
                self._run_unknown(instruction, jump=False)
            if instruction.opname.startswith(_NEVER_FALL_THROUGH):
                if instruction.opcode not in _JUMPS:
                    self._read(*self._stack)
                self._stack = []
        return tuple(self._uses)

    def _take_jump(self, instruction: dis.Instruction) -> None:
        fallthrough = self._stack.copy()
        self._run_unknown(instruction, jump=True)
        target = instruction.argval
        if target > instruction.offset:
            earlier = self._stacks_at_targets.get(target, [])
            self._stacks_at_targets[target] = _merge(earlier, self._stack)
        else:
            self._read(*self._stack)
        self._stack = fallthrough

    def _run_unknown(self, instruction: dis.Instruction, jump: bool) -> None:
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=jump)
        if instruction.opname.startswith(_PUSH_NOTHING):
            popped = max(-effect, 0)
        elif instruction.opname.startswith(("LOAD_", "BUILD_")):
            popped = max(1 - effect, 0)
        else:
            popped = max(1 - effect, 1)
        self._read(*self._pop_many(popped))
        self._stack += [_UNKNOWN] * (popped + effect)

    def _run_known(self, instruction: dis.Instruction) -> bool:
        value = instruction.argval
        push, pop = self._stack.append, self._pop
        match instruction.opname:
            case "LOAD_CONST" if isinstance(value, CodeType):
                push((Path(Root.CODE, value),))
            case "LOAD_CONST" | "LOAD_SMALL_INT" | "LOAD_COMMON_CONSTANT":
                push((Constant(value),))
            case "PUSH_NULL":
                push(_NULL)
            case "LOAD_GLOBAL" | "LOAD_NAME":
                self._push_null_if_due(instruction, results=1)
                push((Path(Root.GLOBAL, value),))
            case "LOAD_DEREF" | "LOAD_CLASSDEREF":
                push((Path(Root.CELL, value),))
            case "LOAD_FROM_DICT_OR_GLOBALS" | "LOAD_FROM_DICT_OR_DEREF" as opname:
                self._read(pop())
                push((Path(Root.CELL if opname.endswith("DEREF") else Root.GLOBAL, value),))
            case opname if opname.startswith(("LOAD_FAST", "STORE_FAST")):
                self._move_locals(opname, value if isinstance(value, tuple) else (value,))
            case "LOAD_ATTR" | "LOAD_METHOD":
                push(self._extend(pop(), Step(True, value)))
                self._push_null_if_due(instruction, results=0)
            case "BINARY_SUBSCR" | "BINARY_OP" if instruction.argrepr in ("", "[]"):
                push(self._pop_item())
            case "BINARY_OP":
                self._operate(in_place=instruction.argrepr.endswith("="))
            case "GET_ITER" | "UNPACK_SEQUENCE":  # an iterator stands for any of its items
                container = pop()
                self._read(container)
                count = 1 + dis.stack_effect(instruction.opcode, instruction.arg)
                self._stack += [self._extend(container, COMPUTED_ITEM)] * count
            case "FOR_ITER":
                self._stack += [pop()] * 2
            case "IMPORT_NAME":
                self._import(value)
            case "IMPORT_FROM":
                module = pop()
                push(module)
                push(self._extend(module, Step(True, value)))
            case "COPY":
                operands = self._pop_many(value)
                self._stack += [*operands, operands[0]]
            case "SWAP":
                operands = self._pop_many(value)
                self._stack += [operands[-1], *operands[1:-1], operands[0]]
            case "MAKE_FUNCTION" | "SET_FUNCTION_ATTRIBUTE":
                function = pop()
                self._read(*self._pop_many(-dis.stack_effect(instruction.opcode, instruction.arg)))
                push(function)
            case "PRECALL":
                pass
            case "KW_NAMES":
                self._keyword_names = self._code.co_consts[instruction.arg or 0]
            case "CALL":
                self._call(value)
            case "CALL_KW":
                self._keyword_names = item_step(pop()).key
                self._call(value)
            case "IS_OP":
                self._compare_identity()
            case "CONTAINS_OP":
                self._test_membership()
            case "RETURN_VALUE":
                self._consume(pop(), Action.RETURN)
            case opname if opname.startswith(("STORE_", "DELETE_")):
                return self._store(opname, value)
            case _:
                return False
        return True

    def _pop(self) -> Operand:
        # An exception handler starts on a stack that the scan has not followed.
        return self._stack.pop() if self._stack else _UNKNOWN

    def _pop_many(self, count: int) -> list[Operand]:
        return [self._pop() for _ in range(count)][::-1]

    def _push_null_if_due(self, instruction: dis.Instruction, results: int) -> None:
        if dis.stack_effect(instruction.opcode, instruction.arg) > results:
            self._stack.append(_NULL)

    def _consume(self, operand: Operand, action: Action, detail: object = None) -> None:
        for symbol in operand:
            if isinstance(symbol, Path):
                self._uses.append(Use(action, symbol, detail))
            elif isinstance(symbol, _Updated):
                self._uses.append(Use(Action.READ, symbol.path))

    def _read(self, *operands: Operand) -> None:
        for operand in operands:
            self._consume(operand, Action.READ)

    def _paths_only(self, operand: Operand) -> Operand:
        self._read(tuple(symbol for symbol in operand if isinstance(symbol, _Updated)))
        return tuple(symbol if isinstance(symbol, Path) else None for symbol in operand)

    def _extend(self, operand: Operand, step: Step) -> Operand:
        paths = self._paths_only(operand)
        return tuple(path.then(step) if isinstance(path, Path) else None for path in paths)

    def _pop_item(self) -> Operand:
        container, key = self._pop_many(2)
        self._read(key)
        return self._extend(container, item_step(key))

    def _move_locals(self, opname: str, names: tuple[str, ...]) -> None:
        verbs = [word for word in opname.split("_") if word in ("LOAD", "STORE")]
        for verb, name in zip(verbs, names, strict=True):
            if verb == "STORE":
                self._consume(self._pop(), Action.BIND, Path(Root.LOCAL, name))
            elif name in self._cells:  # the cell itself, on its way into a closure
                self._stack.append(_UNKNOWN)
            else:
                self._stack.append((Path(Root.LOCAL, name),))

    def _operate(self, in_place: bool) -> None:
        left, right = self._pop_many(2)
        self._read(right)
        paths = list(paths_in(self._paths_only(left)))
        if in_place:
            self._consume(tuple(paths), Action.MUTATE)
        self._stack.append((None, *(_Updated(path, in_place) for path in paths)))

    def _import(self, name: str) -> None:
        level, names = (item_step(operand).key for operand in self._pop_many(2))
        module = name if names else name.partition(".")[0]
        self._stack.append((Path(Root.MODULE, "." * level + module),))

    def _call(self, count: int) -> None:
        # The callee shares two slots with a null or, as for a decorator, with its first argument.
        callee, *arguments = [*filter(None, self._pop_many(count + 2)), _UNKNOWN]
        arguments = arguments[:-1]
        self._read(*arguments)
        split = len(arguments) - len(self._keyword_names)
        keywords = dict(zip(self._keyword_names, arguments[split:], strict=False))
        self._keyword_names = ()
        result = Path(Root.LOCAL, f"<result {len(self._uses)}>")
        self._consume(callee, Action.CALL, Arguments(tuple(arguments[:split]), keywords, result))
        self._stack.append((result,) if any(paths_in(callee)) else _UNKNOWN)

    def _compare_identity(self) -> None:
        left, right = self._pop_many(2)
        against_constant = item_step(left) != COMPUTED_ITEM or item_step(right) != COMPUTED_ITEM
        self._consume(left + right, Action.READ if against_constant else Action.COMPARE_IDENTITY)
        self._stack.append(_UNKNOWN)

    def _test_membership(self) -> None:
        key, container = self._pop_many(2)
        self._read(key)
        step = item_step(key)
        self._consume(
            container, Action.READ if step is COMPUTED_ITEM else Action.TEST_KEY, step.key
        )
        self._stack.append(_UNKNOWN)

    def _store(self, opname: str, name: str) -> bool:
        verb, _, kind = opname.partition("_")
        target: Operand
        match kind:
            case "GLOBAL":
                target = (Path(Root.GLOBAL, name),)
            case "DEREF":
                target = (Path(Root.CELL, name),)
            case "ATTR":
                target = self._extend(self._pop(), Step(True, name))
            case "SUBSCR":
                target = self._pop_item()
            case "SLICE":
                self._read(*self._pop_many(2))
                target = self._extend(self._pop(), COMPUTED_ITEM)
            case _:
                return False
        source = self._pop() if verb == "STORE" else _UNKNOWN
        # `T[i] = T[j] + 1` stores to what looks like the same path, but reads another item.
        updates = {
            symbol.path: symbol
            for symbol in source
            if isinstance(symbol, _Updated)
            and symbol.path in target
            and (symbol.in_place or COMPUTED_ITEM not in symbol.path.steps)
        }
        for path in paths_in(target):
            self._uses.append(Use(Action.UPDATE if path in updates else Action.ASSIGN, path))
        source = tuple(symbol for symbol in source if symbol not in updates.values())
        if kind == "DEREF":
            self._consume(source, Action.BIND, target[0])
        else:
            self._read(source)
        return True


def _merge(first: list[Operand], second: list[Operand]) -> list[Operand]:
    """The stack where two branches meet, aligned from the top."""
    if not first or not second:
        return first or second
    slots = zip_longest(reversed(first), reversed(second), fillvalue=_UNKNOWN)
    return [tuple(dict.fromkeys(one + other)) for one, other in slots][::-1]
