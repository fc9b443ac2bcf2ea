"""Explanations, reprs and drawings."""

import collections
import dataclasses
import shutil
import subprocess
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest
from checking import Object, equals, has_type, local, raising, runs, warm_lookup
from frame_kinds import on_frame

import sotguard as sg

Point = collections.namedtuple("Point", "x y")
Config = dataclasses.make_dataclass("Config", ["eps", "sizes"])


def why(before, after, **options):
    tree = sg.GuardTree([sg.guards_for({"x": before}, **options)])
    assert warm_lookup(tree, {"x": before}) == 0
    [mismatch] = tree.explain({"x": after})
    return mismatch


def why_guard(guard, value):
    [mismatch] = sg.GuardTree([[sg.GuardNode(guard, [local("x")])]]).explain({"x": value})
    return mismatch


def test_a_mismatch_has_fields_and_prints_as_a_line(make_tensor):
    mismatch = why({"ids": make_tensor((2, 128))}, {"ids": make_tensor((2, 96))})
    assert str(mismatch) == "entry 0: x['ids'].shape[1]: expected 128, got 96"
    assert dataclasses.astuple(mismatch) == (0, "x['ids'].shape[1]", 128, 96, None, "x", [1])


def test_only_entries_that_miss_are_listed(frame_kind):
    tree = sg.GuardTree(sg.guards_for({"x": n, "y": 0}) for n in range(3))
    explanation = on_frame(frame_kind, tree.explain, {"x": 1, "y": 0})
    assert isinstance(explanation, sg.Explanation)
    assert str(explanation) == "entry 0: x: expected 0, got 1\nentry 2: x: expected 2, got 1"
    assert [mismatch.index for mismatch in explanation[::-1]] == [2, 0]
    assert not sg.GuardTree().explain({})


def test_a_cache_explains_by_entry_index_and_counts_nothing():
    cache = sg.GuardedCache(2)
    for n in range(3):
        cache.add(sg.guards_for({"x": n}), n)
    assert [mismatch.index for mismatch in cache.explain({"x": 9})] == [1, 2]
    assert (cache.hits, cache.misses) == (0, 0)


SHARED = []


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        (1, True, "x: expected 1, got True"),
        (0.0, -0.0, "x: expected 0.0, got -0.0"),
        ((1, 2), (1, 2.0), "x[1]: expected 2, got 2.0"),
        (Point(1, 2), Point(1, 3), "x[1]: expected 2, got 3"),
        ([1], [1, 2], "len(x): expected 1, got 2"),
        ([[]], [[], []], "len(x): expected 1, got 2"),
        ([[]], ([],), "type(x): expected list, got tuple"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, "list(x)[0]: expected 'a', got 'b'"),
        ({"a": 1}, {"a": 1, "b": 2}, "list(x)[1]: expected nothing, got 'b'"),
        ({1: 0}, {True: 0}, "list(x)[0]: expected 1, got True"),
        (range(3), range(4), "x.stop: expected 3, got 4"),
        (Object(a=1), Object(a=1, b=2), "x.b: expected nothing, got 2"),
        (Object(a=1), Object(), "x.a: expected a field, got nothing"),
        (Object(a=1, b=1), Object(b=1, a=1), "list(vars(x))[0]: expected 'a', got 'b'"),
        (Config(0.1, [1]), Config(0.1, [2]), "x.sizes[0]: expected 1, got 2"),
        (int, str, "x: expected the very object int, got str"),
        (np.ones(2), [1, 1], "type(x): expected ndarray, got list"),
        (np.ones(2), np.ones((2, 1)), "x.shape: expected (2,), got (2, 1)"),
        (np.ones(2), np.ones(3, "f4"), "x.dtype: expected dtype('float64'), got dtype('float32')"),
        ([[], []], [SHARED] * 2, "x[1]: expected an object other than x[0], got the same object"),
        ([SHARED] * 2, [[], []], "x[1]: expected the same object as x[0], got another object"),
    ],
)
def test_derived_guards_are_narrowed(before, after, text):
    assert str(why(before, after)) == f"entry 0: {text}"


def test_strides_are_named():
    assert why(np.ones((2, 3)), np.ones((3, 2)).T).path == "x.strides"
    assert why(np.ones((2, 3)), np.ones((3, 5)).T, dynamic={"x": [0]}).path == "x.strides"


def test_a_static_element_is_named():
    before, after = np.full((2, 3), np.nan), np.full((2, 3), np.nan)
    before[1, 1], after[1, 1] = 0.0, -0.0
    assert str(why(before, after, static=["x"])) == "entry 0: x[1, 1]: expected 0.0, got -0.0"


def test_a_class_attribute_is_named():
    base = type("Base", (), {"scale": 1})
    value = type("Model", (base,), {})()
    tree = sg.GuardTree([sg.guards_for({"x": value})])
    base.scale = 2
    assert str(tree.explain({"x": value})) == "entry 0: Base.scale: expected 1, got 2"
    type(value).extra = 3
    assert str(tree.explain({"x": value})) == "entry 0: Model.extra: expected nothing, got 3"


