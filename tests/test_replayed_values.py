"""Sets, proxies, records and array fields are read from memory, with Python's answer."""

import itertools
import random
import weakref
from collections import defaultdict
from enum import Enum
from types import MappingProxyType

import numpy as np
import pytest
from frame_kinds import WARM_UP
from warm_guard import WarmGuard, assert_finds_first_hit, unpickled

import sotguard as sg

X = sg.LocalVarExprNode("x")
Color = Enum("Color", "RED GREEN")


def answers(tree, value):
    return {tree.lookup({"x": value}) for _ in range(WARM_UP)}


def typed(members):
    return {(type(member), member) for member in members}


@pytest.mark.parametrize("seed", range(8))
def test_a_set_that_changes_in_place(seed):
    rng = random.Random(seed)
    # The integers collide, so their order depends on the set's history.
    pool = [0, 8, 16, 0.0, False, "ab", Color.RED, Color.GREEN, (1, 2)]
    expected = set(rng.sample(pool, seed % 4))
    hits, live, seen = WarmGuard(sg.ValueMatchGuard(expected)), set(), set()
    for _ in range(200):
        if rng.random() < 0.1:
            live.update(range(100, 140))
            live.difference_update(range(100, 140))
        if rng.random() < 0.4:
            for member in list(live):
                live.remove(member)
            live.update(rng.sample(list(expected), len(expected)))
        else:
            live ^= set(rng.sample(pool, 2))
        seen.add(answer := hits(live))
        assert answer == (typed(live) == typed(expected))
    assert seen == {False, True}


def test_entries_that_differ_in_a_set_or_a_span():
    values = [
        *(frozenset(order) for order in itertools.permutations([0, 8, 16])),
        *(set(), frozenset(), {1}, {True}, {1.0}, {(1, frozenset({2}))}, {Color.RED}),
        *(slice(1), slice(True), slice(1, None), slice([1], 2), range(1), range(0), range(1, 1)),
        *(frozenset(range(0, 2400, 8)), frozenset(range(2392, -1, -8))),
    ]
    assert_finds_first_hit(list(map(sg.ValueMatchGuard, values)), list(map(unpickled, values)))
    tables = [{value: None} for value in values if isinstance(value, frozenset)]
    assert_finds_first_hit(list(map(sg.KeysMatchGuard, tables)), tables)


def test_a_mapping_proxy_shows_each_change_to_its_dict():
    table = {"a": 1, "b": 2}
    proxy = MappingProxyType(table)
    nodes = [
        sg.GuardNode(sg.ValueMatchGuard(1), [sg.ItemExprNode(X, sg.ConstantExprNode("a"))]),
        sg.GuardNode(sg.HasKeyGuard("a"), [X]),
        sg.GuardNode(sg.KeysMatchGuard(["a", "b"]), [X]),
    ]
    trees = [sg.GuardTree([[node]]) for node in nodes]

    def hits(value):
        return [answers(tree, value) == {0} for tree in trees]

    assert hits(proxy) == [True, True, True]
    table["a"] = 3
    assert hits(proxy) == [False, True, True]
    del table["a"]
    assert hits(proxy) == [False, False, False]
    table["a"] = 1
    assert hits(proxy) == hits(MappingProxyType(proxy)) == [True, True, False]
    assert hits(MappingProxyType(defaultdict(int, a=1, b=2))) == [True, True, True]


RECORDS = [
    [("a", "f4"), ("b", "i8")],
    [("a", "f4"), ("c", "i8")],
    [("b", "i8"), ("a", "f4")],
    [("a", ">f4"), ("b", "i8")],
    [("a", "i4"), ("b", "i8")],
    [(("title", "a"), "f4"), ("b", "i8")],
    [("a", "f4"), ("b", "i4", (2,))],
    [("a", "f4"), ("b", "f4", (2,))],
    [("a", "f4"), ("b", "i4", (2, 1))],
    [("a", "f4"), ("b", [("x", "i4"), ("y", "i4")])],
    [("a", "f4"), ("b", [("x", "i4"), ("z", "i4")])],
    [("a", "f4"), ("b", "V8")],
    {"names": ["a", "b"], "formats": ["f4", "i8"], "offsets": [8, 0]},
    {"names": ["a", "b"], "formats": ["f4", "i8"], "itemsize": 16},
    (np.record, [("a", "f4"), ("b", "i8")]),
    "V12",
]


@pytest.mark.parametrize("spec", RECORDS, ids=str)
def test_structured_dtypes_match_as_numpy_compares_them(spec):
    hits = WarmGuard(sg.NumPyDtypeMatchGuard(np.dtype(spec)))
    for other in RECORDS:
        assert hits(np.zeros(2, spec))
        assert hits(np.zeros(2, other)) == (np.dtype(spec) == np.dtype(other))


def test_a_field_that_is_renamed_in_place_misses():
    array = np.zeros(2, [("a", [("x", "i4")])])
    hits = WarmGuard(sg.TensorMatchGuard(array))
    assert hits(array)
    array.dtype["a"].names = ["y"]
    assert not hits(array)


def arrays():
    grid = np.ones((4, 6), "f4")
    unaligned = np.zeros(9, "u1")[1:].view("f8")
    return [grid, grid.T, grid[::2], grid[::-1], grid[:0], grid[0], unaligned, np.ones((), "c16")]


