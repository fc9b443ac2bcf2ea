"""Changes to layers, callees, attributes, keys and lengths, which Paddle leaves unguarded."""

import math
from collections import defaultdict, deque, namedtuple
from copy import copy
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import pytest

pytest.importorskip("paddle")

import paddle
from paddle import nn
from sot_modes import adapted, default, eager, jit, ones, python_run_by_lookups

pytestmark = [pytest.mark.usefixtures("translator"), pytest.mark.filterwarnings("error:the new")]

CURED, UNAFFECTED = {}, {}
TERMS = {"a": 1.0, "b": 2.0}
ITEMS = [3.0, 1.0, 2.0]
LONGER = [*ITEMS, 9.0]


def listed(table, translations):
    def register(scenario):
        table[scenario.__name__] = (scenario, translations)
        return scenario

    return register


def cases(table):
    return pytest.mark.parametrize(("scenario", "translations"), table.values(), ids=table)


def alternating(function, first, second):
    def scenario(jit):
        f = jit(function)
        for args in (first, second) * 2:
            yield f(ones(), *(copy(a) if isinstance(a, list | dict) else a for a in args))

    return scenario


def popped(t, **options):
    return t * options.pop("scale", 1.0)


def inserted(t, items, position):
    items.insert(position, 9.0)
    return t * items[0]


def removed(t, items, item):
    items.remove(item)
    return t * items[0]


def smallest(t, first, second):
    items = [first, second]
    items.sort()
    return t * items[0]


def after_writing(read):
    def function(t, item):
        items = [0.0, 2.0]
        items[0] = item
        return t * read(items)

    return function, [1.0], [3.0]


def appended_then_searched(t, items, item):
    items.append(item)
    return t * (9.0 in items)


@dataclass
class Rate:
    value: float


def assigned_then_compared(t, value):
    rate = Rate(0.0)
    rate.value = value
    return t * (rate == Rate(1.0))


Pair, Triple = namedtuple("Pair", "a b"), namedtuple("Triple", "a b c")
RANKS = [ones(2, 3)], [ones(2, 3, 4)]

OTHER_ARGUMENTS = {
    "Paddle function": (lambda t, act: act(t), [paddle.sin], [paddle.cos]),
    "NumPy function": (lambda t, act: t * act(2.0), [np.sin], [np.cos]),
    "builtin function": (lambda t, act: t * act(2.0), [math.sin], [math.cos]),
    "key for get": (lambda t, key: t * TERMS.get(key, 5.0), ["a"], ["b"]),
    "key for setdefault": (lambda t, d, k: t * d.setdefault(k, 5.0), [TERMS, "a"], [TERMS, "z"]),
    "key that was absent": (lambda t, d: t * d.pop("b", 5.0), [{"a": 1.0}], [{"b": 1.0}]),
    "min": (lambda t, a, b: t * min(a, b), [1.0, 2.0], [1.0, 0.5]),
    "max of a product": (lambda t, a, b: t * max(a, b * 2), [5.0, 2.0], [5.0, 7.0]),
    "max of a list": (lambda t, items: t * max(items), [ITEMS], [LONGER]),
    "all": (lambda t, low: t + all(item > low for item in ITEMS), [0.0], [2.0]),
    "last item": (lambda t, items: t * items[-1], [ITEMS], [LONGER]),
    "open slice": (lambda t, items: t * items[1:][-1], [ITEMS], [LONGER]),
    "unpacked list": (lambda t, items: t * len([*items, 1]), [ITEMS], [LONGER]),
    "reversed list": (lambda t, items: t * next(reversed(items)), [ITEMS], [LONGER]),
    "joined lists": (lambda t, items: t * (items + ITEMS)[3], [ITEMS], [LONGER]),
    "sum of tensors": (lambda t, items: t * sum(items), [[ones()] * 2], [[ones()] * 3]),
    "item for remove": (removed, [ITEMS, 3.0], [ITEMS, 1.0]),
    "last dimension": (lambda t, other: t * other.shape[-1], *RANKS),
    "open slice of a shape": (lambda t, other: t * other.shape[1:][-1], *RANKS),
    "sum of a shape": (lambda t, other: t * sum(other.shape), *RANKS),
    "unpacked shape": (lambda t, other: t * len([*other.shape]), *RANKS),
    "last field": (lambda t, fields: t * fields[-1], [Pair(1.0, 2.0)], [Triple(1.0, 2.0, 3.0)]),
    "sort": (smallest, [2.0, 3.0], [2.0, 1.0]),
    "written, then searched": after_writing(lambda items: 1.0 in items),
    "written, then counted": after_writing(lambda items: items.count(1.0)),
    "written, then compared": after_writing(lambda items: tuple(items) == (1.0, 2.0)),
    "written, then searched for": after_writing(lambda items: items in [[1.0, 2.0]]),
    "appended, then searched": (appended_then_searched, [ITEMS, 9.0], [ITEMS, 8.0]),
    "assigned, then compared": (assigned_then_compared, [1.0], [2.0]),
    "format": (lambda t, spec: t * len(f"{1.5:{spec}}"), [".1f"], [".3f"]),
}
CURED.update({name: (alternating(*case), 2) for name, case in OTHER_ARGUMENTS.items()})

