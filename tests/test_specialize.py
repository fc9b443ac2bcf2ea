"""`@specialize`: arguments, binding, the cache's interface, warnings and kinds of builder."""

import copy
import dataclasses
import functools
import gc
import inspect
import logging
import os
import pickle
import subprocess
import sys
import warnings
import weakref

import numpy as np
import pytest
from specializing import builds, constant, warm_up

import sotguard as sg

pytestmark = pytest.mark.filterwarnings("error::sotguard.RecompileWarning")


def echo(**options):
    return sg.specialize(lambda x, y=None: constant(None), **options)


@pytest.fixture(params=["cold", "warm"])
def prime(request):
    """Makes the first entry, and in one variant also lets the engine record it."""
    return warm_up if request.param == "warm" else lambda function, *args: function(*args)


@dataclasses.dataclass
class Config:
    eps: float
    sizes: list


@sg.specialize
def scaled(x: float, factor: float = 2.0):
    """Scales x."""
    return lambda x, factor=2.0: x * factor


class Model:
    def __init__(self, factor):
        self.factor = factor

    @sg.specialize
    def forward(self, x):
        factor = self.factor
        return lambda self, x: x * factor


def adder(amount):
    return lambda value: value + amount


def with_default(amount):
    return lambda value, amount=amount: value + amount


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (1, True),
        (1, 1.0),
        (True, 1.0),
        ((1,), (True,)),
        ((0, (1,)), (0, (1.0,))),
        ({1: "a"}, {True: "a"}),
        ({(1,): "a"}, {(1.0,): "a"}),
        (0.0, -0.0),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (adder(1), adder(2)),
        (with_default(1), with_default(2)),
        (Config(1e-5, [1]), Config(1e-6, [1])),
        (np.ones(3), np.ones(4)),
        (np.ones(3), np.ones(3, np.float32)),
        (np.ones(3), np.ones(6)[::2]),
    ],
)
def test_different_arguments_miss(prime, first, second):
    function = echo()
    prime(function, first)
    assert builds(function, second)
    assert not builds(function, first)
    assert not builds(function, second)


@pytest.mark.parametrize(
    "make",
    [
        lambda: float("nan"),
        lambda: np.random.default_rng(0).random((2, 3)),
        lambda: Config(1e-5, [1, 2]),
        lambda: {"mode": ["fast", 1.5]},
        lambda: adder(1),
    ],
)
def test_fresh_equal_arguments_hit(prime, make):
    function = echo()
    prime(function, make())
    assert not builds(function, make())


def test_an_unpickled_array_hits(prime):
    function, array = echo(), np.ones((2, 3), np.float32)
    prime(function, array)
    assert not builds(function, pickle.loads(pickle.dumps(array)))


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ([1, 2], lambda value: value.append(3)),
        ({"a": [1]}, lambda value: value["a"].__setitem__(0, True)),
        (Config(1e-5, [1]), lambda value: setattr(value, "eps", 0.1)),
        (np.ones(6), lambda value: value.resize(7, refcheck=False)),
    ],
)
def test_an_argument_mutated_in_place_misses(prime, value, change):
    function, value = echo(), copy.deepcopy(value)
    prime(function, value)
    change(value)
    assert builds(function, value)


def test_one_list_passed_twice_misses_after_two_lists(prime):
    function, shared = echo(), [1]
    prime(function, [1], [1])
    assert builds(function, shared, shared)
    assert not builds(function, [1], [1])


@pytest.mark.parametrize(
    ("framework", "register"),
    [("torch", "register_forward_hook"), ("paddle", "register_forward_post_hook")],
)
def test_a_hook_added_to_a_module_misses(prime, framework, register):
    function, layer = echo(), pytest.importorskip(framework).nn.Linear(2, 2)
    prime(function, layer)
    assert not builds(function, layer)
    getattr(layer, register)(lambda layer, inputs, output: output)
    assert builds(function, layer)


