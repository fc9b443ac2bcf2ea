"""Guards on a tensor's metadata, in NumPy and in each framework that is installed."""

import gc
import itertools
import sys
import weakref
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest
from warm_guard import WarmGuard, assert_finds_first_hit, like, unpickled

import sotguard as sg


def library_named(name):
    module = pytest.importorskip(name)
    return SimpleNamespace(
        ones=lambda *shape, dtype="float32": module.ones(list(shape), dtype=getattr(module, dtype)),
        dtype=lambda dtype: getattr(module, dtype),
        permute=getattr(module, "permute" if name == "torch" else "transpose"),
    )


@pytest.fixture(params=["numpy", "torch", "paddle", "jax.numpy"])
def library(request):
    return library_named(request.param)


@pytest.fixture(params=["numpy", "torch", "paddle"])
def strided(request):
    return library_named(request.param)


class Duck:
    def __init__(self, **attributes):
        vars(self).update({"shape": (2, 3), "dtype": np.dtype("f4"), **attributes})

    def __dlpack__(self):
        raise NotImplementedError


NOT_TENSORS = [None, 1, [[1.0] * 3] * 2, SimpleNamespace(shape=(2, 3), dtype=np.dtype("f4"))]


class TestShape:
    def test_static_dimensions(self, library):
        hits = WarmGuard(sg.ShapeMatchGuard([2, 3]))
        assert hits(library.ones(2, 3))
        assert hits(library.ones(2, 3, dtype="int32"))
        for shape in [(3, 2), (2, 4), (2, 3, 1), (6,), ()]:
            assert not hits(library.ones(*shape))
        assert not any(map(hits, NOT_TENSORS))

    @pytest.mark.parametrize("shape", [(), (0, 3), (1, 2, 1, 2, 3), (1, 2, 1, 2, 1, 2, 3)])
    def test_every_rank(self, library, shape):
        hits = WarmGuard(sg.ShapeMatchGuard(shape))
        assert hits(library.ones(*shape))
        assert not hits(library.ones(*shape[:-1], 4))

    @pytest.mark.parametrize("minimum", [0, 1, 2])
    def test_dynamic_dimension_has_a_minimum(self, library, minimum):
        hits = WarmGuard(sg.ShapeMatchGuard([2, None], minimum))
        for size in [3, 2, 1, 0]:
            assert hits(library.ones(2, size)) == (size >= minimum)

    @pytest.mark.parametrize("dim", [None, -1, np.int8(-3), -(2**80), object()])
    def test_spellings_of_dynamic(self, dim):
        assert sg.ShapeMatchGuard([np.int64(2), dim]).expected == ((2, None), 1)

    @pytest.mark.parametrize("dim", [True, np.True_, 2.0, np.float32(2), 2j, Decimal(2)])
    def test_other_numbers_are_refused(self, dim):
        with pytest.raises(TypeError, match=r"shape\[1\]"):
            sg.ShapeMatchGuard([1, dim])

    @pytest.mark.parametrize("guard", [sg.ShapeMatchGuard, sg.NumPyArrayShapeMatchGuard])
    def test_bad_arguments(self, guard):
        for shape in [None, 3, "ab"]:
            with pytest.raises(TypeError, match="shape"):
                guard(shape)
        for shape in [[2**70], itertools.count()]:
            with pytest.raises(ValueError, match="shape"):
                guard(shape)
        with pytest.raises(TypeError, match="min_non_specialized_number"):
            guard([1], 1.0)
        with pytest.raises(ValueError, match="min_non_specialized_number"):
            guard([1], -1)

    def test_is_fixed_when_built(self):
        shape = [2, 3]
        guard = sg.ShapeMatchGuard(shape)
        shape[0] = 5
        assert guard.check(np.ones((2, 3)))

    def test_array_reshaped_in_place(self):
        array = np.ones((2, 3))
        hits = WarmGuard(sg.ShapeMatchGuard([2, 3]))
        for shape in [(2, 3), (3, 2), (2, 3), (6,), (2, 3), (2, 3, 1)]:
            array.resize(shape, refcheck=False)
            assert hits(array) == (shape == (2, 3))

    def test_numpy_guard_takes_only_numpy(self, library):
        tensor = library.ones(2, 3)
        hits = WarmGuard(sg.NumPyArrayShapeMatchGuard([2, None]))
        assert hits(tensor) == isinstance(tensor, np.ndarray)
        assert not hits(Duck())

    def test_numpy_scalars_have_rank_zero(self):
        hits = WarmGuard(sg.NumPyArrayShapeMatchGuard([]))
        assert all(map(hits, [np.float64(1), np.True_, np.str_("a"), np.array(1)]))
        assert not any(map(hits, [1.0, True, np.ones(1)]))
        assert not sg.NumPyArrayShapeMatchGuard([1]).check(np.float64(1))

    def test_entries_switch(self, library):
        shapes = [[n, 3] for n in range(1, 30)] + [[None, n] for n in range(2, 12)] + [[5], []]
        values = [library.ones(*shape) for shape in [(1, 3), (29, 3), (40, 3), (2, 9), (5,), ()]]
        assert_finds_first_hit(list(map(sg.ShapeMatchGuard, shapes)), [*values, Duck(), None])

    @pytest.mark.parametrize("rank", [2, 3, 4])
    def test_entries_with_other_dynamic_axes_are_each_tried(self, rank):
        wanted, other = np.ones([2] * rank), np.ones([2] * rank, "int8")
        for first, second in itertools.product(itertools.product([2, None], repeat=rank), repeat=2):
            axes = [[i for i, dim in enumerate(dims) if dim is None] for dims in (first, second)]
            shapes = [sg.ShapeMatchGuard([*first, 7]), sg.ShapeMatchGuard(second)]
            tensors = [sg.TensorMatchGuard(other, axes[0]), sg.TensorMatchGuard(wanted, axes[1])]
            assert_finds_first_hit(shapes, [wanted])
            assert_finds_first_hit(tensors, [wanted])