# SOT spends one more translation on trying an integer that changes as a symbol.
POSITIONS = {"pop": lambda t, items, position: t * items.pop(position), "insert": inserted}
for name, function in POSITIONS.items():
    CURED[f"position for {name}"] = (alternating(function, [ITEMS, 0], [ITEMS, 1]), 3)

SAME_OUTCOME = {
    "max that keeps its winner": (lambda t, a, b: t * max(a, b), [1.0, 0.5], [1.0, 0.25]),
    "first items": (lambda t, items: t * items[0] + items[:2][1], [ITEMS], [LONGER]),
    "first dimension": (lambda t, other: t * other.shape[0], *RANKS),
    "written, then measured": after_writing(len),
}
UNAFFECTED.update({name: (alternating(*case), 1) for name, case in SAME_OUTCOME.items()})


@listed(CURED, 2)
def keyword_that_was_absent(jit):
    f = jit(popped)
    yield f(ones(), shift=2.0)
    yield f(ones(), scale=2.0)


@listed(CURED, 2)
def dropout_rate(jit):
    dropout = nn.Dropout()
    f = jit(lambda t: dropout(t) + 1)
    for dropout.p in (1.0, 0.0) * 2:
        yield f(ones())


@listed(CURED, 2)
def setting_that_changes_the_output_shape(jit):
    pool = nn.AvgPool1D(2)
    f = jit(lambda t: t * pool(t).shape[-1])
    for pool.kernel_size in (2, 4) * 2:
        yield f(ones(1, 1, 4))


@listed(CURED, 2)
def private_setting_of_a_sublayer(jit):
    block = nn.TransformerEncoderLayer(4, 1, 4, dropout=0.0)
    f, t = jit(lambda t: block(t)), paddle.randn([1, 2, 4])
    for block.norm2._epsilon in (1e-5, 1e-3):
        yield f(t)


@listed(CURED, 2)
def activation_of_a_builtin_layer(jit):
    block = nn.TransformerEncoderLayer(4, 1, 4, dropout=0.0)
    f, t = jit(lambda t: block(t)), paddle.randn([1, 2, 4])
    for block.activation in (nn.functional.relu, paddle.tanh):
        yield f(t)


@listed(CURED, 2)
def tied_weights(jit):
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    f = jit(lambda t: second(first(t)))
    yield f(ones())
    second.weight = first.weight
    yield f(ones())


@listed(CURED, 2)
def unfrozen_parameter(jit):
    linear = nn.Linear(2, 2)
    f = jit(lambda t: linear(t).sum())
    for linear.weight.stop_gradient in (True, False, True, False):
        f(ones()).backward()
        yield linear.bias.grad if linear.weight.grad is None else linear.weight.grad


@listed(CURED, 2)
def gradients_accumulated_across_a_recompile(jit):
    linear = nn.Linear(2, 2)
    f = jit(lambda t: linear(t).sum())
    for t in (ones(2), ones(3, 2)):
        f(t).backward()
        yield linear.weight.grad


class Running(nn.Layer):
    def forward(self, t):
        if not hasattr(self, "total"):
            self.total = t * 0
        self.total = self.total + t
        return self.total * getattr(self, "scale", 1.0)


@listed(CURED, 3)
def state_made_on_the_first_call(jit):
    layer = jit(Running())
    for _ in range(3):
        yield layer(ones())
    layer.scale = 3.0
    yield layer(ones())


class Plain:
    pass


def attribute_that_comes_and_goes(make_owner, present_first):
    def scenario(jit):
        owner = make_owner()
        f = jit(lambda t: t + 1 if hasattr(owner, "flag") else t - 1)
        for present in (present_first, not present_first) * 2:
            if present:
                owner.flag = 1
            elif hasattr(owner, "flag"):
                del owner.flag
            yield f(ones())

    return scenario


OWNERS = {
    "an object": Plain,
    "a class": lambda: type("Settings", (), {}),
    "a module": lambda: ModuleType("settings"),
    "a layer": nn.Identity,
}
for name, make_owner in OWNERS.items():
    CURED[f"attribute added to {name}"] = (attribute_that_comes_and_goes(make_owner, False), 2)
    CURED[f"attribute deleted from {name}"] = (attribute_that_comes_and_goes(make_owner, True), 2)