def test_static_guards_elements(prime):
    function = echo(static=("x",))
    prime(function, np.array([1, 0]), np.array([1, 0]))
    assert not builds(function, np.array([1, 0]), np.array([5, 5]))
    assert builds(function, np.array([1, 1]), np.array([1, 0]))


def test_dynamic_frees_dimensions_and_numbers(prime):
    function = echo(dynamic={"x": [0], "y": True})
    prime(function, np.ones((2, 3)), 1)
    assert not builds(function, np.ones((9, 3)), 7)
    assert builds(function, np.ones((2, 4)), 1)
    assert builds(function, np.ones((2, 3)), 1.0)


def test_options_are_fixed_at_decoration():
    dims = [0]
    decorate = sg.specialize(static=iter(["y"]), dynamic={"x": dims})
    first, second = (decorate(lambda x, y: constant(None)) for _ in range(2))
    dims.clear()
    for function in first, second:
        function(np.ones(2), np.ones(1))
        assert not builds(function, np.ones(3), np.ones(1))
        assert builds(function, np.ones(2), np.zeros(1))


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"static": ["z"]}, ValueError, "'z'"),
        ({"dynamic": {"z": True}}, ValueError, "'z'"),
        ({"static": "x"}, TypeError, "static"),
        ({"dynamic": {"x": 0}}, TypeError, "dynamic"),
        ({"max_entries": 0}, ValueError, "max_entries"),
    ],
)
def test_bad_options_fail_at_decoration(options, error, text):
    with pytest.raises(error, match=text):
        sg.specialize(**options)(lambda x: constant(None))


def test_bad_builders_are_refused():
    with pytest.raises(TypeError, match="callable, not int"):
        sg.specialize(3)
    with pytest.raises(TypeError, match="@staticmethod above"):
        sg.specialize(staticmethod(constant))
    function = sg.specialize(lambda x: x)
    with pytest.raises(TypeError, match="must return a callable, not int"):
        function(1)
    assert function.cache_info().entries == 0


def test_the_entry_gets_the_original_arguments():
    function = sg.specialize(lambda *args, **kwargs: lambda *args, **kwargs: (args, kwargs))
    assert warm_up(function, 1, self=2) == ((1,), {"self": 2})
    assert len(function.explain(1, self=3)) == 1


def test_spellings_of_one_call_share_an_entry():
    function = sg.specialize(lambda a, /, b, c=3, *, d=4: constant(a + b + c + d))
    answers = function(1, 2), function(1, b=2), function(1, 2, 3), function(1, d=4, c=3, b=2)
    assert answers == (10,) * 4
    assert function.cache_info() == (3, 1, 1, 0)


def test_the_builders_defaults_and_code_are_live(prime):
    def builder(x, n=1):
        return constant(n)

    function = sg.specialize(builder)
    prime(function, 0)
    builder.__defaults__ = (2,)
    assert function(0) == 2
    builder.__code__ = (lambda x, n=1: constant(-n)).__code__
    assert function(0) == -2


@pytest.mark.parametrize("call", [lambda f: f(), lambda f: f(1, 2, 3), lambda f: f(1, x=1)])
def test_arguments_that_do_not_bind_raise_pythons_error(call):
    with pytest.raises(TypeError) as expected:
        call(scaled.__wrapped__)
    for function in scaled, scaled.explain:
        with pytest.raises(TypeError) as raised:
            call(function)
        assert str(raised.value) == str(expected.value)


def test_it_works_as_a_method():
    model = Model(2)
    assert warm_up(model.forward, 3) == 6
    assert not builds(Model(2).forward, 3)
    model.factor = 5
    assert Model.forward.explain(model, 3)[0].path == "self.factor"
    assert model.forward(3) == 15


def test_it_works_under_classmethod_and_staticmethod():
    class Base:
        make = classmethod(sg.specialize(lambda cls: constant(cls.__name__)))
        twice = staticmethod(sg.specialize(lambda x: constant(2 * x)))

    class Derived(Base):
        pass

    assert (Base.make(), Derived().make(), Base().twice(2)) == ("Base", "Derived", 4)