@pytest.mark.parametrize(
    ("guard", "value", "text"),
    [
        (sg.ShapeMatchGuard([None, 3]), np.ones((2, 4)), "x.shape[1]: expected 3, got 4"),
        (sg.ShapeMatchGuard([None], 2), np.ones(1), "x.shape[0]: expected at least 2, got 1"),
        (sg.ValueMatchGuard({"a": [(1, 2)]}), {"a": [(1, 3)]}, "x['a'][0][1]: expected 2, got 3"),
        (sg.ValueMatchGuard(Config(1, [2])), Config(1, [3]), "x.sizes[0]: expected 2, got 3"),
        (sg.ValueMatchGuard([np.arange(2)]), [np.arange(2) * 2], "x[0][1]: expected 1, got 2"),
        (sg.AttributeMatchGuard(Object(a=1), "a"), Object(a=2), "x.a: expected 1, got 2"),
        (sg.LacksAttributeGuard("real"), 1, "x.real: expected nothing, got 1"),
        (sg.InstanceCheckGuard(str), 1, "x: expected an instance of str, got 1"),
        (sg.HasKeyGuard("a"), {}, "x: expected a container with the key 'a', got {}"),
        (sg.FloatCloseGuard(1.0, 0.5), 2.0, "x: expected a float within 0.5 of 1.0, got 2.0"),
        (sg.IdMatchGuard(Object()), 1, "x: expected an object that has since been freed, got 1"),
        (
            sg.GuardGroup([sg.TypeMatchGuard(list), sg.LengthMatchGuard(1)]),
            [],
            "len(x): expected 1, got 0",
        ),
        (
            sg.ValueMatchGuard(Point(1, 2)),
            (1, 2),
            "x: expected (1, 2) with another type or other fields, got (1, 2)",
        ),
    ],
)
def test_written_guards_are_narrowed(guard, value, text):
    assert str(why_guard(guard, value)) == f"entry 0: {text}"


def test_a_layer_names_its_mode(make_layer):
    layer = make_layer()
    guard = sg.LayerMatchGuard(layer)
    layer.eval()
    assert str(why_guard(guard, layer)) == "entry 0: x.training: expected True, got False"


def test_conditions():
    condition = sg.BinaryExprNode(local("n"), sg.ConstantExprNode(2), ">")
    tree = sg.GuardTree([[sg.ExprGuardNode(condition)], [sg.DummyGuardNode(False)]])
    first, second = tree.explain({"n": 1})
    assert str(first) == "entry 0: n > 2: expected True, got False"
    assert (second.index, second.root) == (1, None)


@pytest.mark.parametrize(
    ("node", "error"),
    [
        (equals(local("x", "missing"), 1), AttributeError),
        (equals(local("x", [0]), 1), TypeError),
        (runs(raising(ZeroDivisionError()), local("x")), ZeroDivisionError),
        (sg.GuardNode(sg.LengthMatchGuard(1), [local("x")]), TypeError),
        (sg.GuardNode(sg.HasKeyGuard(1), [local("x")]), TypeError),
        (sg.ExprGuardNode(sg.ConstantExprNode(np.ones(2))), ValueError),
    ],
)
def test_an_error_is_shown(node, error):
    [mismatch] = sg.GuardTree([[node]]).explain({"x": 1})
    assert type(mismatch.error) is error
    assert f"but it raised {error.__name__}(" in str(mismatch)


def test_an_interrupt_propagates():
    with pytest.raises(KeyboardInterrupt):
        sg.GuardTree([[runs(raising(KeyboardInterrupt()))]]).explain({})


def test_nothing_after_the_first_failing_guard_runs():
    calls = []
    sg.GuardTree([[has_type(local("x"), str), runs(calls.append)]]).explain({"x": 1})
    assert calls == []


def test_a_shape_mismatch_keeps_no_tensor_alive():
    after = np.ones(3)
    mismatch, alive = why(np.ones(2), after), weakref.ref(after)
    del after
    assert (mismatch.actual, alive()) == (3, None)


