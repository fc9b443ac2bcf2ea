"""Common guards are answered from memory. The slow way would hide a break in that."""

import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from frame_kinds import WARM_UP
from warm_guard import WarmGuard, tree_of, unpickled

import sotguard as sg

X = sg.LocalVarExprNode("x")


def tensor_of(framework):
    module = pytest.importorskip(framework)
    return module.ones([2, 3])


def facts_beyond_the_local(node, value):
    def facts(chain):
        tree = sg.GuardTree([chain])
        assert {tree.lookup({"x": value}) for _ in range(WARM_UP)} == {0}
        return tree._replay_stats()["facts"]

    return facts([node]) - facts([sg.GuardNode(sg.TypeMatchGuard(type(value)), [X])])


@pytest.mark.parametrize("framework", ["numpy", "torch", "paddle"])
def test_tensor_metadata_is_read_in_place(framework):
    tensor = tensor_of(framework)
    width = sg.ItemExprNode(sg.AttributeExprNode(X, "shape"), sg.ConstantExprNode(1))
    for node in [
        sg.GuardNode(sg.TensorMatchGuard(tensor), [X]),
        sg.GuardNode(sg.ShapeMatchGuard([2, None]), [X]),
        sg.GuardNode(sg.DtypeMatchGuard(tensor.dtype), [X]),
        sg.GuardNode(sg.ValueMatchGuard(3), [width]),
    ]:
        assert facts_beyond_the_local(node, tensor) > 0, node


def test_a_paddle_tensors_gradient_flag_in_each_of_its_states():
    paddle = pytest.importorskip("paddle")
    tree = sg.GuardTree([[sg.ExprGuardNode(sg.AttributeExprNode(X, "stop_gradient"))]])
    trainable = paddle.to_tensor([1.0], stop_gradient=False)
    for tensor in [
        paddle.ones([1]),
        paddle.ones([1]) * 2,
        trainable,
        trainable * 2,
        paddle.Tensor(),
    ]:
        answers = {tree.lookup({"x": tensor}) for _ in range(WARM_UP)}
        assert answers == {0 if tensor.stop_gradient else None}


def test_a_warm_hit_runs_no_python():
    frame = {"x": {"weights": [np.ones(3)], "rate": 0.5}}
    lookup = sg.GuardTree([sg.guards_for(frame)]).lookup
    calls = []
    sys.setprofile(lambda _, event, __: calls.append(event) if event == "call" else None)
    try:
        answers = set(map(lookup, [frame] * WARM_UP))
    finally:
        sys.setprofile(None)
    assert (answers, calls) == ({0}, [])


def test_objects_that_settle_are_pinned_again_and_still_checked():
    def new_frame():
        return {"x": [[float(n)] for n in range(20)]}

    tree = sg.GuardTree([sg.guards_for(new_frame())])
    frames = [new_frame() for _ in range(WARM_UP)]
    assert set(map(tree.lookup, frames)) == {0}
    replays = []
    for _ in range(5000):
        assert tree.lookup(frames[0]) == 0
        replays.append(tree._replay_stats()["replays"])
    assert 0 < replays[-1] < max(replays), "it has recorded anew"
    frames[0]["x"][7][0] = -1.0
    assert [tree.lookup(frame) for frame in frames[:2]] == [None, 0]


@pytest.mark.parametrize("size", [4, 5, 200, 70_000])
@pytest.mark.parametrize("key_of", [str, int], ids=["str", "int"])
def test_an_absent_key_is_seen_to_arrive(size, key_of):
    table = {key_of(n): n for n in range(size)}
    for n in range(0, size, 3):
        del table[key_of(n)]
    for key in map(key_of, [0, 3, *range(size + 1, size + 20)]):
        tree = sg.GuardTree([[sg.GuardNode(sg.LacksKeyGuard(key), [X])]])
        assert {tree.lookup({"x": table}) for _ in range(WARM_UP)} == {0}
        table[key] = None
        assert tree.lookup({"x": table}) is None


def test_a_paddle_tensor_with_an_unknown_dimension_hits_itself():
    core = pytest.importorskip("paddle").base.core
    kinds = core.VarDesc.VarType
    tensor = core.eager.Tensor(kinds.FP32, [2, -1], "unknown", kinds.DENSE_TENSOR, True)
    sg.TensorMatchGuard(tensor_of("paddle"))
    assert sg.TensorMatchGuard(tensor).check(tensor)


