"""Access paths: how Python reads and writes each step, and the node that stands for it."""

import types
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

import sotguard as sg

from .objects import (
    MISSING,
    Instance,
    Pair,
    Point,
    Slotted,
    class_dict,
    fields,
    is_a,
    mapping_items,
    set_field,
    slot_values,
    store,
)

CLASS_ATTRIBUTES = ("shared", "method", "static", "bound", "computed", "c")


class Scope:
    """The variables of a frame. Every path starts here."""

    def __init__(self, factory):
        names = ["x", "y", "captured", "free"]
        factory.rng.shuffle(names)
        self.locals = {name: factory.value(3) for name in names}
        self.builtins = {"h": factory.value(2)}
        self.globals = {"__builtins__": self.builtins, "g": factory.value(2)}
        self.has_globals = True


class Local(NamedTuple):
    name: str

    def node(self, _):
        return sg.LocalVarExprNode(self.name)

    def read(self, scope):
        return scope.locals[self.name]

    def stored(self, scope):
        return scope.locals.get(self.name, MISSING)

    def write(self, scope, value):
        store(scope.locals, self.name, value)


class Global(NamedTuple):
    name: str

    def node(self, _):
        return sg.GlobalVarExprNode(self.name)

    def read(self, scope):
        if not scope.has_globals:
            raise NameError(self.name)
        return (scope.globals if self.name in scope.globals else scope.builtins)[self.name]

    def stored(self, scope):
        return scope.globals.get(self.name, MISSING)

    def write(self, scope, value):
        store(scope.globals, self.name, value)


class Attribute(NamedTuple):
    name: str

    def node(self, owner):
        return sg.AttributeExprNode(owner, self.name)

    def read(self, owner):
        return getattr(owner, self.name)

    def stored(self, owner):
        if is_a(owner, Instance | type | types.ModuleType):
            return fields(owner).get(self.name, MISSING)
        if is_a(owner, Slotted):
            return slot_values(owner).get(self.name, MISSING)
        try:
            return self.read(owner)
        except (AttributeError, ValueError):
            return MISSING

    def write(self, owner, value):
        if self.name in ("__class__", "__dict__", "shape") or is_a(owner, np.ndarray):
            raise AttributeError("other mutations change these")
        if is_a(owner, Instance):
            set_field(owner, self.name, value)
        elif value is not MISSING:
            setattr(owner, self.name, value)
        elif not is_a(owner, types.SimpleNamespace):  # The contract leaves its order open.
            delattr(owner, self.name)


class Field(Attribute):
    def node(self, owner):
        return sg.FieldExprNode(owner, self.name)

    def read(self, owner):
        return fields(owner)[self.name]


class Item(NamedTuple):
    key: object

    def node(self, owner):
        return sg.ItemExprNode(owner, sg.ConstantExprNode(self.key))

    def read(self, owner):
        return get_item(owner, self.key)

    def stored(self, owner):
        return dict.get(owner, self.key, MISSING) if is_a(owner, dict) else self.read(owner)

    def write(self, owner, value):
        if value is MISSING:
            del owner[self.key]
        else:
            owner[self.key] = value


def get_item(owner, key):
    if type(owner) is defaultdict and key not in owner:
        raise KeyError(key)
    return owner[key]


def read(path, scope):
    value = scope
    for step in path:
        value = step.read(value)
    return value


def node(path):
    expr = None
    for step in path:
        expr = step.node(expr)
    return expr


_ATTRIBUTES = {
    types.FunctionType: ("__code__", "__defaults__", "__kwdefaults__", "__closure__"),
    types.MethodType: ("__func__", "__self__", "__code__", "__defaults__"),
    types.CellType: ("cell_contents",),
    types.SimpleNamespace: ("a",),
    np.ndarray: ("shape", "shape", "ndim", "dtype"),
    slice: ("start", "stop"),
    range: ("start", "step"),
    Pair: ("a", "b"),
    Point: ("a", "b"),
}


def steps_from(value, rng):
    """Steps that are likely to succeed on the value."""
    cls = type(value)
    if cls is Scope:
        roots = [Local(name) for name in value.locals]
        return [*roots, Global("g"), Global("h")] if value.has_globals else roots
    if cls in _ATTRIBUTES:
        return [Attribute(name) for name in _ATTRIBUTES[cls]]
    if issubclass(cls, dict):
        return [Item(key) for key, _ in mapping_items(value)]
    if issubclass(cls, list | tuple | deque):
        size = sum(1 for _ in value)
        return [Item(index - size * (rng.random() < 0.3)) for index in range(size)]
    if issubclass(cls, Instance):
        own = [kind(name) for name in fields(value) for kind in (Attribute, Attribute, Field)]
        inherited = rng.sample([*CLASS_ATTRIBUTES, "__class__"], 3)
        return own + [Attribute(name) for name in inherited]
    if issubclass(cls, Slotted):
        return [Attribute(name) for name in slot_values(value)]
    if issubclass(cls, type) and issubclass(value, Instance):
        own = [name for name in class_dict(value) if not name.startswith("__")]
        return [Attribute(name) for name in (*own, *CLASS_ATTRIBUTES)]
    if issubclass(cls, types.ModuleType):
        return [Attribute(name) for name in fields(value) if not name.startswith("__")]
    return []


def random_path(scope, rng, start=()):
    """A path that extends `start` and can be read now, if `start` can."""
    path, value = start, read(start, scope)
    while (steps := steps_from(value, rng)) and (not path or rng.random() < 0.75):
        step = rng.choice(steps)
        try:
            value = step.read(value)
        except Exception:
            break
        path = (*path, step)
    return path
