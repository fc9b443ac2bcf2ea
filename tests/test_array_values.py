"""Guards on the elements of NumPy arrays."""

import gc
import itertools
import math
import tracemalloc
import weakref
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from warm_guard import WarmGuard, assert_finds_first_hit, unpickled

import sotguard as sg

NUMBER_DTYPES = [np.dtype(code) for code in "?bBhHiIlLqQefdgFDG"]
NUMBER_DTYPES += [dtype.newbyteorder() for dtype in NUMBER_DTYPES]

both_guards = pytest.mark.parametrize("guard", [sg.NumPyArrayValueMatchGuard, sg.ValueMatchGuard])


def equal_to(array):
    return WarmGuard(sg.NumPyArrayValueMatchGuard(array))


def objects(*items):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array


def exactly(real):
    if real.dtype.kind != "f":
        return Fraction(int(real)), real < 0
    if not np.isfinite(real):
        return repr(float(real))
    return Fraction(*real.as_integer_ratio()), bool(np.signbit(real))


def spelled_out(array):
    return array.shape, [(exactly(item.real), exactly(item.imag)) for item in array.flat]


def layouts_of(array):
    spaced = np.zeros([2 * size for size in array.shape], array.dtype)
    spaced = spaced[(*[slice(None, None, -2)] * array.ndim, ...)]
    spaced[...] = array
    unaligned = np.zeros(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape)
    unaligned[...] = array
    return [array.copy(), array.copy("F"), spaced, unaligned, unpickled(array)]


class TestNumbers:
    def test_across_dtypes(self):
        for dtype in NUMBER_DTYPES:
            hits = equal_to(np.array([1, 0, 1], dtype))
            assert all(hits(np.array([1, 0, 1], other)) for other in NUMBER_DTYPES)
            assert not any(hits(np.array([1, 0, 0], other)) for other in NUMBER_DTYPES)
            assert not hits(np.array([1, 0, 2]))

    @pytest.mark.parametrize(
        ("left", "right", "equal"),
        [
            (np.int64(2**53 + 1), np.float64(2**53), False),
            (np.int64(2**62), np.float32(2**62), True),
            (np.int64(2**63 - 1), np.float64(2**63), False),
            (np.uint64(2**63 - 1), np.int64(2**63 - 2), False),
            (np.uint64(2**64 - 1), np.int64(-1), False),
            (np.float32(0.1), np.float64(0.1), False),
            (np.float16(2**-24), np.float64(2**-24), True),
            (np.float64(-0.0), np.float64(0.0), False),
            (np.float32(-0.0), np.int8(0), False),
            (np.float64(math.nan), -np.float64(math.nan), True),
            (np.float16(math.nan), np.longdouble(math.nan), True),
            (np.float16(math.inf), np.float64(math.nan), False),
            (np.complex64(2), np.int8(2), True),
            (np.complex128(2 + 1j), np.int8(2), False),
            (np.complex128(complex(math.nan, 1)), np.complex128(complex(math.nan, 2)), False),
            (1 + np.finfo(np.longdouble).eps, np.float64(1), False),
        ],
    )
    def test_exactly(self, left, right, equal):
        for one, other in [(left, right), (right, left)]:
            assert equal_to(one)(other) == equal
            assert equal_to(np.full(3, one))(np.full(3, other)) == equal

    def test_every_half(self):
        halves = np.arange(2**16, dtype="u2").view("f2")
        with np.errstate(invalid="ignore"):
            assert sg.NumPyArrayValueMatchGuard(halves).check(halves.astype("f8"))

    def test_any_nonzero_byte_is_true(self):
        assert equal_to(np.array([True, False]))(np.array([2, 0], "u1").view(bool))

    @pytest.mark.filterwarnings("ignore")
    @settings(derandomize=True, deadline=None, max_examples=300)
    @given(
        hnp.arrays(
            st.sampled_from([dtype for dtype in NUMBER_DTYPES if dtype.char not in "gG"]),
            hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3),
        ),
        st.sampled_from(NUMBER_DTYPES),
    )
    def test_agrees_with_fractions(self, array, dtype):
        converted = array.astype(dtype)
        equal = spelled_out(array) == spelled_out(converted)
        for expected, actual in itertools.product(layouts_of(array), layouts_of(converted)):
            assert sg.NumPyArrayValueMatchGuard(expected).check(actual) == equal

    @pytest.mark.parametrize("dtype", ["i8", "f4"])
    @pytest.mark.parametrize("shape", [(9001,), (3, 5, 601), (2, 1, 3, 2, 2)])
    def test_one_element_changed_in_place(self, shape, dtype):
        example = np.arange(math.prod(shape)).reshape(shape)
        hits = equal_to(example)
        places = {0, 7, 255, 256, 4095, 4096, example.size - 1}
        for array in layouts_of(example.astype(dtype)):
            for place in [place for place in places if place < example.size]:
                assert hits(array)
                array.flat[place] += 1
                assert not hits(array)
                array.flat[place] -= 1

    def test_no_temporary_array(self):
        example = np.arange(100_000).reshape(100, -1)
        guard = sg.NumPyArrayValueMatchGuard(example)
        arrays = layouts_of(example) + layouts_of(example.astype(">f4"))
        tracemalloc.start()
        try:
            assert all(map(guard.check, arrays))
            assert tracemalloc.get_traced_memory()[1] < 10_000
        finally:
            tracemalloc.stop()

    def test_another_library_s_numbers(self):
        bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
        hits = equal_to(np.array([1.5, math.nan], bfloat16))
        assert hits(np.array([1.5, -math.nan], bfloat16))
        assert hits(np.array([1.5, math.nan]))
        assert not hits(np.array([1.5001, math.nan]))
        assert not hits(np.array([2, math.nan], bfloat16))