DTYPES = [
    *["?", "i1", "i4", "u4", ">i4", "i8", "f4", "f8", ">f8", "c8", "O", "S4", "U1", "U2", "V4"],
    *["M8[s]", "M8[ms]", "M8[1000ms]", "m8[s]", "i4,f4", [("a", "i4"), ("b", "f4", 2)]],
]


class TestDtype:
    def test_own_dtype(self, library):
        hits = WarmGuard(sg.DtypeMatchGuard(library.dtype("int32")))
        assert hits(library.ones(2, dtype="int32"))
        assert not hits(library.ones(2))
        assert not any(map(hits, NOT_TENSORS))

    def test_numpy_scalar_is_a_tensor_only_with_dlpack(self):
        hits = WarmGuard(sg.DtypeMatchGuard(np.int32))
        assert hits(np.int32(1)) == hasattr(np.int32, "__dlpack__")

    def test_frameworks_do_not_mix(self):
        libraries = [library_named(name) for name in ["numpy", "torch", "paddle"]]
        for one, other in itertools.product(libraries, repeat=2):
            for name, other_name in itertools.product(["float32", "int32", "int16"], repeat=2):
                guard = sg.DtypeMatchGuard(one.dtype(name))
                assert guard.check(other.ones(1, dtype=other_name)) == (
                    one is other and name == other_name
                )

    def test_paddle_var_type(self):
        paddle = pytest.importorskip("paddle")
        hits = WarmGuard(sg.DtypeMatchGuard(paddle.base.core.VarDesc.VarType.FP32))
        assert hits(paddle.ones([2, 2]))
        assert hits(paddle.ones([2, 2]).to_sparse_coo(2))
        assert not hits(paddle.ones([2], "int16"))

    @pytest.mark.parametrize("guard", [sg.DtypeMatchGuard, sg.NumPyDtypeMatchGuard])
    @pytest.mark.parametrize("spec", DTYPES, ids=str)
    def test_numpy_dtypes_go_by_equality(self, guard, spec):
        hits = WarmGuard(guard(unpickled(np.dtype(spec))))
        for other in DTYPES:
            assert hits(np.zeros(2, spec))
            assert hits(np.zeros(2, unpickled(np.dtype(spec))))
            assert hits(np.zeros(2, other)) == (np.dtype(spec) == np.dtype(other))

    def test_numpy_scalars(self):
        hits = WarmGuard(sg.NumpyDtypeMatchGuard(np.int64))
        assert all(map(hits, [np.int64(1), np.longlong(1), np.ones(1, "q")]))
        assert not any(map(hits, [1, None, np.int32(1), np.True_, Duck(dtype=np.dtype("i8"))]))
        assert sg.NumPyDtypeMatchGuard("U2").check(np.str_("ab"))

    def test_reported_dtype_is_not_converted(self):
        guard = sg.DtypeMatchGuard(np.float64)
        assert guard.check(Duck(dtype=np.dtype("f8")))
        assert not guard.check(Duck(dtype=None))
        assert not guard.check(Duck(dtype="f8"))

    @pytest.mark.filterwarnings("ignore:Setting the dtype")
    def test_dtype_assigned_in_place(self):
        array = np.ones(2, "f4")
        hits = WarmGuard(sg.NumPyDtypeMatchGuard("f4"))
        for dtype in map(np.dtype, ["f4", "i4", "f4", ">f4"]):
            for spelling in [dtype, unpickled(dtype)]:
                array.dtype = spelling
                assert hits(array) == (dtype == "f4")

    def test_fields_renamed_in_place(self):
        array = np.zeros(1, [("a", [("b", "i4")])])
        hits = WarmGuard(sg.NumPyDtypeMatchGuard(array.dtype))
        hits.guard.expected.names = ("c",)
        assert hits(array)
        array.dtype["a"].names = ("c",)
        assert not hits(array)

    @pytest.mark.parametrize("guard", [sg.DtypeMatchGuard, sg.NumPyDtypeMatchGuard])
    @pytest.mark.parametrize("dtype", [None, 1, "nonsense", dict, object()])
    def test_bad_arguments(self, guard, dtype):
        with pytest.raises(TypeError, match="dtype"):
            guard(dtype)

    def test_entries_switch(self, library):
        names = ["int8", "int16", "int32", "uint8", "float16", "float32", "complex64"]
        dtypes = [*map(library.dtype, names), *map(np.dtype, DTYPES)]
        values = [library.ones(1, dtype=name) for name in names]
        values += [np.zeros(1, spec) for spec in DTYPES]
        assert_finds_first_hit(list(map(sg.DtypeMatchGuard, dtypes)), [*values, Duck(), None])


