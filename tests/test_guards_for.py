"""guards_for on scalars, containers, aliasing, options and limits."""

import array
import collections
import copy
import datetime
import decimal
import enum
import fractions
import pathlib
import pickle
import re
import sys
import time
import types
from collections import OrderedDict, defaultdict, deque

import numpy as np
import pytest
from checking import Object, local, warm_lookup
from deriving import assert_derived, assert_ignores, assert_notices, assert_value
from hypothesis import given, settings
from hypothesis import strategies as st

import sotguard as sg
from sotguard._derive import ChainBuilder, is_plain_data

Point = collections.namedtuple("Point", "x y")
Color = enum.IntEnum("Color", "RED GREEN")
UTC, PLUS_ONE = datetime.UTC, datetime.timezone(datetime.timedelta(hours=1))

WRAPPERS = {
    "bare": lambda v: v,
    "tuple": lambda v: (v,),
    "nested tuple": lambda v: ((v, "a"), None),
    "list": lambda v: [v],
    "key": lambda v: {v: "a"},
    "tuple key": lambda v: {(v, 2): "a"},
    "value": lambda v: {"a": v},
    "set": lambda v: {v},
    "frozenset": lambda v: frozenset([v]),
    "deque": lambda v: deque([v]),
    "namedtuple": lambda v: Point(v, 2),
    "slice": lambda v: slice(v, None),
    "field": lambda v: Object(a=v),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(
    "lookalikes",
    [(1, True, 1.0, np.int64(1), np.float64(1), Color.RED), (0.0, -0.0), (0j, complex(0, -0.0))],
)
def test_equal_scalars_of_another_type_or_sign_miss(wrap, lookalikes):
    for value in lookalikes:
        others = [wrap(other) for other in lookalikes if other is not value]
        assert_value(wrap(value), hits=[wrap(copy.deepcopy(value))], misses=others)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("number", [float, np.float32])
def test_a_fresh_nan_hits(wrap, number):
    assert_value(wrap(number("nan")), hits=[wrap(number("nan"))], misses=[wrap(number(1))])


DIFFERENT_VALUES = [
    *(None, ..., NotImplemented, 2**70, 2**70 + 1, "a", b"a", bytearray(b"a"), bytearray(b"b")),
    *(range(3), range(0, 3, 2), range(0), range(1, 1), slice(3), slice(0, 3), slice([1], 2)),
    *([], (), {}, set(), frozenset(), OrderedDict(), deque(), deque(maxlen=3), [[]], [()]),
    *(deque([[1]]), deque([[2]]), deque([[1]], maxlen=3), (1, 2), Point(1, 2), Point([1], 2)),
    *({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1}, OrderedDict(a=1), collections.Counter(a=1)),
    *(defaultdict(list), defaultdict(int), defaultdict(int, a=1), collections.UserDict(a=1)),
    *(collections.ChainMap({"a": 1}), types.SimpleNamespace(a=1), types.SimpleNamespace(a=2)),
    *(decimal.Decimal(text) for text in ("1.0", "1.00", "0", "-0", "NaN")),
    *(fractions.Fraction(1, 2), fractions.Fraction(1, 3), re.compile("a"), re.compile("a", re.I)),
    *(datetime.datetime(2020, 1, 1, 0, tzinfo=UTC), datetime.date(2020, 1, 1)),
    datetime.datetime(2020, 1, 1, 1, tzinfo=PLUS_ONE),
    *(array.array("i", [0]), array.array("f", [0.0]), array.array("f", [-0.0])),
    *(
        pathlib.PurePosixPath("a"),
        pathlib.PurePosixPath("b"),
        *map(pathlib.PureWindowsPath, ["a", "A"]),
    ),
    *(list[int], list[str], int, str),
    *(np.dtype("f4"), np.dtype(">f4"), np.dtype("U2"), np.float32, np.str_("a"), np.bool_(True)),
    *(np.timedelta64(1, "s"), np.timedelta64(1, "ms"), time.gmtime(0), time.gmtime(1)),
]


@pytest.mark.parametrize("index", range(len(DIFFERENT_VALUES)))
def test_a_value_hits_its_unpickled_copy_and_nothing_else(index):
    value = DIFFERENT_VALUES[index]
    others = DIFFERENT_VALUES[:index] + DIFFERENT_VALUES[index + 1 :]
    assert_value(value, hits=[pickle.loads(pickle.dumps(value))])
    tree = sg.GuardTree([sg.guards_for({"x": value})])
    assert warm_lookup(tree, {"x": value}) == 0
    assert [other for other in others if tree.lookup({"x": other}) == 0] == []


@pytest.mark.parametrize("view", [types.MappingProxyType, dict.keys, dict.values, dict.items])
def test_a_view_follows_its_dict(view):
    mapping = {"a": 1}
    assert_value(view(mapping), hits=[view({"a": 1})], misses=[view({"b": 2})])
    assert_notices(view(mapping), lambda _: mapping.update(b=2))


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ([1, 2], lambda v: v.append(3)),
        ([1, 2], list.reverse),
        ([[1], [2]], lambda v: v[1].clear()),
        (([1],), lambda v: v[0].append(1)),
        ({"a": 1}, lambda v: v.update(a=2)),
        ({"a": 1, "b": 2}, lambda v: v.update(a=v.pop("a"))),
        (OrderedDict(a=1, b=2), lambda v: v.move_to_end("a")),
        (OrderedDict(), lambda v: setattr(v, "note", 1)),
        (defaultdict(list), lambda v: v["a"]),
        (defaultdict(list), lambda v: setattr(v, "default_factory", set)),
        ({1, 2}, lambda v: v.symmetric_difference_update({2, 3})),
        (deque([1, 2]), deque.rotate),
        (deque([[1], [2]]), deque.rotate),
        (bytearray(b"ab"), bytearray.reverse),
        (array.array("i", [1, 2]), array.array.reverse),
        (memoryview(bytearray(b"ab")), lambda v: v.obj.reverse()),
    ],
)
def test_a_change_in_place_misses(value, change):
    assert_notices(value, change)


