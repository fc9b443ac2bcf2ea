"""Calls on which Paddle crashes, leaks, keeps recompiling or gives the wrong answer."""

import builtins
import gc
import math
import weakref
from dataclasses import dataclass

import pytest

pytest.importorskip("paddle")

import paddle
from paddle import nn
from sot_modes import adapted, default, eager, jit, ones

pytestmark = pytest.mark.usefixtures("translator")

WARM = 20
TREE_MODE, WRONG_HITS = {}, {}


def listed(table, translations):
    def register(scenario):
        table[scenario] = translations
        return scenario

    return register


def cases(table):
    return pytest.mark.parametrize(
        ("scenario", "translations"), table.items(), ids=[s.__name__ for s in table]
    )


class Box:
    def __init__(self, **fields):
        self.__dict__.update(fields)


def warm(function, *args):
    for _ in range(WARM):
        yield function(*args)


@listed(TREE_MODE, 3)
def branch_on_int_times_float(jit):
    f = jit(lambda t, n: t + 1 if n * 0.5 > 2 else t - 1)
    for n in (2, 3, 4, 1, 7, 8):
        yield f(ones(), n)


@listed(TREE_MODE, 3)
def branch_on_power(jit):
    f = jit(lambda t, n: t + 1 if n**2 > 10 else t - 1)
    for n in (4, 5, 6, 3):
        yield f(ones(), n)


@listed(TREE_MODE, 2)
def attribute_that_the_next_object_lacks(jit):
    f = jit(lambda t, o: t + o.a.b if hasattr(o, "a") else t - 1)
    with_a, without = Box(a=Box(b=2.0)), Box()
    for o in (with_a, without) * 2:
        yield f(ones(), o)


@cases(TREE_MODE)
def test_faults_of_paddles_tree_mode(scenario, translations, monkeypatch):
    monkeypatch.setenv("SOT_ENABLE_GUARD_TREE", "1")
    assert adapted(scenario) == (eager(scenario), translations)


def test_tensors_in_a_list_are_freed(installed, translator):
    f = jit(lambda t, items: t + items[0])
    references = []
    for _ in range(WARM):
        item = ones()
        references.append(weakref.ref(item))
        assert f(ones(), [item]).tolist() == [2, 2]
    del item
    gc.collect()
    assert [reference() for reference in references] == [None] * WARM
    assert translator.translate_count == 1


def test_a_replaced_buffer_that_was_never_read_is_freed(installed):
    linear = nn.Linear(2, 2)
    linear.register_buffer("statistics", ones())
    jit(lambda t: linear(t))(ones())
    reference = weakref.ref(linear.statistics)
    linear.statistics = ones()
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_nan_and_infinity_are_translated_once(value):
    def scenario(jit):
        f = jit(lambda t, v: t * v)
        for _ in range(3):
            yield f(ones(), float(repr(value)))

    assert adapted(scenario) == (eager(scenario), 1)
    assert default(scenario).translations == 3


def test_a_to_static_function_inside_another_is_translated_once():
    def scenario(jit):
        inner = jit(lambda t, scale=2.0: t * scale)
        f = jit(lambda t: inner(t) + 1)
        for _ in range(3):
            yield f(ones())

    assert adapted(scenario) == (eager(scenario), 1)
    assert default(scenario).translations == 3


@listed(WRONG_HITS, 2)
def negative_zero(jit):
    f = jit(lambda v: paddle.full([2], v))
    for v in (0.0, -0.0) * 2:
        yield f(v)


@listed(WRONG_HITS, 2)
def branch_on_the_sign_of_zero(jit):
    f = jit(lambda t, v: t + 1 if str(v) == "0.0" else t - 1)
    for v in (0.0, -0.0) * 2:
        yield f(ones(), v)


def first_minus_second(t, **terms):
    first, second = terms.values()
    return t * first - second


@listed(WRONG_HITS, 2)
def reordered_dict(jit):
    @jit
    def f(t, steps):
        for step in steps.values():
            t = t * 2 + step
        return t

    steps = {"a": 1.0, "b": 5.0}
    yield from warm(f, ones(), steps)
    steps["a"] = steps.pop("a")
    yield from warm(f, ones(), steps)


@listed(WRONG_HITS, 2)
def dict_reordered_before_unpacking(jit):
    f = jit(lambda t, terms: first_minus_second(t, **terms))
    yield f(ones(), {"a": 1.0, "b": 5.0})
    yield f(ones(), {"b": 5.0, "a": 1.0})


@listed(WRONG_HITS, 2)
def dict_with_other_keys(jit):
    @jit
    def f(t, steps):
        for name in steps:
            t = t + 1 if name == "up" else t - 1
        return t

    yield f(ones(), {"up": None})
    yield f(ones(), {"down": None})


