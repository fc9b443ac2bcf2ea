"""Where Paddle's default mode is right, the adapter is too, and translates no more often."""

import enum
import threading
from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, partial
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("paddle")

import paddle
from paddle import nn
from sot_modes import adapted, default, eager, jit, ones, python_run_by_lookups

pytestmark = [pytest.mark.usefixtures("translator"), pytest.mark.filterwarnings("error:the new")]

SCENARIOS = []
OPTIONS = {"scale": 2.0}
Pair = namedtuple("Pair", "scale shift")


def listed(scenario):
    SCENARIOS.append(scenario)
    return scenario


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


@dataclass
class Settings:
    scale: float
    calls: int = 0


@listed
def equal_fresh_arguments(jit):
    @jit
    def f(t, pair, settings, mode, window, loop, number, dtype):
        for step in loop.steps:
            t = t + step
        t = t[window] * pair.scale * settings.scale * number.item()
        return (t if mode == Mode.UP else -t).astype(dtype)

    for mode in (Mode.UP, Mode.DOWN) * 2:
        containers = Pair(2.0, 1.0), Settings(3.0), mode, slice(0, 2)
        loop = SimpleNamespace(steps=range(2))
        yield f(ones(4), *containers, loop, np.float32(2), paddle.float64)


@listed
def shapes_as_arguments(jit):
    f = jit(lambda t, shape: t.reshape(shape))
    for dims in ((4, 1), (4, 1), (2, 2)):
        yield f(ones(4), ones(*dims).shape)


@listed
def numpy_arrays(jit):
    f = jit(lambda t, array: t + paddle.to_tensor(array))
    for dtype in ("float32", "float32", "int32"):
        yield f(ones().astype(dtype), np.arange(2, dtype=dtype))


@listed
def changing_shapes_and_gradient_flags(jit):
    f = jit(lambda t: t * 2 if t.shape[0] % 2 else t.sum(0))
    for rows in (2, 3, 4, 5, 6, 0, 7):
        yield f(ones(rows, 2))
    t = ones(3, 2)
    t.stop_gradient = False
    yield f(t)


@listed
def dict_reordered_but_read_by_key(jit):
    def helper(t, a, b):
        return t * a - b

    f = jit(lambda t, terms: helper(t, **terms) + terms["a"] + terms.get("c", 1.0))
    yield f(ones(), {"a": 1.0, "b": 5.0})
    yield f(ones(), {"b": 5.0, "a": 1.0})
    yield f(ones(), OrderedDict(b=5.0, a=1.0))


@listed
def fields_that_are_not_read_keep_changing(jit):
    f = jit(lambda t, o, log: t * o.scale if o is not None and log is not None else t)
    namespace, log = SimpleNamespace(scale=2.0, calls=0), deque()
    for step in range(3):
        namespace.calls += 1
        log.append(step)
        yield f(ones(), namespace, log)


@listed
def equal_fresh_namespaces(jit):
    f = jit(lambda t, o: t * o.scale if o is not None else t)
    for scale in (2.0, 2.0, 3.0):
        yield f(ones(), SimpleNamespace(scale=scale))


@listed
def aliases_that_make_no_difference(jit):
    f = jit(lambda a, b, options, unused: a * options["scale"] + b)
    t = ones()
    yield f(t, t, OPTIONS, OPTIONS)
    yield f(t, ones(), dict(OPTIONS), {})


@listed
def defaults_that_make_no_difference(jit):
    def helper(t, scale=2.0, unused=1.0):
        return t * scale

    f = jit(lambda t: helper(t, 3.0))
    yield f(ones())
    helper.__defaults__ = (5.0, 6.0)
    yield f(ones())


@listed
def fresh_closures(jit):
    f = jit(lambda t, helper: helper(t))
    for scale in (2.0, 2.0, 3.0):
        yield f(ones(), (lambda s: lambda t, axes=(0,): (t * s).sum(axes))(scale))


class Scaled(nn.Linear):
    def forward(self, t, scale=2.0):
        t = super().forward(t)
        return super().forward(t if t.sum() > 0 else -t) * scale


@listed
def graph_breaks_and_super(jit):
    layer = jit(Scaled(2, 2))
    for sign in (1, -1) * 2:
        yield layer(ones() * sign)


@listed
def layers_made_in_the_function(jit):
    f = jit(lambda t, slope: nn.LeakyReLU(slope)(-t))
    for slope in (0.5, 0.5, 0.25):
        yield f(ones(), slope)


class Incremental(nn.Layer):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiHeadAttention(4, 2)
        self.shared = self.again = nn.Linear(4, 4)
        self.last = None

    def forward(self, t, cache, **options):
        cache = paddle.concat([cache, t], axis=1)
        t = self.attention(t, cache, cache)
        t = self.again(self.shared(t))
        self.last = t
        return {"hidden": t * options.get("scale", 1.0), "cache": cache}