@pytest.mark.parametrize(
    ("before", "after", "options", "advice"),
    [
        (1, 2, {}, True),
        (True, False, {}, True),
        (np.float32(1), np.float32(2), {}, True),
        ({"a": (0.5, "b")}, {"a": (1.5, "b")}, {}, True),
        (slice(1, 2), slice(1, 3), {}, True),
        (np.ones((2, 3, 4)), np.ones((5, 3, 6)), {}, [0, 2]),
        ([np.ones((2, 3))], [np.ones((2, 4))], {"dynamic": {"x": [0]}}, [0, 1]),
        (1, 1.5, {}, None),
        ("a", "b", {}, None),
        ([True], [False], {}, None),
        ({1: 0}, {2: 0}, {}, None),
        ({float("nan"): 0}, {1.0: 0}, {}, None),
        (np.ones(2), np.ones(3, "f4"), {}, None),
        (np.ones(2), np.ones((2, 2)), {}, None),
        (np.ones(2), np.ones(3), {"static": ["x"]}, None),
        (np.ones(2), np.zeros(2), {"static": ["x"]}, None),
    ],
)
def test_the_advice_cures_the_miss(before, after, options, advice):
    mismatch = why(before, after, **options)
    assert (mismatch.root, mismatch.dynamic) == ("x", advice)
    if advice:
        chain = sg.guards_for({"x": before}, dynamic={"x": advice})
        assert sg.GuardTree([chain]).lookup({"x": after}) == 0


def test_a_global_has_no_root():
    tree = sg.GuardTree([[equals(sg.GlobalVarExprNode("n"), 1)]])
    [mismatch] = on_frame("proxy", tree.explain, {}, {"n": 2})
    assert (mismatch.path, mismatch.root, mismatch.dynamic) == ("n", None, None)


# Text


def test_paths_read_like_python():
    total = sg.BinaryExprNode(local("a"), sg.ConstantExprNode(-1), "+")
    texts = {
        "x['ids'].shape[1]": local("x", ["ids"], "shape", [1]),
        "getattr(x, 'not a name')": local("x", "not a name"),
        "(a + (-1)) * b": sg.BinaryExprNode(total, local("b"), "*"),
        "not (a + (-1))": sg.UnaryExprNode(total, "!"),
        "len(x.a)": sg.CallExprNode(len, [sg.FieldExprNode(local("x"), "a")]),
    }
    assert [node.stringify() for node in texts.values()] == list(texts)


def test_deep_and_shared_expressions_print_briefly():
    deep, shared = local("x", *["a"] * 9_990, "last"), local("x")
    for _ in range(200):
        shared = sg.BinaryExprNode(shared, shared, "+")
    assert deep.stringify().startswith("x.a.a")
    assert deep.stringify().endswith(".a.last")
    for expr in deep, shared:
        tree = sg.GuardTree([[equals(expr, 0)]])
        texts = repr(expr), tree.stringify(), tree.to_dot(), str(tree.explain({"x": 1}))
        assert max(map(len, texts)) < 1000


def test_shared_children_print_once():
    node = sg.DummyGuardNode(return_cache_index=0)
    for _ in range(100):
        node = sg.DummyGuardNode(next_guard_nodes=[node, node])
    assert len(node.stringify().splitlines()) == 201


def test_awkward_values_print_on_one_short_line():
    broken = type("Broken", (), {"__repr__": raising(RuntimeError())})()
    tall = type("Tall", (), {"__repr__": lambda self: "line\n" * 10_000})()
    loop = []
    loop.append(loop)
    for value in broken, [broken], tall, loop, 10**5000, "a" * 10**6, dict.fromkeys(range(10**4)):
        for text in str(why_guard(sg.ValueMatchGuard(0), value)), repr(sg.ConstantExprNode(value)):
            assert len(text) < 300
            assert "\n" not in text


def drawn_labels(tree):
    if shutil.which("dot") is None:
        pytest.skip("Graphviz is not installed")
    drawn = subprocess.run(["dot", "-Tsvg"], input=tree.to_dot().encode(), capture_output=True)
    assert (drawn.returncode, drawn.stderr) == (0, b"")
    return [text.text for text in ElementTree.fromstring(drawn.stdout).findall(".//{*}text")]


def test_a_drawing_shows_a_shared_guard_once():
    chains = [[has_type(local("x"), int), equals(local("y"), n)] for n in (1, 2, 2)]
    assert sorted(drawn_labels(sg.GuardTree(chains))) == [
        "TypeMatchGuard(int).check(x)",
        "ValueMatchGuard(1).check(y)",
        "ValueMatchGuard(2).check(y)",
        *("entry 0", "entry 1", "entry 2"),
    ]
    assert drawn_labels(sg.GuardTree()) == []


@pytest.mark.parametrize("name", ['a"]; b [label="c', "\\N\\", "&lt; <b> {|}", "é中"])
def test_names_in_a_drawing_stay_text(name):
    assert drawn_labels(sg.GuardTree([[sg.ExprGuardNode(local(name))]])) == [name, "entry 0"]


def test_unprintable_names_and_long_chains_can_be_drawn():
    chains = [[sg.ExprGuardNode(sg.ExternVarExprNode("a\0\n\x1b", 1))]]
    chains += [sg.guards_for({"x": [Object(a=[n]) for n in range(500)], "n": n}) for n in (0, 1)]
    labels = drawn_labels(sg.GuardTree(chains))
    assert "a\\x00\\n\\x1b" in labels
    assert len(labels) < 30