@listed(WRONG_HITS, 4)
def changed_defaults(jit):
    def helper(t, power=1.0, /, scale=2.0, *, shift=1.0):
        return t * scale + shift * power

    f = jit(lambda t: helper(t))
    yield from warm(f, ones())
    helper.__defaults__ = (1.0, 3.0)
    yield f(ones())
    helper.__defaults__ = (4.0, 3.0)
    yield f(ones())
    helper.__kwdefaults__["shift"] = 7.0
    yield from warm(f, ones())


@listed(WRONG_HITS, 2)
def default_changed_in_place(jit):
    scales = [2.0]

    def helper(t, factors=scales):
        return t * factors[0]

    f = jit(lambda t: helper(t))
    yield f(ones())
    scales[0] = 3.0
    yield f(ones())


@listed(WRONG_HITS, 1)
def new_function_with_another_default_tensor(jit):
    f = jit(lambda t, helper: helper(t))
    for scale in (2.0, 3.0, 4.0):
        weight = ones() * scale
        yield f(ones(), lambda t, w=weight: t * w)


@listed(WRONG_HITS, 2)
def identity_of_tensors(jit):
    f = jit(lambda a, b: a + b if a is b else a - b)
    for _ in range(2):
        t = ones()
        yield f(t, ones())
        yield f(t, t)


@listed(WRONG_HITS, 2)
def identity_of_lists(jit):
    f = jit(lambda t, a, b: t + 1 if a is not b else t - 1)
    for _ in range(2):
        items = [1.0]
        yield f(ones(), items, items)
        yield f(ones(), items, [1.0])


@listed(WRONG_HITS, 2)
def list_that_is_written_and_read(jit):
    @jit
    def f(t, written, read):
        written.append(1.0)
        return t * len(read)

    yield f(ones(), [1.0], [1.0])
    items = [1.0]
    yield f(ones(), items, items)


@listed(WRONG_HITS, 2)
def shared_object_replaced(jit):
    f = jit(lambda t, o: t * o.left.value + o.right.value)
    shared = Box(value=2.0)
    pair = Box(left=shared, right=shared)
    yield from warm(f, ones(), pair)
    pair.right = Box(value=5.0)
    yield from warm(f, ones(), pair)


@listed(WRONG_HITS, 2)
def shared_dict_replaced(jit):
    f = jit(lambda t, a, b: t * a["k"] + b["k"])
    shared = {"k": 2.0}
    yield f(ones(), shared, shared)
    yield f(ones(), shared, {"k": 5.0})


def doubled_output(layer, inputs, output):
    return output * 2


def doubled_input(layer, inputs):
    return inputs[0] * 2


# SOT translates each hook as a frame of its own.
@listed(WRONG_HITS, 4)
def hooks_added_to_a_builtin_layer(jit):
    linear = nn.Linear(2, 2)
    f = jit(lambda t: linear(t) + 1)
    yield from warm(f, ones())
    hook = linear.register_forward_post_hook(doubled_output)
    yield f(ones())
    hook.remove()
    yield f(ones())
    linear.register_forward_pre_hook(doubled_input)
    yield f(ones())


@listed(WRONG_HITS, 3)
def changes_inside_a_builtin_layer(jit):
    block = nn.TransformerEncoderLayer(4, 1, 4, dropout=0.0)
    f = jit(lambda t: block(t) + 1)
    t = paddle.randn([1, 2, 4])
    yield from warm(f, t)
    block.linear1.register_forward_post_hook(doubled_output)
    yield f(t)
    block.self_attn.out_proj = nn.Linear(4, 4)
    yield f(t)


@listed(WRONG_HITS, 2)
def reordered_sequential(jit):
    layers = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    f = jit(lambda t: layers(t))
    yield from warm(f, ones())
    layers._sub_layers.move_to_end("0")
    yield f(ones())


@listed(WRONG_HITS, 2)
def set_changed_in_place(jit):
    f = jit(lambda t, flags: t + 1 if "up" in flags else t - 1)
    flags = {"up"}
    yield f(ones(), flags)
    flags.clear()
    yield f(ones(), flags)


@dataclass
class Scale:
    factor: float


@dataclass
class Inverse(Scale):
    pass


@listed(WRONG_HITS, 2)
def subclass_of_a_dataclass(jit):
    f = jit(lambda t, s: t / s.factor if isinstance(s, Inverse) else t * s.factor)
    yield f(ones(), Scale(2.0))
    yield f(ones(), Inverse(2.0))


@cases(WRONG_HITS)
def test_wrong_answers_of_paddles_default_mode(scenario, translations, strict, monkeypatch):
    expected = eager(scenario)
    assert adapted(scenario) == (expected, translations)
    monkeypatch.delenv("SOT_ENABLE_STRICT_GUARD_CHECK")
    assert default(scenario).results != expected


def test_a_replaced_builtin_is_noticed(installed, monkeypatch):
    monkeypatch.setattr(builtins, "sotguard_test_scale", 2.0, raising=False)
    f = jit(lambda t: t * sotguard_test_scale)  # noqa: F821
    assert f(ones()).tolist() == [2, 2]
    monkeypatch.setattr(builtins, "sotguard_test_scale", 3.0)
    assert f(ones()).tolist() == [3, 3]
