"""Finds the Python function whose parameters a builder's arguments are bound to."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from types import CodeType, FunctionType
from typing import Any


def _does_nothing() -> None:
    pass


def _is_plain_function(function: object) -> bool:
    """Whether its code spells out its parameters, as a `functools.wraps` wrapper's need not."""
    if not isinstance(function, FunctionType):
        return False
    forwards = function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return not (forwards and hasattr(function, "__wrapped__"))


def declaring_function(builder: Callable[..., object]) -> FunctionType | None:
    """The builder or the function that it wraps. None for a method, partial or other callable."""
    inner = inspect.unwrap(
        builder, stop=lambda f: not inspect.isfunction(f) or _is_plain_function(f)
    )
    return inner if isinstance(inner, FunctionType) else None


def stand_in_for(builder: Callable[..., object]) -> FunctionType:
    """An empty function with the parameters and the present defaults of any callable."""
    parameters = inspect.signature(builder).parameters.values()

    def of_kind(*kinds: object) -> list[Parameter]:
        return [parameter for parameter in parameters if parameter.kind in kinds]

    def defaults_of(some: list[Parameter]) -> dict[str, Any]:
        return {p.name: p.default for p in some if p.default is not Parameter.empty}

    positional = of_kind(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    keyword_only = of_kind(Parameter.KEYWORD_ONLY)
    rest, options = of_kind(Parameter.VAR_POSITIONAL), of_kind(Parameter.VAR_KEYWORD)
    code = _does_nothing.__code__.replace(
        co_argcount=len(positional),
        co_posonlyargcount=len(of_kind(Parameter.POSITIONAL_ONLY)),
        co_kwonlyargcount=len(keyword_only),
        co_nlocals=len(parameters),
        co_varnames=tuple(p.name for p in positional + keyword_only + rest + options),
        co_flags=_does_nothing.__code__.co_flags
        | inspect.CO_VARARGS * len(rest)
        | inspect.CO_VARKEYWORDS * len(options),
        co_qualname=name_of(builder),
    )
    function = FunctionType(code, {}, argdefs=tuple(defaults_of(positional).values()))
    function.__kwdefaults__ = defaults_of(keyword_only)
    return function


def refresh_defaults(stand_in: FunctionType, builder: Callable[..., object]) -> bool:
    """Give `stand_in` the builder's present defaults, and say whether they had changed."""

    def identities(function: FunctionType) -> list[int]:
        values = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        return [id(value) for value in values]

    present = stand_in_for(builder)
    if identities(present) == identities(stand_in):
        return False
    stand_in.__code__ = present.__code__
    stand_in.__defaults__ = present.__defaults__
    stand_in.__kwdefaults__ = present.__kwdefaults__
    return True


def parameter_names(code: CodeType) -> tuple[str, ...]:
    """Positional parameters, then keyword-only ones, then `*args` and `**kwargs`."""
    variadic = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + variadic.bit_count()]


def name_of(builder: object) -> str:
    return str(getattr(builder, "__qualname__", type(builder).__qualname__))
