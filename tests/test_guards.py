"""What each guard hits, beyond the upstream cases."""

import abc
import copy
import gc
import math
import pickle
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Sequence
from types import MappingProxyType

import numpy as np
import pytest
from checking import Object, assert_guard, assert_notices, local, raising, warm_lookup

import sotguard as sg

NAN = float("nan")


def test_lambda_takes_the_truth_of_the_result():
    assert_guard(sg.LambdaGuard(lambda v: v), hits=[1, "s", [0]], misses=[0, None, [], np.ones(2)])


def test_a_group_checks_in_order_and_stops_at_a_miss():
    seen = []
    first, second, third = (
        sg.LambdaGuard(lambda value, n=n: seen.append(n) or n != value) for n in range(3)
    )
    members = [sg.GuardGroup([first, sg.GuardGroup([])]), sg.merge_guard([second, third])]
    group = sg.GuardGroup(members)
    members.clear()
    assert group.expected == (first, second, third)
    assert not group.check(1)
    assert seen == [0, 1]
    assert_guard(sg.GuardGroup([]), hits=[None, 1])


def test_type_is_exact():
    liar = type("Liar", (), {"__class__": int})()
    assert_guard(sg.TypeMatchGuard(int), hits=[1, 2**70], misses=[True, liar, int])
    assert_guard(sg.InstanceCheckGuard(int), hits=[1, True, liar], misses=[int])


def test_type_notices_a_new_class():
    thing, other = Object(), type("Other", (), {})
    assert_notices(sg.TypeMatchGuard(Object), thing, lambda: setattr(thing, "__class__", other))


def test_instance_check_takes_unions_tuples_and_abcs():
    assert_guard(sg.InstanceCheckGuard(int | None), hits=[1, None], misses=["s"])
    assert_guard(sg.InstanceCheckGuard((str, (bytes, ()))), hits=["s", b"s"], misses=[1])
    assert_guard(sg.InstanceCheckGuard(()), misses=[1])
    assert_guard(sg.InstanceCheckGuard(Sequence), hits=[[], "s", range(1)], misses=[{}, 1])


def test_instance_check_follows_registrations_bases_and_metaclasses():
    interface = abc.ABCMeta("Interface", (), {})
    guard = sg.InstanceCheckGuard(interface)
    assert_guard(guard, misses=[Object()])
    interface.register(Object)
    assert_guard(guard, hits=[Object()])

    meta = type("Meta", (type,), {})
    base, other = meta("Base", (), {}), meta("Other", (), {})
    child = meta("Child", (base,), {})
    guard = sg.InstanceCheckGuard(base)
    assert_notices(guard, child(), lambda: setattr(child, "__bases__", (other,)))
    child.__bases__ = (base,)
    assert_notices(guard, child(), lambda: setattr(meta, "__instancecheck__", lambda *_: False))


@pytest.mark.parametrize("guard_class", [sg.IdMatchGuard, sg.WeakRefMatchGuard, sg.LayerMatchGuard])
def test_a_new_object_at_a_freed_address_misses(guard_class):
    reused = 0
    for _ in range(20):
        frame = {"x": Object(training=True)}
        guard, address, alive = guard_class(frame["x"]), id(frame["x"]), weakref.ref(frame["x"])
        tree = sg.GuardTree([[sg.GuardNode(guard, [local("x")])]])
        assert warm_lookup(tree, frame) == 0
        frame["x"] = None
        assert alive() is None
        frame["x"] = Object(training=True)
        reused += id(frame["x"]) == address
        assert tree.lookup(frame) is None
        assert_guard(guard, misses=[frame["x"], None])
    if not reused:
        pytest.skip("this allocator did not reuse an address")


def test_id_keeps_alive_what_it_cannot_hold_weakly():
    guard = sg.IdMatchGuard([1])
    assert_guard(guard, hits=[guard.expected], misses=[[1]])
    assert_guard(sg.IdMatchGuard(None), hits=[None], misses=[False])