LAYOUTS = {
    "row-major": lambda lib, n, m: lib.ones(n, m),
    "column-major": lambda lib, n, m: lib.permute(lib.ones(m, n), (1, 0)),
    "alternate rows": lambda lib, n, m: lib.ones(2 * n, m)[::2],
    "alternate columns": lambda lib, n, m: lib.ones(n, 2 * m)[:, ::2],
    "padded rows": lambda lib, n, m: lib.ones(n, 11)[:, :m],
}


class TestTensorMatch:
    def test_metadata_and_not_elements(self, library):
        hits = like(library.ones(2, 3))
        assert hits(library.ones(2, 3) * 2)
        assert not hits(library.ones(3, 2))
        assert not hits(library.ones(2, 3, dtype="int32"))
        assert not any(map(hits, [*NOT_TENSORS, Duck()]))

    def test_strides(self, strided):
        for name, make in LAYOUTS.items():
            hits = like(make(strided, 4, 3))
            assert [other for other in LAYOUTS if hits(LAYOUTS[other](strided, 4, 3))] == [name]

    @pytest.mark.parametrize("dims", [[0], [-1], True])
    @pytest.mark.parametrize("name", LAYOUTS)
    def test_dynamic_sizes_keep_the_layout(self, strided, name, dims):
        hits = like(LAYOUTS[name](strided, 4, 3), dims)
        for n, m in itertools.product([4, 0, 1, 7], [3, 0, 1, 5]):
            fits = (dims != [0] or m == 3) and (dims != [-1] or n == 4)
            assert hits(LAYOUTS[name](strided, n, m)) == fits
        assert [other for other in LAYOUTS if hits(LAYOUTS[other](strided, 4, 3))] == [name]

    @pytest.mark.parametrize("shape", [(1, 3), (3, 1), (1, 1), (0, 3), (3, 0), (0, 0)])
    def test_short_example(self, strided, shape):
        hits = like(strided.ones(*shape), True)
        assert [name for name in LAYOUTS if hits(LAYOUTS[name](strided, 4, 3))] == ["row-major"]

    @pytest.mark.parametrize("batch", [1, 2])
    @pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
    def test_every_order_of_axes(self, strided, order, batch):
        def permuted(*shape, order=order):
            return strided.permute(strided.ones(*shape), order)

        hits = like(permuted(batch, 3, 4), True)
        for other in itertools.permutations(range(3)):
            assert hits(permuted(5, 2, 3, order=other)) == (other == order)

    def test_reversed_broadcast_and_new_axes(self):
        makers = [
            lambda n, m: np.ones((n, m))[::-1, None],
            lambda n, m: np.broadcast_to(np.ones(m), (n, 1, m)),
            lambda n, m: np.broadcast_to(np.ones((n, 1, 1)), (n, 1, m)),
            lambda n, m: np.ones((n, m))[:, None],
        ]
        for make in makers:
            hits = like(make(2, 3), [0, 2])
            assert [other for other in makers if hits(other(4, 5))] == [make]
        assert hits(np.ones((4, 1, 5)))

    @pytest.mark.filterwarnings("error")
    def test_broadcast_array_gives_no_warning(self):
        array = np.broadcast_arrays(np.ones(3), np.ones((2, 3)))[0]
        assert like(array).guard.expected["writeable"] is not None

    def test_high_rank(self, strided):
        hits = like(strided.ones(2, 2, 2, 2, 2, 2, 2), [3])
        assert hits(strided.ones(2, 2, 2, 5, 2, 2, 2))
        assert not hits(strided.permute(strided.ones(*[2] * 7), (0, 1, 2, 3, 4, 6, 5)))

    @pytest.mark.parametrize("shape", [(2, 3), (0, 3), (3, 0), ()])
    @pytest.mark.parametrize("dtype", ["f4", "U3", "M8[s]", "i4,f4"])
    def test_unpickled_array(self, shape, dtype):
        array = np.zeros(shape, dtype)
        assert like(array)(unpickled(array))
        assert like(unpickled(array))(array)

    @pytest.mark.filterwarnings("ignore:Setting the dtype")
    def test_array_changed_in_place(self):
        changes = [
            lambda array: array.resize((3, 2), refcheck=False),
            lambda array: setattr(array, "dtype", np.dtype(">f8")),
            lambda array: array.setflags(write=False),
            lambda array: array.setflags(align=False),
            lambda array: array.__setstate__(np.ones((3, 2)).T.__reduce__()[2]),
        ]
        for change, dims in itertools.product(changes, [(), [0]]):
            array = np.ones((2, 3))
            hits = like(array, dims)
            assert hits(array)
            change(array)
            assert not hits(array)

    def test_expected(self):
        assert sg.TensorMatchGuard(np.ones((2, 3, 4), "f4"), [1]).expected == {
            "type": np.ndarray,
            "dtype": np.dtype("f4"),
            "shape": (2, None, 4),
            "strides": ("16*shape[1]", 16, 4),
            "device": "cpu",
            "requires_grad": False,
            "writeable": True,
            "aligned": True,
        }

    def test_keeps_no_tensor(self, library):
        tensor = library.ones(2, 3)
        before = sys.getrefcount(tensor)
        hits = like(tensor)
        assert hits(tensor)
        assert sys.getrefcount(tensor) == before

    def test_cycle_through_the_class_is_collected(self):
        class Array(np.ndarray):
            pass

        Array.guard = sg.TensorMatchGuard(np.ones(1).view(Array), ())
        ref = weakref.ref(Array)
        del Array
        gc.collect()
        assert ref() is None

    def test_other_libraries(self):
        hits = like(Duck(strides=(12, 4), device="a"), [1])
        assert hits(Duck(shape=[2, 5], strides=(20, 4), device="a"))
        assert not hits(Duck(strides=(4, 8), device="a"))
        assert not hits(Duck(strides=(12, 4), device="b"))
        assert not hits(Duck(device="a"))

    def test_bad_arguments(self):
        for tensor in [None, [1], 1.0, Duck(shape=None), Duck(dtype=None)]:
            with pytest.raises(TypeError, match="tensor"):
                sg.TensorMatchGuard(tensor)
        for dims in [None, 0, [True], [0.0], "0"]:
            with pytest.raises(TypeError, match="dynamic_dims"):
                sg.TensorMatchGuard(np.ones(2), dims)
        for dims in [[1], [-2], [2**70]]:
            with pytest.raises(ValueError, match="dynamic_dims"):
                sg.TensorMatchGuard(np.ones(2), dims)

    def test_entries_switch(self, library):
        values = [library.ones(n, 2, dtype=d) for n in range(8) for d in ["int32", "float32"]]
        guards = [sg.TensorMatchGuard(value) for value in values[:12]]
        guards += [sg.TensorMatchGuard(value, [0]) for value in values]
        assert_finds_first_hit(guards, [*values, np.ones((2, 2)), Duck(), None])