class Settings(threading.local):
    fallback = 1

    def __init__(self):
        self.mode = 1


@pytest.mark.parametrize(
    ("make", "name", "default"),
    [(threading.local, "mode", None), (Settings, "mode", 0), (Settings, "fallback", 0)],
)
def test_each_thread_has_its_own_thread_local(make, name, default):
    node = sg.GuardNode(sg.ValueMatchGuard(1), [sg.AttributeExprNode(X, name)])
    tree, settings = sg.GuardTree([[node]]), make()

    def answers():
        return {tree.lookup({"x": settings}) for _ in range(WARM_UP)}

    def in_new_thread():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(answers).result()

    assert answers() == {default}
    setattr(settings, name, 1)
    assert facts_beyond_the_local(node, settings) > 0
    assert (answers(), in_new_thread(), answers()) == ({0}, {default}, {0})
    setattr(settings, name, 2)
    assert (answers(), in_new_thread(), answers()) == ({None}, {default}, {None})


@pytest.mark.parametrize("letter", ["a", "é", "語", "𝄞", b"a"])
@pytest.mark.parametrize("length", [0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17])
def test_text_that_differs_anywhere_misses(letter, length):
    text = letter * length
    other = b"b" if isinstance(letter, bytes) else chr(ord(letter) + 1)
    hits = WarmGuard(sg.ValueMatchGuard(text))
    assert hits(unpickled(text))
    assert not hits(text + letter)
    for at in range(length):
        assert not hits(text[:at] + other + text[at + 1 :])
        assert hits(unpickled(text))


@pytest.mark.parametrize("length", [2, 7, 8, 9, 16, 17])
def test_other_text_at_a_replayed_address_misses(length):
    reuses = 0
    for at in range(length):
        tree = tree_of([sg.ValueMatchGuard("a" * length)])
        frame = {"x": bytearray(b"a" * length).decode()}
        assert {tree.lookup(frame) for _ in range(WARM_UP)} == {0}
        address, other = id(frame["x"]), bytearray(b"a" * length)
        other[at] += 1
        frame["x"] = None
        frame["x"] = other.decode()
        reuses += id(frame["x"]) == address
        assert tree.lookup(frame) is None
    if not reuses:
        pytest.skip("this allocator does not reuse addresses")


@pytest.mark.parametrize("referenced", [False, True])
def test_another_layer_at_a_replayed_address_misses(referenced):
    class Layer:
        training = True

    frame = {"x": Layer()}
    tree = tree_of([sg.LayerMatchGuard(frame["x"])])
    assert {tree.lookup(frame) for _ in range(WARM_UP)} == {0}
    address = id(frame["x"])
    frame["x"] = None
    successors = [Layer() for _ in range(1000)]
    frame["x"] = next((layer for layer in successors if id(layer) == address), None)
    if frame["x"] is None:
        pytest.skip("this allocator does not reuse addresses")
    reference = weakref.ref(frame["x"]) if referenced else None
    assert tree.lookup(frame) is None, reference


@pytest.mark.parametrize("static", [0, 3])
def test_a_static_size_is_found_again_after_a_run_of_dynamic_ones(static):
    size = sg.ItemExprNode(sg.AttributeExprNode(X, "shape"), sg.ConstantExprNode(0))
    tree = sg.GuardTree(
        [
            [sg.GuardNode(sg.ValueMatchGuard(static), [size])],
            [sg.GuardNode(sg.TypeMatchGuard(int), [size])],
        ]
    )
    sizes = [1, 2, 4, 500] * WARM_UP + [static, 4, static]
    answers = [tree.lookup({"x": np.ones(n)}) for n in sizes]
    assert answers == [int(n != static) for n in sizes]
    assert tree.lookup({"x": types.SimpleNamespace(shape=[1.0])}) is None


def test_a_descriptor_read_through_its_class_is_replayed():
    class Shape(list):
        __slots__ = ("corner",)
        area = property(len)

    for name in ["area", "corner", "append", "__len__"]:
        node = sg.GuardNode(sg.IdMatchGuard(getattr(Shape, name)), [sg.AttributeExprNode(X, name)])
        assert facts_beyond_the_local(node, Shape) > 0
        tree = sg.GuardTree([[node]])
        assert {tree.lookup({"x": Shape}) for _ in range(WARM_UP)} == {0}
        setattr(Shape, name, property(abs))
        assert tree.lookup({"x": Shape}) is None