def test_using_a_path_is_no_change():
    assert_ignores(pathlib.Path("a/b"), lambda path: (str(path), hash(path), path.parts))


def test_a_check_inserts_nothing_in_a_defaultdict():
    empty = defaultdict(int)
    assert_value(defaultdict(int, a=0), misses=[empty])
    assert not empty


@pytest.mark.parametrize(
    ("base", "first", "second"),
    [
        *((int, 1, 2), (float, 0.0, -0.0), (str, "a", "b"), (bytes, b"a", b"b")),
        *((list, [1], [True]), (tuple, [[1]], [[2]]), (deque, [1], [2]), (set, [1], [2])),
        *((dict, {"a": 1}, {"a": 2}), (OrderedDict, {"a": 1}, {"b": 1}), (frozenset, [1], [2])),
    ],
)
@pytest.mark.parametrize("overrides", [False, True])
def test_a_subclass_of_a_builtin_has_content_and_fields(base, first, second, overrides):
    def refuse(*args):
        raise AssertionError("the subclass's code ran")

    names = ["__eq__", "__getitem__", "__iter__", "__len__"] if overrides else []
    cls = type("Sub", (base,), dict.fromkeys(names, refuse) | {"__repr__": object.__repr__})

    def make(content, unit):
        value = cls(content)
        value.unit = np.ones(unit)
        return value

    misses = [make(second, 1), make(first, 2), cls(first), base(first)]
    assert_value(make(first, 1), hits=[make(first, 1)], misses=misses)
    assert_notices(make(first, 1), lambda _: setattr(cls, "method", len))


def test_a_dict_that_is_its_own_namespace():
    class Options(dict):
        def __init__(self, items):
            super().__init__(items)
            self.__dict__ = self

    for key in "a", 1:
        assert_value(Options({key: [1]}), hits=[Options({key: [1]})], misses=[Options({key: [2]})])


@pytest.mark.parametrize("wrap", [lambda k: {k: 1}, lambda k: {(k, 0): 1}, lambda k: {k}])
def test_a_key_found_by_identity_must_be_that_object_unchanged(wrap):
    key = Object(a=1)
    assert_value(wrap(key), hits=[wrap(key)], misses=[wrap(Object(a=1))])
    assert_notices(wrap(key), lambda _: setattr(key, "a", 2))


def test_values_under_object_keys_are_guarded():
    key = fractions.Fraction(1, 2)
    assert_value({key: [1]}, hits=[{fractions.Fraction(1, 2): [1]}], misses=[{key: [2]}])


# Aliasing


@pytest.mark.parametrize("make", [list, dict, set, bytearray, Object, lambda: np.ones(2)])
def test_one_object_twice_is_not_two_objects(make):
    def same():
        return dict.fromkeys("ab", make())

    def separate():
        return {"a": make(), "b": make()}

    assert_derived(separate(), hits=[separate()], misses=[same()])
    assert_derived(same(), hits=[same()], misses=[separate()])


