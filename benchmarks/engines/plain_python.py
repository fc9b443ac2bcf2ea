"""One generated Python function that tries every entry, reading each shared path once."""

from typing import Any

from ..harness import Contender, looped
from ..neutral import Chain, Match, Operand, Operation, Path, Scenario


def lookup(scenario: Scenario) -> Contender:
    constants: dict[str, object] = {}
    lines = ["def _lookup(_locals):"]
    for index, chain in enumerate(scenario.chains):
        lines.append(f"    if {_Condition(constants).of(chain)}: return {index}")
    scenario.globals.update(constants)
    exec("\n".join(lines), scenario.globals)
    names = {"lookup": scenario.globals["_lookup"]}
    return looped("Python", "lookup({0})", names, scenario.timed, scenario.near_misses)


class _Condition:
    """Keeps one variable per root and depth, so that the function's frame stays small."""

    def __init__(self, constants: dict[str, object]) -> None:
        self._constants = constants
        self._held: dict[str, Path] = {}

    def of(self, chain: Chain) -> str:
        return " and ".join(
            self._match(test) if isinstance(test, Match) else self._operand(test) for test in chain
        )

    def _match(self, test: Match) -> str:
        path, example = test.path, test.path.example
        if test.kind == "length":
            return f"len({self._keep(path)}) == {len(example)}"
        if test.kind == "value" and (example is None or isinstance(example, bool)):
            return f"{self._read(path)} is {example}"
        exact_type = f"type({self._keep(path)}) is {self._constant(type(example))}"
        if test.kind == "type":
            return exact_type
        value = self._read(path)
        if test.kind == "value":
            return f"{exact_type} and {value} == {example!r}"
        dtype = self._constant(example.dtype)
        shape = list(example.shape) if isinstance(example.shape, list) else tuple(example.shape)
        return (
            f"{exact_type} and ((_dtype := {value}.dtype) is {dtype} or _dtype == {dtype})"
            f" and {value}.shape == {self._constant(shape)}"
        )

    def _operand(self, operand: Operand) -> str:
        if isinstance(operand, Operation):
            left, right = self._operand(operand.left), self._operand(operand.right)
            return f"({left} {operand.operator} {right})"
        return self._read(operand) if isinstance(operand, Path) else repr(operand)

    def _read(self, path: Path) -> str:
        if self._held.get(_variable(path)) is path:
            return _variable(path)
        if path.parent is None:
            return f"_locals[{path.key!r}]" if path.step == "local" else str(path.key)
        parent = self._keep(path.parent)
        return f"{parent}.{path.key}" if path.step == "attribute" else f"{parent}[{path.key!r}]"

    def _keep(self, path: Path) -> str:
        source, variable = self._read(path), _variable(path)
        self._held[variable] = path
        return source if source == variable else f"({variable} := {source})"

    def _constant(self, value: Any) -> str:
        name = f"_constant{id(value)}"
        self._constants[name] = value
        return name


def _variable(path: Path) -> str:
    return f"_{path.key}" if path.parent is None else f"{_variable(path.parent)}_"


def condition_of(operations: Chain, namespace: dict[str, Any]) -> Any:
    """A lambda from the locals to whether all of `operations` hold."""
    return eval(f"lambda _locals: {_Condition(namespace).of(operations)}", namespace)