def recast(name, tensor, subclass):
    if name == "numpy":
        return tensor.view(subclass)
    return subclass(tensor) if name == "paddle" else tensor.as_subclass(subclass)


class TestSubclasses:
    @pytest.mark.parametrize("name", ["numpy", "torch"])
    def test_getters_tell_layouts_apart_as_memory_does(self, name):
        library = library_named(name)
        base = type(library.ones(1))
        subclass = type("Subclass", (base,), {"shape": property(base.shape.__get__)})

        def make(layout, n, m):
            return recast(name, LAYOUTS[layout](library, n, m), subclass)

        for layout in LAYOUTS:
            hits = like(make(layout, 4, 3), True)
            assert [other for other in LAYOUTS if hits(make(other, 2, 5))] == [layout]

    @pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
    @pytest.mark.parametrize("wrap", [np.asmatrix, np.ma.array])
    def test_numpy_subclasses(self, wrap):
        array = wrap(np.ones((2, 3)))
        assert WarmGuard(sg.ShapeMatchGuard([2, 3]))(array)
        assert WarmGuard(sg.NumPyDtypeMatchGuard("f8"))(array)
        hits = like(array, [0])
        assert hits(wrap(np.ones((5, 3))))
        assert not hits(wrap(np.ones((3, 5)).T))
        assert not hits(np.ones((2, 3)))

    @pytest.mark.parametrize("hook", ["property", "__getattribute__"])
    @pytest.mark.parametrize("name", ["numpy", "torch", "paddle"])
    def test_override_added_later(self, name, hook):
        library = library_named(name)
        plain = library.ones(2, 3)
        base = type(plain)
        subclass = type("Subclass", (base,), {})
        tensor = recast(name, plain, subclass)
        guards = [sg.ShapeMatchGuard([2, 3]), sg.DtypeMatchGuard(plain.dtype)]
        routes = [*map(WarmGuard, guards), like(tensor)]
        assert all(hits(tensor) for hits in routes)

        lies = {"shape": (7,), "dtype": library.ones(1, dtype="int32").dtype}
        if hook == "property":
            for key, lie in lies.items():
                setattr(subclass, key, property(lambda self, lie=lie: lie))
        else:
            subclass.__getattribute__ = lambda self, key: (
                lies[key] if key in lies else base.__getattribute__(self, key)
            )
        assert not any(hits(tensor) for hits in routes)
        assert sg.ShapeMatchGuard([7]).check(tensor)
        assert sg.DtypeMatchGuard(lies["dtype"]).check(tensor)

    def test_errors_in_getters(self):
        class Failing(np.ndarray):
            error = ValueError

            @property
            def shape(self):
                raise self.error

        array = np.ones(1).view(Failing)
        assert not WarmGuard(sg.ShapeMatchGuard([1]))(array)
        Failing.error = KeyboardInterrupt
        with pytest.raises(KeyboardInterrupt):
            sg.ShapeMatchGuard([1]).check(array)