class TestOtherElements:
    def test_text(self):
        hits = equal_to(np.array(["a", "12"]))
        assert all(hits(np.array(["a", "12"], dtype)) for dtype in ["U2", "U9", ">U2", "O"])
        assert not hits(np.array(["a", "123"]))
        assert not hits(np.array([b"a", b"12"]))
        assert not equal_to(np.array(["1"]))(np.array([1]))

    @both_guards
    def test_variable_width_text(self, guard):
        if not hasattr(np.dtypes, "StringDType"):
            pytest.skip("needs NumPy 2")
        array = np.array(["a" * 40, "b"], "T")
        hits = WarmGuard(guard(array))
        assert hits(array.copy())
        assert hits(array)
        array[0] = "c" * 40
        assert not hits(array)

    def test_times(self):
        times = np.array([5, "NaT"], "m8[s]")
        hits = equal_to(times)
        assert all(hits(times.astype(dtype)) for dtype in ["m8[s]", "m8[ns]", ">m8[s]"])
        assert not hits(np.array([5001, "NaT"], "m8[ms]"))
        assert not any(hits(times.view(dtype)) for dtype in ["m8[ms]", "M8[s]", "i8"])
        assert not equal_to(np.array([5], "M8[ns]"))(objects(5))

    @both_guards
    def test_records(self, guard):
        dtype = np.dtype([("a", "u1"), ("b", "f8", 2), ("c", "O")], align=True)
        array = np.array([(1, [math.nan, 2], "x")], dtype)
        hits = WarmGuard(guard(array))
        assert hits(unpickled(array))
        assert hits(hits.guard.expected)
        array["b"][0, 1] = 3
        assert not hits(array)
        array["b"][0, 1] = 2
        assert hits(array)
        array.dtype.names = ("a", "b", "d")
        assert not hits(array)

    @both_guards
    def test_padding_is_no_element(self, guard):
        dtype = np.dtype("u1,u4", align=True)
        dirty = np.full(8, 255, "u1").view(dtype)
        dirty["f0"] = dirty["f1"] = 0
        assert WarmGuard(guard(np.zeros(1, dtype)))(dirty)

    @both_guards
    def test_objects_are_the_same_values(self, guard):
        array = objects([1], math.nan, np.ones(2))
        hits = WarmGuard(guard(array))
        assert hits(objects([1], float("nan"), np.ones(2)))
        assert hits(hits.guard.expected)
        assert not hits(objects([True], math.nan, np.ones(2)))
        assert hits(array)
        array[0].append(2)
        assert not hits(array)

    @both_guards
    def test_array_that_contains_itself(self, guard):
        array = objects(None, None)
        array[0] = array[1] = array
        with pytest.raises(ValueError, match=r"ndarray.*IdMatchGuard"):
            guard(array)
        assert not guard(objects(objects(1, 2), objects(1, 2))).check(array)
        array[:] = None

    def test_cycle_through_an_element_is_collected(self):
        class Owner:
            pass

        owner = Owner()
        owner.guard = sg.NumPyArrayValueMatchGuard(objects(owner))
        ref = weakref.ref(owner)
        del owner
        gc.collect()
        assert ref() is None