def test_it_keeps_the_builders_description_and_pickles_by_name():
    assert (scaled.__name__, scaled.__doc__, scaled.__module__) == ("scaled", "Scales x.", __name__)
    assert str(inspect.signature(scaled)) == "(x: float, factor: float = 2.0)"
    for function in scaled, Model.forward:
        assert pickle.loads(pickle.dumps(function)) is function


def test_it_keeps_static_types(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "user.py").write_text(
        inspect.cleandoc("""
        from collections.abc import Callable
        from typing import assert_type
        from sotguard import specialize

        @specialize
        def bare(x: int) -> Callable[[int], str]:
            return str

        class Model:
            @specialize(dynamic={"x": [0]})
            def forward(self, x: int) -> Callable[..., float]:
                return lambda self, x: 1.0

        assert_type(bare(1), str)
        assert_type(bare.cache_info().hits, int)
        assert_type(Model().forward(x=1), float)
        assert_type(Model.forward(Model(), 1), float)
        bare("1")  # type: ignore[arg-type]
        Model().forward("1")  # type: ignore[arg-type]
        """)
    )
    (tmp_path / "sotguard").symlink_to(os.path.dirname(sg.__file__))
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_hit_runs_no_python_but_the_entry():
    function = sg.specialize(lambda x: np.negative if len(x) > np.e else np.positive)
    array, calls = np.ones(3), []
    function(array)
    sys.setprofile(lambda frame, event, arg: calls.append(frame) if event == "call" else None)
    try:
        function(array)
    finally:
        sys.setprofile(None)
    assert calls == []


def test_a_builder_that_raises_stores_nothing():
    outcomes = iter([KeyboardInterrupt(), ValueError("no kernel"), None])

    @sg.specialize
    def function(x):
        if error := next(outcomes):
            raise error
        return constant(x)

    for error in KeyboardInterrupt, ValueError:
        with pytest.raises(error):
            function(1)
        assert function.cache_info().entries == 0
    assert warm_up(function, 1) == 1


def test_a_builder_that_mutates_its_argument_is_reported_and_not_cached():
    @sg.specialize
    def smallest(values):
        values.sort()
        return lambda values: values[0]

    with pytest.warns(sg.RecompileWarning, match=r"smallest misses the inputs.*values") as caught:
        assert [smallest([2, 1]) for _ in range(3)] == [1, 1, 1]
    assert [warning.filename for warning in caught] == [__file__]
    assert smallest.cache_info().entries == 0


def test_it_keeps_no_tensor_argument_alive():
    function, arrays = echo(static=["y"]), [np.ones(2), np.ones(3), np.ones(4)]
    references = [weakref.ref(array) for array in arrays]
    gc.disable()
    try:
        for extra in range(2):
            warm_up(function, {"a": arrays[0], "f": adder(arrays[1]), "n": extra}, arrays[2])
        arrays.clear()
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def test_following_a_function_argument_keeps_nothing_that_it_captures():
    def handed_on(function):
        return function

    def make_reader(array):
        return lambda: len(handed_on(array))

    function, array = sg.specialize(lambda read: constant(handed_on(read)())), np.ones(2)
    reference = weakref.ref(array)
    gc.disable()
    try:
        assert function(make_reader(array)) == 2
        del array
        assert reference() is None
    finally:
        gc.enable()


def test_an_unused_function_is_collected():
    def make():
        @sg.specialize
        def function(n):
            return constant(function(n - 1) if n else 0)

        function(2)
        return weakref.ref(function)

    reference = make()
    gc.collect()
    assert reference() is None


def test_cache_info_counts_and_cache_clear_resets():
    function = echo(max_entries=2)
    for value in 1, 2, 1, 3, 1:
        function(value)
    assert function.cache_info() == sg.CacheInfo(hits=2, misses=3, entries=2, evictions=1)
    assert builds(function, 2)
    function.cache_clear()
    assert function.cache_info() == (0, 0, 0, 0)
    assert builds(function, 1)