def test_id_of_a_weak_reference_is_not_the_id_of_its_referent():
    thing = Object()
    reference = weakref.ref(thing)
    assert_guard(sg.IdMatchGuard(reference), hits=[reference], misses=[thing])
    assert_guard(sg.IdMatchGuard(thing), hits=[thing], misses=[reference, weakref.proxy(thing)])


def test_weak_reference_to_a_bound_method():
    class Owner:
        def method(self):
            pass

        def other(self):
            pass

        def __eq__(self, other):
            return True

    owner = Owner()
    guard, alive = sg.WeakRefMatchGuard(owner.method), weakref.ref(owner)
    assert_guard(guard, [owner.method], [owner.other, Owner().method, Owner.method, owner])
    del owner
    gc.collect()
    assert alive() is None
    assert_guard(guard, misses=[None, Owner().method])


def test_float_close():
    assert_guard(sg.FloatCloseGuard(1.0, 0.5), [1.0, 1.25, 0.75], [1.5, 0.5, 1, np.float64(1), NAN])
    assert_guard(sg.FloatCloseGuard(0.0, 0.0), hits=[0.0], misses=[-0.0, 5e-324])
    assert_guard(sg.FloatCloseGuard(NAN, 1.0), hits=[float("nan")], misses=[0.0])
    assert_guard(sg.FloatCloseGuard(math.inf, 1.0), hits=[math.inf], misses=[-math.inf, 1e308])


def test_length_of_anything():
    sized = type("Sized", (), {"__len__": lambda self: 2})()
    hits = ["ab", b"ab", {1, 2}, deque("ab"), range(2), np.ones((2, 3)), sized]
    assert_guard(sg.LengthMatchGuard(np.int64(2)), hits, [2, None, "a", np.array(2), iter("ab")])
    assert_guard(sg.LengthMatchGuard(0), hits=[[], ""], misses=[0, None, np.array(0)])


@pytest.mark.parametrize("base", [list, tuple, dict, OrderedDict, set, str])
def test_length_asks_a_subclass(base):
    subclass = type("Subclass", (base,), {})
    guard = sg.LengthMatchGuard(0)
    assert_notices(guard, subclass(), lambda: setattr(subclass, "__len__", lambda self: 5))
    assert_guard(sg.LengthMatchGuard(5), hits=[subclass()])


def test_range_compares_its_three_numbers():
    assert_guard(
        sg.RangeMatchGuard(range(0, 3, 2)), misses=[range(0, 4, 2), [0, 2], slice(0, 3, 2)]
    )
    assert_guard(sg.RangeMatchGuard(range(2**70)), [range(2**70)], [range(2**70 + 1)])


def test_attribute_is_the_same_value_as_it_was():
    owner = Object(a=[1])
    guard = sg.AttributeMatchGuard(owner, "a")
    assert_notices(guard, owner, lambda: owner.a.append(2))
    assert_guard(guard, hits=[Object(a=[1])], misses=[Object(a=[True]), Object(), None])
    with pytest.raises(AttributeError, match="missing"):
        sg.AttributeMatchGuard(owner, "missing")


def test_layer_compares_the_truth_of_training():
    layer = Object(training=1)
    guard = sg.LayerMatchGuard(layer)
    layer.training = "yes"
    assert_notices(guard, layer, lambda: setattr(layer, "training", []))
    layer.training = True
    assert_notices(guard, layer, lambda: delattr(layer, "training"))


@pytest.mark.parametrize("guard_class", [sg.ShapeMatchGuard, sg.NumPyArrayShapeMatchGuard])
def test_dimensions(guard_class):
    def arrays(*shapes):
        return [np.empty(shape) for shape in shapes]

    for dynamic in (None, -1, np.int64(-2), Object()):
        guard = guard_class([np.int64(2), dynamic])
        assert_guard(guard, arrays((2, 1), (2, 9)), arrays((2, 0), (3, 1), (2,), (2, 1, 1)))
    assert_guard(guard_class([0, None], 2), arrays((0, 2)), arrays((0, 1), (1, 2)))
    assert_guard(guard_class([None], min_non_specialized_number=0), arrays((0,)))
    assert_guard(guard_class([2]), misses=[[1, 2], Object(shape=(2,)), None])
    for bad in (True, 2.0):
        with pytest.raises(TypeError, match="shape"):
            guard_class([bad])


