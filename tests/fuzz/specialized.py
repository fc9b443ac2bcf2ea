"""Mutates the arguments of a specialised function: a hit must mean that they look as they did."""

import random
import types
from collections import Counter, deque

import numpy as np

import sotguard as sg

from . import oracle, paths
from .mutations import mutate
from .objects import MAX_DEPTH, Factory, Instance, Slotted, class_dict, is_a, mro, take_apart

MUTATIONS_PER_EPISODE = 20


class Look:
    """What a builder could have seen of its arguments, as a value that compares with ==."""

    def __init__(self, arguments):
        # Keeps alive each object that stands for itself by its address.
        self._kept = []
        self._numbers = {}
        self.value = [(name, self._describe(arguments[name], 0)) for name in sorted(arguments)]

    def _address(self, value):
        self._kept.append(value)
        return id(value)

    def _describe(self, value, depth):
        cls = type(value)
        if depth > MAX_DEPTH:
            return None
        if is_a(value, list | dict | deque | Instance | Slotted | np.ndarray):
            if id(value) in self._numbers:
                return "alias", self._numbers[id(value)]
            self._numbers[self._address(value)] = len(self._numbers)
        if is_a(value, np.ndarray):
            strides = [s for s, n in zip(value.strides, value.shape, strict=True) if n > 1]
            return cls, value.dtype.str, value.shape, strides if value.size else None
        if is_a(value, type | types.ModuleType):
            return self._address(value)
        if cls is types.FunctionType:
            cells = [paths.Attribute("cell_contents").stored(c) for c in value.__closure__ or ()]
            parts = [value.__defaults__, value.__kwdefaults__, *cells]
            return value.__code__, [self._describe(part, depth + 1) for part in parts]
        if cls not in (set, frozenset) and (parts := take_apart(value)):
            items = [(repr(key), self._describe(item, depth + 1)) for key, item in parts[1]]
            attributes = self._class_attributes(cls) if is_a(value, Instance | Slotted) else None
            return self._address(cls), attributes, items
        try:
            return oracle.fingerprint(value)
        except oracle.NotPlainError:
            return self._address(cls)

    def _class_attributes(self, cls):
        return [
            {name: self._address(attribute) for name, attribute in class_dict(base).items()}
            for base in mro(cls)[:-2]
        ]


def _builder(x=None, y=None, captured=None, free=None):
    token = object()
    return lambda *args, **kwargs: token


def run_episode(seed):
    rng, counts, looks = random.Random(seed), Counter(), {}
    factory = Factory(rng)
    scope = paths.Scope(factory)
    scope.has_globals = False
    function = sg.specialize(max_entries=4)(_builder)

    def call(after):
        arguments = {"x": None, "y": None, "captured": None, "free": None} | scope.locals
        token = function(*arguments.values()) if rng.random() < 0.5 else function(**scope.locals)
        look = Look(arguments)
        assert looks.setdefault(token, look).value == look.value, f"wrong hit after {after}"
        return token

    for _ in range(MUTATIONS_PER_EPISODE):
        token = call("an undo")
        for _ in range(4):
            assert function(**scope.locals) is token, "unchanged arguments missed"
        if mutation := mutate(factory, scope, [paths.random_path(scope, rng)]):
            call(mutation.description)
            counts["mutated specialize calls"] += 1
            mutation.undo()
    return counts