@pytest.mark.parametrize(
    "path",
    [
        *("size", "itemsize", "nbytes", "strides[0]", "strides[-1]", "strides[1]"),
        *("flags.c_contiguous", "flags.f_contiguous", "flags.aligned", "flags.owndata"),
    ],
)
def test_an_arrays_fields(path):
    def read(array):
        try:
            return eval(f"array.{path}")
        except IndexError:
            return None

    local = sg.StringifiedExpression("frame.f_locals['x']", [], {})
    for wanted in {read(array) for array in arrays()} - {None}:
        guard = sg.make_guard([sg.StringifiedExpression(f"{{}}.{path} == {wanted}", [local], {})])
        for array in arrays():
            assert {guard({"x": array}) for _ in range(WARM_UP)} == {read(array) == wanted}


def test_a_flag_that_is_cleared_in_place():
    array = np.ones(3)
    aligned = sg.AttributeExprNode(sg.AttributeExprNode(X, "flags"), "aligned")
    tree = sg.GuardTree([[sg.ExprGuardNode(aligned)]])
    assert answers(tree, array) == {0}
    array.flags.aligned = False
    assert answers(tree, array) == {None}


def test_a_torch_tensors_rank():
    torch = pytest.importorskip("torch")

    class Flat(torch.Tensor):
        ndim = 1

    tree = sg.GuardTree([[sg.GuardNode(sg.ValueMatchGuard(2), [sg.AttributeExprNode(X, "ndim")])]])
    tensor = torch.ones(2, 2)
    assert answers(tree, tensor) == {0}
    assert answers(tree, tensor.as_subclass(Flat)) == {None}
    assert answers(tree, tensor.unsqueeze_(0)) == {None}


def test_a_class_whose_bases_are_replaced():
    first, second = type("First", (), {}), type("Second", (), {})
    cls = type("Child", (first,), {})
    base = sg.ItemExprNode(sg.AttributeExprNode(X, "__bases__"), sg.ConstantExprNode(0))
    tree = sg.GuardTree([[sg.GuardNode(sg.IdMatchGuard(first), [base])]])
    assert answers(tree, cls) == {0}
    cls.__bases__ = (second,)
    assert answers(tree, cls) == answers(tree, object) == {None}


def test_a_call_of_a_weak_reference():
    class Reference(weakref.ref):
        pass

    target = {1}
    call = sg.CallExprNode(Reference(target), [])
    tree = sg.GuardTree([[sg.GuardNode(sg.ValueMatchGuard(v), [call])] for v in ({1}, None, 7)])
    assert answers(tree, None) == {0}
    Reference.__call__ = lambda _: 7
    assert answers(tree, None) == {2}
    del Reference.__call__
    assert answers(tree, None) == {0}
    del target
    assert answers(tree, None) == {1}


@pytest.mark.parametrize("seed", range(4))
def test_fresh_sets_whose_members_lie_in_any_slots(seed):
    rng = random.Random(seed)
    # -1 and -2 have one hash, and the multiples of 64 crowd one slot.
    members = [*range(0, 64 * 30, 64), "ab", (1, 2), 0.5, *[-1, -2][: seed % 3]]
    guard = sg.ValueMatchGuard(set(members))
    tree = sg.GuardTree([[sg.GuardNode(guard, [X])]])
    for turn in range(200):
        live = rng.sample(members, len(members))
        if turn % 10 == 9:
            live[live.index(0)] = rng.choice([False, 0.0, 2**61 - 1, 7])
        assert (tree.lookup({"x": set(live)}) == 0) == guard.check(set(live)) == (turn % 10 != 9)


def test_dtypes_as_values():
    dtypes = [np.dtype(name) for name in ["f4", ">f4", "i4", "f8", "U1", "M8[s]", "M8[D]", "i4,i4"]]
    guards = [sg.ValueMatchGuard(dtype) for dtype in dtypes]
    assert_finds_first_hit(guards, [*dtypes, *map(unpickled, dtypes), np.float32])
    for guard, own in zip(guards, dtypes, strict=True):
        hits = WarmGuard(guard)
        assert [dtype for dtype in dtypes * 2 if hits(unpickled(dtype))] == [own, own]


def test_numpy_scalars_as_values():
    scalars = [np.int8(1), np.int8(2), np.uint8(1), np.float32(0), np.float32(-0.0), np.True_]
    for own in scalars:
        hits = WarmGuard(sg.ValueMatchGuard(own))
        assert [hits(unpickled(each)) for each in scalars * 2] == [s is own for s in scalars * 2]
    hits = WarmGuard(sg.ValueMatchGuard(np.float32("nan")))
    assert [hits(np.float32(text)) for text in ["nan", "-nan", "1"]] == [True, True, False]


def test_torch_devices_as_values():
    torch = pytest.importorskip("torch")
    names = ["cpu", "cuda", "cuda:0", "cuda:1", "meta"]
    guards = [sg.ValueMatchGuard(torch.device(name)) for name in names]
    assert_finds_first_hit(guards, [*map(torch.device, names), "cpu"])
    for guard, own in zip(guards, names, strict=True):
        hits = WarmGuard(guard)
        assert [name for name in names * 2 if hits(torch.device(name))] == [own, own]
        assert guard.expected == torch.device(own)


def test_deeply_nested_sets_take_linear_time():
    def nested():
        value = np.dtype([(("title", "name"), "f4")])
        for _ in range(100):
            value = frozenset([value])
        return value

    assert WarmGuard(sg.ValueMatchGuard(nested()))(nested())