@listed
def decoding_with_a_growing_cache(jit):
    layer = jit(Incremental())
    layer.eval()
    t = paddle.randn([1, 1, 4])
    cache = ones(1, 1, 4)
    for _ in range(5):
        output = layer(t, cache, scale=2.0)
        cache = output["cache"]
        yield output["hidden"]


@lru_cache
def cached_scale(base=2.0):
    return base


@paddle.no_grad()
def without_gradient(t, activation=paddle.tanh, axes=(0,), dtype=paddle.float32, mode=Mode.UP):
    return activation(t).sum(axes).astype(dtype) if mode is Mode.UP else t


def multiples(t, count=2):
    for n in range(count):
        yield t * n


@listed
def wrappers_generators_and_comprehensions(jit):
    halve = partial(paddle.scale, scale=0.5)

    @jit
    def f(t, named):
        doubled = {name: value * cached_scale() for name, value in named.items()}
        named["seen"] = t
        for multiple in multiples(t):
            t = t + multiple
        return without_gradient(halve(t)) + sum([doubled[name] for name in doubled])

    for _ in range(3):
        yield f(ones(), {"a": ones(), "b": ones()})


class Stack(nn.Layer):
    def __init__(self):
        super().__init__()
        self.blocks = nn.LayerList(nn.Linear(2, 2) for _ in range(3))
        self.tail = nn.Sequential(("squash", nn.Tanh()), ("mix", nn.Linear(2, 2)))
        self.named = nn.LayerDict({"last": nn.Linear(2, 2)})

    def forward(self, t):
        for block in self.blocks:
            t = block(t)
        for block in self.blocks[1:]:
            t = block(t)
        t = self.tail[:1](self.tail[-1](self.blocks[-1](t)))
        return self.named["last"](self.tail(t)) * len(self.tail)


@listed
def containers_that_change(jit):
    stack = jit(Stack())
    changes = [
        lambda: stack.blocks.append(nn.Sigmoid()),
        lambda: stack.blocks.__setitem__(1, nn.Linear(2, 2)),
        lambda: stack.tail.add_sublayer("squash", nn.Softsign()),
    ]
    for change in [*changes, lambda: None]:
        for _ in range(20):
            yield stack(ones())
        change()


class Reversed(nn.LayerList):
    def __getitem__(self, index):
        return super().__getitem__(len(self) - 1 - index)

    def __iter__(self):
        return reversed(list(super().__iter__()))


@listed
def container_with_its_own_indexing(jit):
    blocks = Reversed([nn.Linear(2, 2), nn.Tanh()])

    @jit
    def f(t):
        for block in blocks:
            t = block(t)
        return t

    yield f(ones())
    yield f(ones())
    blocks.append(nn.Sigmoid())
    yield f(ones())


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_as_right_and_as_thrifty_as_the_default_mode(scenario, strict, monkeypatch):
    expected = eager(scenario)
    ours = adapted(scenario)
    monkeypatch.delenv("SOT_ENABLE_STRICT_GUARD_CHECK")
    assert ours.results == expected
    assert ours.translations <= default(scenario).translations


def test_containers_are_guarded_without_running_python(installed):
    stack = jit(Stack())
    stack(ones())
    assert python_run_by_lookups(lambda: stack(ones())) == []


def test_a_frame_too_small_to_compile_gets_no_added_guards(translator, monkeypatch):
    monkeypatch.setenv("MIN_GRAPH_SIZE", "10")

    def scenario(jit):
        f = jit(lambda a, b: a + b if a is b else a - b)
        t = ones()
        yield f(t, t)
        yield f(t, ones())

    assert adapted(scenario) == (eager(scenario), 1)


class Incomparable:
    def __eq__(self, other):
        return isinstance(other, Incomparable) and ones() == ones()


class Uncopyable:
    def __eq__(self, other):
        return self is other

    def __deepcopy__(self, memo):
        raise RuntimeError("no copies")


class SelfContaining(list):
    def __init__(self):
        super().__init__([self])


AWKWARD_OBJECTS = {
    "incomparable": Incomparable,
    "uncopyable": Uncopyable,
    "self-containing": SelfContaining,
    "tensors in a deque": lambda: deque([ones()]),
    "tensors in a set": lambda: {ones()},
    "lock in a namespace": lambda: SimpleNamespace(lock=threading.Lock(), weight=ones()),
    "decimal NaN": lambda: Decimal("NaN"),
    "generator": lambda: (n for n in range(2)),
    "bare object": object,
    "bound method": lambda: Uncopyable().__eq__,
    "partial": lambda: partial(max, ones()),
    "function that breaks the graph": lambda: paddle.to_tensor,
}


@pytest.mark.parametrize("make", AWKWARD_OBJECTS.values(), ids=AWKWARD_OBJECTS)
def test_any_object_can_be_guarded(make, installed, translator):
    f = jit(lambda t, o: t + 1 if o.field is not None else t)
    awkward = make()
    assert [f(ones(), SimpleNamespace(field=awkward)).tolist() for _ in range(3)] == [[2, 2]] * 3
    assert translator.translate_count == 1
    assert paddle.framework.core.ValueMatchGuard(awkward).check(awkward)