def test_which_objects_alias_matters():
    a, b = [], []
    assert_value([a, a, b], hits=[[b, b, a]], misses=[[a, b, b], [a, b, a], [a, a, a]])


def test_immutable_values_need_not_alias():
    pair = ((1, 2), "a")
    assert_value([pair] * 50, hits=[[pickle.loads(pickle.dumps(pair)) for _ in range(50)]])


def ring(length):
    nodes = [Object() for _ in range(length)]
    for node, following in zip(nodes, nodes[1:] + nodes[:1], strict=True):
        node.next = following
    return nodes[0]


def test_cycles():
    assert_value(ring(2), hits=[ring(2)], misses=[ring(1), ring(3), ring(4)])
    loop = []
    loop.append((loop,))
    assert_value(loop, hits=[copy.deepcopy(loop)], misses=[[(loop,)]])


def linked(length, last=None):
    for _ in range(length):
        last = Object(next=last)
    return last


def test_a_long_linked_list():
    tree = sg.GuardTree([sg.guards_for({"x": linked(5000)})])
    assert warm_lookup(tree, {"x": linked(5000)}) == 0
    assert tree.lookup({"x": linked(5000, last=1)}) is None
    assert str(tree.explain({"x": linked(5000, last=1)})).endswith(".next: expected None, got 1")


@pytest.mark.parametrize("pair", [lambda v: (v, v), lambda v: [v, v]])
def test_nested_sharing_takes_linear_space(pair):
    value = 1
    for _ in range(100):
        value = pair(value)
    chain = sg.guards_for({"x": value})
    assert len(chain) < 25_000
    assert sg.GuardTree([chain]).lookup({"x": value}) == 0


SCALARS = st.sampled_from([None, 0, 1, True, 0.0, -0.0, 1.0, float("nan"), "", "a", b"a"])
DATA = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner)
        | st.dictionaries(SCALARS, inner, max_size=2)
        | st.builds(types.SimpleNamespace, a=inner)
    ),
    max_leaves=4,
)


@settings(max_examples=100)
@given(st.lists(DATA, min_size=2, max_size=6))
def test_unshared_data_hits_just_when_its_repr_is_the_same(values):
    tree = sg.GuardTree(sg.guards_for({"x": value}) for value in values)
    texts = list(map(repr, values))
    for value in values:
        assert warm_lookup(tree, {"x": copy.deepcopy(value)}) == texts.index(repr(value))


# Options


@pytest.mark.parametrize("wrap", [lambda v: v, lambda v: [v, "a"], lambda v: Object(a=(v,))])
def test_dynamic_numbers_keep_only_their_type(wrap):
    for first, second in (1, 2**70), (0.5, float("nan")), (np.int32(1), np.int32(2)):
        misses = [wrap(True), wrap("1"), wrap(np.uint8(1))]
        assert_value(wrap(first), hits=[wrap(second)], misses=misses, dynamic={"x": True})


def test_dynamic_frees_the_bounds_of_slices_and_ranges():
    assert_value(slice(0, 3), hits=[slice(1, 4)], misses=[slice(3)], dynamic={"x": True})
    assert_value(range(3), hits=[range(4)], misses=[[0, 1, 2]], dynamic={"x": True})


def test_dynamic_leaves_keys_strings_lengths_and_inner_flags():
    misses = [{2: ["a", True]}, {1: ["b", True]}, {1: ["a", False]}, {1: ["a"]}]
    assert_value({1: ["a", True]}, misses=misses, dynamic={"x": True})
    assert_value(True, hits=[False], misses=[1], dynamic={"x": True})
    assert_value(1, misses=[2], dynamic={"x": [0]})