def test_numpy_shape_takes_numpy_scalars():
    assert_guard(sg.NumPyArrayShapeMatchGuard([]), [np.float32(1), np.array(1)], [1.0, np.ones(1)])


def test_numpy_guards_take_only_numpy(make_tensor):
    tensor = make_tensor([2])
    for guard in (
        sg.NumPyArrayShapeMatchGuard([2]),
        sg.NumPyDtypeMatchGuard(np.dtype("float32")),
        sg.DtypeMatchGuard(np.dtype("float32")),
        sg.NumPyArrayValueMatchGuard(np.ones(2, "float32")),
    ):
        assert guard.check(tensor) == isinstance(tensor, np.ndarray)


DTYPES = ["<i4", ">i4", "i8", "f8", "O", "U2", "U3", "S2", "M8[s]", "M8[ms]", "i4,f4", "i4,i4"]


@pytest.mark.parametrize("name", DTYPES)
def test_numpy_dtype_is_compared_by_equality(name):
    array = np.zeros(2, name)
    hits = [array, np.zeros(1, pickle.loads(pickle.dumps(array.dtype)))]
    others = [np.zeros(2, other) for other in DTYPES if other != name]
    assert_guard(sg.NumPyDtypeMatchGuard(np.dtype(name)), hits, [*others, 1, 1.0, None])


@pytest.mark.parametrize(
    ("expected", "hits", "misses"),
    [
        ([1, 1], [[1.0, 1.0], [1 + 0j, 1]], [[1], 1, [[1, 1]], [1, 1.5], [1, 1j], ["1", "1"]]),
        ([2**53 + 1], [np.array([2**53 + 1], "u8")], [[2.0**53]]),
        ([2.0**53], [[2**53]], [[2**53 + 1]]),
        ([-1], [np.array([-1], "i1")], [np.array([2**64 - 1], "u8"), np.array([255], "u1")]),
        ([NAN], [[-NAN], np.array([NAN], "f4"), np.array([NAN], "f2")], [[0.0]]),
        ([0.0], [[0], [False]], [[-0.0], np.array([-0.0], "f4")]),
        ([0.1], [np.array([0.1], ">f8")], [np.array([0.1], "f4")]),
        (np.empty((0, 2)), [np.empty((0, 2), int)], [np.empty((2, 0)), np.empty(0)]),
    ],
)
def test_array_elements_are_compared_exactly(expected, hits, misses):
    guard = sg.NumPyArrayValueMatchGuard(np.array(expected))
    assert_guard(guard, [np.array(hit) for hit in hits], [np.array(miss) for miss in misses])


def test_array_value_takes_any_layout_and_owns_a_copy():
    array = np.arange(6).reshape(2, 3)
    layouts = [
        array.copy(),
        np.asfortranarray(array),
        array[::-1].copy()[::-1],
        np.repeat(array, 2, axis=1)[:, ::2],
        array.astype(">i8"),
        pickle.loads(pickle.dumps(array)),
    ]
    for layout in layouts:
        assert_guard(sg.NumPyArrayValueMatchGuard(layout), layouts, [array[::-1], array.tolist()])
    assert_notices(sg.NumPyArrayValueMatchGuard(array), array, lambda: array.put(5, 0))


def test_masked_elements_differ_from_unmasked_ones():
    plain, masked = np.array([1, 2]), np.ma.array([1, 2], mask=[False, True])
    assert_guard(sg.NumPyArrayValueMatchGuard(plain), [np.ma.array([1, 2])], [masked])
    assert_guard(sg.NumPyArrayValueMatchGuard(masked), [masked.copy()], [plain])


def test_tensor_without_an_allocation():
    paddle = pytest.importorskip("paddle")
    guard = sg.IsNotDenseTensorHoldAllocationMatchGuard()
    tensor = paddle.ones([1])
    assert_guard(guard, misses=[tensor, np.ones(1), None])
    tensor._clear_data()
    assert_guard(guard, hits=[tensor], misses=[paddle.ones([1])])


