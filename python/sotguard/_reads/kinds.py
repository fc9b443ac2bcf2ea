"""Recognises the kinds of value that a trace treats specially."""

import functools
from collections import OrderedDict
from collections.abc import Iterable, MutableMapping
from enum import Enum
from types import (
    BuiltinMethodType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)

import numpy as np

from .._derive import class_attribute, is_mutable_class
from .bytecode import COMPUTED_ITEM, Step
from .places import Place
from .scopes import Package, unwrapped
from .writes import MUTABLE_CONTAINERS, MUTATING_METHODS

_LOOKUP_METHODS = (
    MappingProxyType.get,
    *(
        getattr(mapping, name)
        for mapping in (dict, OrderedDict, MutableMapping)
        for name in ("get", "pop", "setdefault")
    ),
)
_CALLABLE_PARTS: dict[type, tuple[str, ...]] = {
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    functools.singledispatchmethod: ("dispatcher",),
    property: ("fget",),
}
_TENSOR_METADATA = frozenset(("shape", "ndim", "size", "dtype", "itemsize", "nbytes"))


def is_bound_method(value: object) -> bool:
    if not isinstance(value, MethodType | BuiltinMethodType):
        return False
    return not isinstance(value.__self__, ModuleType | None)


def is_mutating_method(value: object, receiver: object) -> bool:
    is_containers = isinstance(receiver, MUTABLE_CONTAINERS) and is_bound_method(value)
    return is_containers and getattr(value, "__name__", None) in MUTATING_METHODS


def is_fixed_part(tensor: Place, step: Step) -> bool:
    """Whether `step` leads to metadata, or to one place among the elements of an array."""
    if step.is_attribute:
        return step.key in _TENSOR_METADATA
    return isinstance(tensor.value, np.ndarray) and step is not COMPUTED_ITEM


def is_called_unseen(name: str, member: object, foreign_bases: Iterable[type]) -> bool:
    """For a special method, an override such as `forward`, or a handler such as `visit_Name`."""
    if not isinstance(member, FunctionType | classmethod | staticmethod | property):
        return False
    if name.startswith("__"):
        return not name.startswith("__annotate")
    stem = name.partition("_")[0]
    return any(name in vars(base) or stem in vars(base) for base in foreign_bases)


def is_worth_reading(cls: type, member: object) -> bool:
    """False for the storage of instances, and for a method that cannot be replaced."""
    if isinstance(member, MethodDescriptorType | WrapperDescriptorType):
        return is_mutable_class(cls)
    return not isinstance(member, MemberDescriptorType | GetSetDescriptorType)


def field_names(instance: object) -> list[str]:
    members = (member for base in type(instance).__mro__ for member in vars(base).values())
    slots = [member.__name__ for member in members if type(member) is MemberDescriptorType]
    has_dict = type(instance).__dictoffset__ != 0
    return [*(vars(instance) if has_dict else ()), *slots]


def function_behind(member: object) -> FunctionType | None:
    """The function that runs when a member of a class is called or, for a property, read."""
    if isinstance(member, classmethod | staticmethod):
        member = member.__func__
    elif isinstance(member, property):
        member = member.fget
    return member if isinstance(member, FunctionType) else None


def callable_parts(value: object, package: Package) -> tuple[str, ...]:
    """The attributes that hold what a wrapper calls."""
    inner = unwrapped(value) if callable(value) else value
    if inner is value or inner not in package:
        return _CALLABLE_PARTS.get(type(value), ())
    is_singledispatch = isinstance(value, FunctionType) and {"dispatch", "registry"} <= {
        *vars(value)
    }
    return ("registry",) if is_singledispatch else ("__wrapped__",)


def stored_step(value: object, step: Step) -> Step:
    """The same step, past the properties of an enum, which would run Python on each hit."""
    if isinstance(value, Enum) and step.is_attribute and step.key in ("name", "value"):
        is_standard = class_attribute(type(value), step.key) is vars(Enum)[step.key]
        return Step(True, f"_{step.key}_") if is_standard else step
    return step


def is_instances_own(cls: type, step: Step) -> bool:
    """Whether the class has this attribute only to give each instance its own."""
    return step.is_attribute and (
        step.key == "__dict__"
        or isinstance(class_attribute(cls, step.key), functools.cached_property)
    )


def is_package(value: object) -> bool:
    return isinstance(value, ModuleType) and "__path__" in vars(value)


def stands_for_instance(place: Place) -> bool:
    """Whether it is a class bound to `self`, for want of the instance."""
    return place.parent is None and isinstance(place.value, type)


def is_lookup_method(holder: object, method: Step) -> bool:
    function = getattr(type(holder), method.key, None) if method.is_attribute else None
    return any(function is lookup for lookup in _LOOKUP_METHODS)


def submodules_field(value: object) -> str | None:
    """Where a torch module or a Paddle layer keeps those that it calls. None for anything else."""
    if class_attribute(type(value), "forward") is None:
        return None
    fields = getattr(value, "__dict__", ())
    return next((name for name in ("_modules", "_sub_layers") if name in fields), None)