def test_an_object_under_two_names_gets_the_stricter_guards():
    assert_derived(
        dict.fromkeys("ab", Object(n=1)),
        misses=[dict.fromkeys("ab", Object(n=2))],
        dynamic={"a": True},
    )
    assert_derived(
        dict.fromkeys("ab", np.ones(2)), misses=[dict.fromkeys("ab", np.zeros(2))], static=["b"]
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"static": ["y"]}, ValueError, "static names 'y'"),
        ({"dynamic": {"y": True}}, ValueError, "dynamic names 'y'"),
        ({"static": "x"}, TypeError, "static"),
        ({"static": None}, TypeError, "static"),
        ({"dynamic": ["x"]}, TypeError, "dynamic"),
        ({"dynamic": {"x": 0}}, TypeError, r"dynamic\['x'\]"),
        ({"dynamic": {"x": [True]}}, TypeError, r"dynamic\['x'\]"),
        ({"dynamic": {"x": [0.0]}}, TypeError, r"dynamic\['x'\]"),
        ({"dynamic": {"x": [1]}}, ValueError, "cannot guard x"),
        ({"dynamic": {"x": [0]}, "static": ["x"]}, ValueError, "'x' is static"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        sg.guards_for({"x": np.ones(2)}, **options)


@pytest.mark.parametrize("values", [[("x", 1)], None, {1: 2}])
def test_bad_values(values):
    with pytest.raises(TypeError, match="values"):
        sg.guards_for(values)


@pytest.mark.parametrize("item", [0, []])
def test_too_many_guards_names_the_path(item):
    with pytest.raises(ValueError, match=r"x\['big'\].*1,000,000"):
        sg.guards_for({"n": 1, "x": {"big": [item] * 1_000_001}})


def test_too_deep_names_the_path():
    with pytest.raises(ValueError, match=r"cannot guard x\.next\.next.*10,?000"):
        sg.guards_for({"x": linked(10_100)})


# The shape of chains


@pytest.mark.parametrize(
    "value", [1, "a", None, np.ones(2), np.float32(1), (1, 2), [1, 2], {}, Color.RED, Object, np]
)
def test_a_simple_value_is_one_node(value):
    assert len(sg.guards_for({"x": value})) == 1


def test_objects_that_cannot_be_the_same_need_no_distinct_node():
    values = {"a": np.ones(2), "b": np.ones(3), "c": [1], "d": [1, 2], "e": {}}
    assert len(sg.guards_for(values)) == len(values)


def test_no_values_give_a_chain_that_always_hits():
    assert sg.GuardTree([sg.guards_for({})]).lookup({"x": 1}) == 0


def test_entries_that_differ_by_a_shape_or_scalar_share_the_rest():
    model = Object(layers=[Object(weight=np.ones((2, 2)), bias=True) for _ in range(3)])
    tree = sg.GuardTree(
        sg.guards_for({"batch": {"ids": np.ones(n)}, "n": n, "model": model}) for n in (1, 2)
    )
    first, second = tree._test_ids()
    differing = [at for at, (a, b) in enumerate(zip(first, second, strict=True)) if a != b]
    # After the two, only the node that tells the three weights apart is left.
    assert differing == [len(first) - 3, len(first) - 2]


def test_a_hit_on_ordinary_values_runs_no_python():
    def make():
        options = OrderedDict(a=[1], b={2}, c=Point(1, 2), d=Color.RED, e=np.dtype("f4"))
        return {"x": Object(options=options, f=lambda k=1: options, w=np.ones(2)), "n": 1.5}

    tree, frame, events = sg.GuardTree([sg.guards_for(make())]), make(), []
    sys.setprofile(lambda frame, event, arg: events.append(event))
    try:
        answer = tree.lookup(frame)
    finally:
        sys.setprofile(None)
    assert answer == 0
    assert "call" not in events


def test_a_builder_tracks_aliases_across_everything_added():
    shared = [1]
    builder = ChainBuilder()
    builder.add_arguments({"x": shared})
    builder.add(local("y"), shared)
    builder.add_node(sg.ExprGuardNode(local("z")))
    tree = sg.GuardTree([builder.finish()])
    assert tree.lookup({"x": shared, "y": shared, "z": 1}) == 0
    assert tree.lookup({"x": shared, "y": [1], "z": 1}) is None
    assert tree.lookup({"x": shared, "y": shared, "z": 0}) is None


def test_a_large_table_of_scalars_takes_one_guard():
    table = {key: 1 for key in range(1000)}
    others = [table | {500: True}, dict(reversed(table.items())), {False: 1} | table]
    assert_value(table, hits=[dict(table)], misses=others)
    chain = sg.guards_for({"x": table})
    assert len(chain) == 1
    assert sg.GuardTree([chain]).explain({"x": others[0]})[0].path == "x[500]"


def test_is_plain_data():
    data = [1, None, Color.RED, {}, [], {1}, np.ones(1), np.int8(1), types.SimpleNamespace()]
    assert all(map(is_plain_data, data))
    assert not any(map(is_plain_data, [Object(), len, lambda: 0, Object, np, iter([])]))


def test_windows_paths_that_print_alike():
    assert_value(pathlib.PureWindowsPath("./c:x"), misses=[pathlib.PureWindowsPath("c:x")])