def test_tensor_match():
    array = np.ones((2, 3), "f4")
    others = [array.astype("f8"), np.asfortranarray(array), array.view(np.recarray), array[0], None]
    taller, wider = np.ones((5, 3), "f4"), np.ones((2, 5), "f4")
    assert_guard(sg.TensorMatchGuard(array), [array * 2], [taller, wider, *others])
    assert_guard(sg.TensorMatchGuard(array, [-1]), [array, wider], [taller, *others])
    assert_guard(sg.TensorMatchGuard(array, True), [array, wider, taller], others)


def test_keys_are_the_same_values_in_order():
    hits = [{"a": 0, 1: 0}, OrderedDict({"a": 5, 1: 6}), MappingProxyType({"a": 0, 1: 0})]
    misses = [{1: 0, "a": 0}, {"a": 0, True: 0}, {"a": 0}, {"a": 0, 1: 0, 2: 0}, ["a", 1], None]
    guard = sg.KeysMatchGuard(["a", 1])
    assert_guard(guard, hits, misses)
    assert_notices(guard, hits[1], lambda: hits[1].move_to_end("a"))


def test_has_key_and_lacks_key():
    table = defaultdict(int)
    everything = type("Everything", (dict,), {"__contains__": lambda *_: True})()
    present, absent = [{"k": 0}, {"k"}, ["k"], everything], [{}, {"other": 0}, (), table]
    assert_guard(sg.HasKeyGuard("k"), hits=present, misses=[*absent, None])
    assert_guard(sg.LacksKeyGuard("k"), hits=absent, misses=[*present, None])
    assert not table
    assert_notices(sg.LacksKeyGuard("k"), table, lambda: table["k"])
    assert_notices(sg.HasKeyGuard("k"), table, table.clear)


def test_lacks_attribute():
    def with_property(error):
        return type("Owner", (), {"a": property(raising(error))})()

    guard = sg.LacksAttributeGuard("a")
    slotted = type("Slotted", (), {"__slots__": ("a",)})()
    hits = [Object(b=1), 1, slotted, with_property(AttributeError)]
    assert_guard(guard, hits, misses=[Object(a=None), with_property(ValueError)])
    assert_notices(guard, slotted, lambda: setattr(slotted, "a", 1))
    for name in ("a", "__getattr__"):
        cls = type("Owner", (), {})
        assert_notices(guard, cls(), lambda cls=cls, name=name: setattr(cls, name, lambda *_: 1))


def test_fields_are_exactly_these_names_in_order():
    guard = sg.FieldsMatchGuard(["a", "b"])
    misses = [Object(b=1, a=1), Object(a=1), Object(a=1, b=1, c=1), {"a": 1, "b": 1}]
    assert_guard(guard, [Object(a=1, b=2), copy.copy(Object(a=3, b=4))], misses)
    assert_guard(sg.FieldsMatchGuard([]), hits=[Object(), 1], misses=[Object(a=1)])
    owner = Object(a=1, b=2)
    assert_notices(guard, owner, lambda: setattr(owner, "__dict__", {"a": 1}))


@pytest.mark.parametrize(
    "change",
    [
        lambda cls, base: setattr(cls, "added", 1),
        lambda cls, base: setattr(cls, "table", []),
        lambda cls, base: delattr(cls, "table"),
        lambda cls, base: setattr(base, "method", lambda self: 1),
        lambda cls, base: setattr(cls, "__bases__", (Object,)),
    ],
    ids=["added", "replaced", "deleted", "base's method", "bases"],
)
def test_class_match_notices_a_change(change):
    base = type("Base", (), {"method": lambda self: 1})
    cls = type("Child", (base,), {"table": []})
    guard = sg.ClassMatchGuard(cls)
    copy.copy(cls())  # Leaves __slotnames__ in the class.
    assert_guard(guard, hits=[cls], misses=[base, cls(), None])
    assert_notices(guard, cls, lambda: change(cls, base))
