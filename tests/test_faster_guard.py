"""The facts that Paddle's own guard tests establish."""

from collections import OrderedDict

import numpy as np
import pytest
from checking import assert_guard

import sotguard as sg


def test_lambda():
    assert_guard(sg.LambdaGuard(lambda value: value == 1), hits=[1], misses=[2])


@pytest.mark.parametrize("guard_class", [sg.TypeMatchGuard, sg.InstanceCheckGuard])
@pytest.mark.parametrize(("cls", "hit", "miss"), [(int, 1, "1"), (str, "1", 1), (list, [1], 1)])
def test_one_class(guard_class, cls, hit, miss):
    assert_guard(guard_class(cls), [hit], [miss])


def test_instance_of_several_classes():
    assert_guard(sg.InstanceCheckGuard((int, bool)), hits=[1, True], misses=["1"])
    assert_guard(sg.InstanceCheckGuard((int, str)), hits=[1, "1", True], misses=[[1]])


def test_value():
    assert_guard(sg.ValueMatchGuard(1), hits=[1], misses=[2])
    assert_guard(sg.ValueMatchGuard([1]), hits=[[1]], misses=[[2]])


def test_length():
    assert_guard(
        sg.LengthMatchGuard(1),
        hits=[[7], (7,), {"k": 7}, OrderedDict(k=7)],
        misses=[[7, 8], (7, 8)],
    )


def test_dtype(make_tensor):
    integers = make_tensor([2], "int32")
    assert_guard(sg.DtypeMatchGuard(integers.dtype), [integers], [make_tensor([2], "float32")])


@pytest.mark.parametrize(
    ("shape", "hits"), [([2, 3], True), ([2, None], True), ([3, 2], False), ([2, 3, 1], False)]
)
def test_shape(make_tensor, shape, hits):
    tensors = [make_tensor([2, 3])]
    assert_guard(sg.ShapeMatchGuard(shape), *((tensors, []) if hits else ([], tensors)))


def test_attribute():
    odd = range(1, 10, 2)
    assert_guard(sg.AttributeMatchGuard(odd, "start"), hits=[odd], misses=[range(10)])


def test_layer(make_layer):
    layer = make_layer()
    guard = sg.LayerMatchGuard(layer)
    assert_guard(guard, hits=[layer], misses=[make_layer()])
    layer.eval()
    assert_guard(guard, misses=[layer])
    layer.train()
    assert_guard(guard, hits=[layer])


def test_id_of_a_layer(make_layer):
    layer = make_layer()
    guard = sg.IdMatchGuard(layer)
    assert_guard(guard, hits=[layer], misses=[make_layer()])
    layer.eval()
    assert_guard(guard, hits=[layer], misses=[make_layer()])


def test_range():
    assert_guard(sg.RangeMatchGuard(range(1, 10, 2)), hits=[range(1, 10, 2)], misses=[range(11)])


def test_float_close():
    assert_guard(
        sg.FloatCloseGuard(0.018181818181818184, 1e-13),
        hits=[0.018181818181818184, 0.018181818181818177],
        misses=[0.018181818191818184],
    )


@pytest.mark.parametrize("guard_class", [sg.NumPyDtypeMatchGuard, sg.NumpyDtypeMatchGuard])
def test_numpy_dtype(guard_class):
    others = [np.ones(2, np.int64), np.float32(1)]
    int32s = [np.ones(2, np.int32), np.array(1, np.int32), np.int32(1)]
    bools = [np.ones(2, bool), np.array(True), np.bool_(True)]
    assert_guard(guard_class(np.dtype(np.int32)), hits=int32s, misses=others + bools)
    assert_guard(guard_class(np.dtype(bool)), hits=bools, misses=others + int32s)


TRUES, FALSES, MIXED = [True] * 3, [False] * 3, [True, False, True]


@pytest.mark.parametrize(
    ("expected", "hits", "misses"),
    [
        ([1, 2, 3], [[1, 2, 3]], [[4, 5, 6]]),
        ([1, 1, 1], [[1, 1, 1], TRUES], [[1, 2, 3]]),
        (MIXED, [MIXED, [1, 0, 1]], [TRUES, FALSES, [1, 2, 3], np.array([1, 2, 3], bool)]),
        (TRUES, [TRUES, [1, 1, 1]], [MIXED, FALSES, [1, 2, 3]]),
    ],
)
def test_array_value(expected, hits, misses):
    guard = sg.NumPyArrayValueMatchGuard(np.array(expected))
    assert_guard(guard, [np.array(hit) for hit in hits], [np.array(miss) for miss in misses])


def test_weak_reference():
    def function():
        pass

    assert_guard(sg.WeakRefMatchGuard(function), hits=[function], misses=[lambda: None, 1, "1"])


def int_and_one():
    return [sg.TypeMatchGuard(int), sg.LambdaGuard(lambda value: value == 1)]


@pytest.mark.parametrize("group", [sg.GuardGroup, sg.merge_guard])
def test_long_group(group):
    assert_guard(group(int_and_one() * 10), hits=[1], misses=[2])


@pytest.mark.parametrize("group", [sg.GuardGroup, sg.merge_guard])
def test_nested_group(group):
    guard = group(int_and_one())
    for _ in range(10):
        guard = group([guard, *int_and_one()])
    assert_guard(guard, hits=[1], misses=[2])