def test_explain_names_the_difference_and_changes_nothing():
    function = echo()
    function({"ids": np.ones((1, 128))})
    explanation = function.explain(x={"ids": np.ones((1, 96))})
    assert str(explanation) == "entry 0: x['ids'].shape[1]: expected 128, got 96"
    assert function.cache_info() == (0, 1, 1, 0)


def test_recompiles_are_logged(caplog):
    function = echo()
    with caplog.at_level(logging.INFO, logger="sotguard"):
        for value in 1, 1, 2:
            function(value)
    (record,) = caplog.records
    assert record.name == "sotguard"
    assert "entry 0: x: expected 1, got 2" in record.getMessage()


def test_the_root_loggers_level_does_not_turn_the_log_on(caplog):
    function = echo()
    with caplog.at_level(logging.DEBUG):
        function(1), function(2)
    assert caplog.records == []


def test_jax_random_keys_are_guarded_as_arrays():
    random, function = pytest.importorskip("jax.random"), echo()
    warm_up(function, random.key(0))
    assert not builds(function, random.key(1))
    assert builds(function, random.split(random.key(0)))
    assert builds(function, random.key(0, impl="rbg"))


def churn_warnings(function, calls):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for arguments in calls:
            function(*arguments)
    return caught


@pytest.mark.parametrize(
    ("options", "make", "path", "advice"),
    [
        ({}, lambda n: (np.ones((2, n)),), "x.shape[1]", {"x": [1]}),
        ({}, lambda n: ({"step": n},), "x['step']", {"x": True}),
        ({}, lambda n: (np.ones((n, 2)), np.ones(n)), "x.shape[0]", {"x": [0], "y": [0]}),
        ({"dynamic": {"x": [0]}}, lambda n: (np.ones((n, n)),), "x.shape[1]", {"x": [0, 1]}),
        ({"max_entries": 1}, lambda n: (n,), "x", {"x": True}),
    ],
)
def test_steady_recompiling_warns_once_with_advice_that_works(options, make, path, advice):
    calls = [make(n) for n in range(2, 30)]
    (warning,) = churn_warnings(echo(**options), calls)
    assert (warning.category, warning.filename) == (sg.RecompileWarning, __file__)
    assert f"{path} keeps changing" in str(warning.message)
    assert f"dynamic={advice}" in str(warning.message)
    cured = echo(dynamic=advice)
    assert churn_warnings(cured, calls) == []
    assert cured.cache_info().misses == 1


def test_the_warning_says_when_dynamic_cannot_help():
    (warning,) = churn_warnings(echo(), [(str(n),) for n in range(20)])
    assert "x keeps changing; no dynamic=" in str(warning.message)


def test_a_few_specialisations_do_not_warn():
    assert churn_warnings(echo(), [(n % 5,) for n in range(100)]) == []


def build_sum(x, n=1):
    return constant(x + n)


def forwarding(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class SumBuilder:
    def __call__(self, x, n=1):
        return build_sum(x, n)


class SumKernel:
    def __init__(self, x, n=1):
        self.answer = x + n

    def __call__(self, x, n=1):
        return self.answer


@pytest.mark.parametrize(
    "builder",
    [
        forwarding(forwarding(build_sum)),
        functools.lru_cache(build_sum),
        functools.partial(lambda unused, x, n=1: build_sum(x, n), None),
        SumBuilder(),
        SumBuilder().__call__,
        forwarding(SumBuilder().__call__),
        SumKernel,
    ],
)
def test_any_callable_can_be_a_builder(builder):
    function = sg.specialize(builder, static=["x"])
    assert warm_up(function, 1) == 2
    assert not builds(function, n=1, x=1)
    assert function(1, 5) == 6
    with pytest.raises(TypeError, match="missing 1 required"):
        function()


def test_the_defaults_of_a_partial_are_live():
    builder = functools.partial(build_sum, n=1)
    function = sg.specialize(builder)
    assert warm_up(function, 0) == 1
    builder.keywords["n"] = 2
    assert (function(0), function(0, n=1)) == (2, 1)