def member_added(make_container, add, wanted="up"):
    def scenario(jit):
        container = make_container()
        f = jit(lambda t: t - 1 if wanted not in container else t + 1)
        for key in ("left", "right", wanted, "down"):
            add(container, key)
            yield f(ones())

    return scenario


CONTAINERS = {
    "defaultdict": (lambda: defaultdict(int), defaultdict.__getitem__),
    "deque": (deque, deque.append),
    "LayerDict": (nn.LayerDict, lambda layers, key: layers.update({key: nn.Tanh()})),
}
CURED.update({f"key added to a {name}": (member_added(*c), 2) for name, c in CONTAINERS.items()})
for name, key in {"tuple": (1, "a"), "object": Plain(), "class": Plain}.items():
    CURED[f"{name} added as a key"] = (member_added(*CONTAINERS["defaultdict"], key), 2)


class Batch:
    def __init__(self):
        self.items, self.is_open = [], True

    def append(self, item):
        self.items.append(item)

    def __bool__(self):
        return self.is_open and len(self.items) > 0


class Size(Batch):
    __hash__ = Batch.__hash__

    def __eq__(self, other):
        return other is self or (isinstance(other, int) and other == len(self.items))


def opened_then_tested(t, batch):
    batch.is_open = True
    return t + 1 if batch else t - 1


def filled(make_container, function, steps):
    def scenario(jit):
        container, f = make_container(), jit(function)
        for step in range(steps):
            yield f(ones(), container)
            container.append(step)

    return scenario


FILLED = {
    "branch on an object": (Batch, lambda t, batch: t + 1 if batch else t - 1, 5),
    "branch on an object that was written to": (Batch, opened_then_tested, 2),
    "negated object": (Batch, lambda t, batch: t * (not batch), 5),
    "negated deque": (deque, lambda t, queue: t * (not queue), 5),
    "search for an object with its own equality": (Size, lambda t, size: t * (size in [0]), 5),
}
CURED.update({name: (filled(*case), 2) for name, case in FILLED.items()})


@listed(UNAFFECTED, 1)
def set_that_gains_other_members(jit):
    f = jit(lambda t, seen: t + 1 if seen is not None and "stop" not in seen else t)
    seen = set()
    for step in range(3):
        seen.add(step)
        yield f(ones(), seen)


@listed(UNAFFECTED, 1)
def parameter_frozen_and_thawed(jit):
    linear = nn.Linear(2, 2)
    f = jit(lambda t: linear(t).sum())
    for linear.weight.stop_gradient in (False, True) * 2:
        f(ones()).backward()
        yield linear.weight.grad


@listed(UNAFFECTED, 1)
def layers_that_write_their_own_settings(jit):
    layers = nn.Sequential(nn.Upsample(scale_factor=2), nn.BatchNorm2D(1))
    layers.eval()
    f = jit(lambda t: layers(t))
    for step in range(3):
        layers[0].note = step
        yield f(ones(1, 1, 2, 2))


@cases(CURED)
def test_paddle_alone_is_wrong(scenario, translations, strict, monkeypatch):
    expected = eager(scenario)
    assert adapted(scenario) == (expected, translations)
    monkeypatch.delenv("SOT_ENABLE_STRICT_GUARD_CHECK")
    assert default(scenario).results != expected


@cases(UNAFFECTED)
def test_a_change_that_makes_no_difference_still_hits(scenario, translations, strict):
    assert adapted(scenario) == (eager(scenario), translations)


def test_the_rank_of_an_input_is_not_guarded_twice(installed):
    from paddle.jit.sot import translate

    def count_guards(function):
        jit(function)(ones(2, 3))
        [(_, chain, _)] = translate.eval_frame_callback.cache_for(function.__code__).entries()
        return len(chain)

    assert count_guards(lambda t: t * t.shape[-1]) == count_guards(lambda t: t * t.shape[1])


def test_a_frame_runs_eagerly_if_a_guard_that_it_needs_cannot_be_built(monkeypatch):
    def refuse(length):
        raise ValueError("refused")

    monkeypatch.setattr("sotguard.paddle._sequences.LengthMatchGuard", refuse)
    scenario, _ = CURED["last item"]
    assert adapted(scenario).results == eager(scenario)


def test_a_layers_attributes_are_searched_without_running_python(installed):
    layer = jit(Running())
    for _ in range(2):
        layer(ones())
    assert python_run_by_lookups(lambda: layer(ones())) == []


def test_layers_of_one_class_are_told_apart_before_their_inputs(installed):
    from paddle.jit.sot import translate

    layer = jit(nn.Sequential(nn.Tanh()))
    layer(ones())
    [(_, chain, _)] = translate.eval_frame_callback.cache_for(
        nn.Sequential.forward.__code__
    ).entries()
    assert chain[0].guard.expected == (layer[0], True)