class TestArrays:
    @both_guards
    def test_no_broadcasting(self, guard):
        hits = WarmGuard(guard(np.ones(3)))
        assert hits(np.broadcast_to(1.0, 3))
        assert not any(map(hits, [np.ones(1), np.ones((1, 3)), np.float64(1), 1.0, [1.0] * 3]))
        assert not guard(np.ones((0, 2))).check(np.ones((0, 3)))

    @both_guards
    def test_owns_a_copy(self, guard):
        array = np.arange(4)
        hits = WarmGuard(guard(array))
        hits.guard.expected[0] = 9
        assert hits(array)
        array.resize((2, 2), refcheck=False)
        assert not hits(array)
        array[0] = 9
        assert hits(np.arange(4))

    @both_guards
    def test_masks(self, guard):
        array = np.ma.array([1, 2], mask=[False, True])
        hits = WarmGuard(guard(array))
        assert hits(array.copy())
        assert hits(hits.guard.expected)
        assert not any(map(hits, [np.array([1, 2]), np.ma.array([1, 2])]))
        assert not guard(np.ma.array([1, 2])).check(array)
        assert hits(array)
        array[0] = np.ma.masked
        assert not hits(array)

    def test_mask_that_hides_nothing(self):
        assert equal_to(np.array([1, 2]))(np.ma.array([1, 2], mask=[False, False]))
        assert not equal_to(np.array([1, 2]))(np.ma.array([1, 2], mask=[False, True]))

    def test_subclasses(self):
        class Plain(np.ndarray):
            pass

        class Lying(np.ndarray):
            shape = (7,)

        assert equal_to(np.ones(2))(np.ones(2).view(Plain))
        assert equal_to(np.ones(2).view(Plain))(np.ones(2))
        assert not equal_to(np.ones(2))(np.ones(2).view(Lying))
        assert not sg.ValueMatchGuard(np.ones(2)).check(np.ones(2).view(Plain))
        assert type(sg.ValueMatchGuard(np.ones(2).view(Plain)).expected) is Plain

    def test_same_value_needs_the_same_type_and_dtype(self):
        values = [
            *[np.array(1, dtype) for dtype in ["i4", ">i4", "i8", "?", "f8", "O", "m8[s]"]],
            *[np.int32(1), np.float64(1), np.float64(0), np.float64(-0.0), np.float32("nan")],
            *[np.True_, np.str_("a"), np.timedelta64(1, "s"), np.timedelta64(1000, "ms")],
            np.zeros(1, "i4,f4")[0],
        ]
        for value in values:
            hits = WarmGuard(sg.ValueMatchGuard(value))
            assert [hits(other) for other in values] == [other is value for other in values]
            assert hits(hits.guard.expected)

    @pytest.mark.parametrize("array", [None, 1, [1, 2]])
    def test_bad_arguments(self, array):
        with pytest.raises(TypeError, match="array"):
            sg.NumPyArrayValueMatchGuard(array)

    @both_guards
    def test_entries_switch(self, guard):
        examples = [np.arange(40.0).reshape(5, 8) + n for n in range(20)]
        examples += [np.array([math.nan]), np.float32(3), np.array(["a"]), np.eye(9), np.eye(9) * 2]
        values = [array for example in examples[::4] for array in layouts_of(np.asarray(example))]
        values += [examples[7].astype(dtype) for dtype in ["i2", ">c16", "O"]]
        values += [-np.array([math.nan]), np.float32(3), np.int8(3), np.ma.array(np.eye(9)), None]
        assert_finds_first_hit(list(map(guard, examples)), [*values, np.array(["a"])])
