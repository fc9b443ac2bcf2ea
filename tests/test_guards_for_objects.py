"""guards_for on objects, classes and functions, and with users' rules."""

import dataclasses
import functools
import gc
import logging
import operator
import random
import struct
import threading
import types
import weakref

import numpy as np
import pytest
from checking import Object, raising
from deriving import assert_derived, assert_ignores, assert_notices, assert_value

import sotguard as sg


@pytest.mark.parametrize(
    ("module", "kind", "dtype", "other"),
    [
        *(
            (module, *case)
            for module in ("numpy", "torch", "paddle", "jax.numpy")
            for case in [("finfo", "float32", "float16"), ("iinfo", "int8", "uint8")]
        ),
        ("torch", "finfo", "bfloat16", "float16"),
        ("torch", "iinfo", "quint8", "uint8"),
    ],
)
def test_the_fresh_limits_of_a_dtype_hit(module, kind, dtype, other):
    module = pytest.importorskip(module)
    first, fresh, different = (
        getattr(module, kind)(getattr(module, name)) for name in (dtype, dtype, other)
    )
    assert_value(first, hits=[fresh], misses=[different, None])


@pytest.mark.parametrize(
    ("make", "argument", "other"),
    [
        (struct.Struct, "i", "f"),
        (operator.itemgetter, 1, True),
        (operator.attrgetter, "a.b", "a.c"),
        (lambda value: operator.methodcaller("sum", axis=value), 0, 1),
        (lambda order: np.ones((2, 2), order=order).flags, "C", "F"),
    ],
)
def test_a_fresh_value_written_in_c_hits(make, argument, other):
    assert_value(make(argument), hits=[make(argument)], misses=[make(other)])


@pytest.mark.parametrize("options", [{}, {"slots": True}, {"frozen": True}])
def test_an_equal_fresh_config_hits(options):
    config = dataclasses.make_dataclass("Config", ["eps", "sizes"], **options)
    lookalike = dataclasses.make_dataclass("Config", ["eps", "sizes"], **options)
    misses = [config(0.2, [1]), config(0.1, [2]), lookalike(0.1, [1])]
    assert_value(config(0.1, [1]), hits=[config(0.1, [1])], misses=misses)


def make_model():
    class Base:
        defaults = {"eps": 0.1}  # noqa: RUF012
        settings = Object(mode="a")
        scale = 1

        def forward(self):
            return 1

    class Model(Base):
        def __init__(self):
            self.size = 2

    return Model()


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m, "size", 3),
        lambda m: setattr(m, "extra", None),
        lambda m: delattr(m, "size"),
        lambda m: setattr(m, "forward", len),
        lambda m: setattr(m, "__dict__", {"size": 3}),
        lambda m: setattr(m, "__class__", type(make_model())),
        lambda m: setattr(type(m), "forward", len),
        lambda m: setattr(type(m), "size", property(len)),
        lambda m: setattr(type(m), "__bases__", type(make_model()).__bases__),
        lambda m: setattr(type(m).__base__, "forward", len),
        lambda m: setattr(type(m).__base__, "scale", 2),
        lambda m: delattr(type(m).__base__, "scale"),
        lambda m: m.defaults.update(eps=0.2),
        lambda m: setattr(m.settings, "mode", "b"),
    ],
)
def test_a_changed_object_or_class_misses(change):
    assert_notices(make_model(), change)


def test_a_class_is_guarded_once():
    chain = sg.guards_for({"x": [Object(), Object(), Object()]})
    assert sum(isinstance(node.guard, sg.ClassMatchGuard) for node in chain) == 1


@pytest.mark.parametrize(
    "extras", [{}, {"__getattr__": lambda self, name: 1}, {"__getattribute__": lambda s, n: 1}]
)
def test_slots(extras):
    base = type("Base", (), {"__slots__": ("a", "__hidden")})
    cls = type("Slotted", (base,), {"__slots__": ("b",), **extras})

    def make(**slots):
        value = cls()
        for name, content in slots.items():
            setattr(value, name, content)
        return value

    misses = [make(a=2), make(), make(a=1, b=1), make(a=1, _Base__hidden=1)]
    assert_value(make(a=1), hits=[make(a=1)], misses=misses)


def test_a_field_behind_a_property_is_read_directly():
    class Shadowed:
        size = property(raising(AssertionError()))

    def make(size):
        value = Shadowed()
        vars(value)["size"] = size
        return value

    assert_value(make(1), hits=[make(1)], misses=[make(2)])


def test_a_cached_property_is_a_field_once_it_is_filled():
    class Config:
        @functools.cached_property
        def size(self):
            return 1

    unused, used, stale = Config(), Config(), Config()
    assert used.size == 1
    stale.size = 2
    assert_value(unused, hits=[Config()], misses=[stale])
    assert_value(used, misses=[stale])
    assert vars(unused) == {}


def test_loggers_and_locks_are_guarded_by_identity():
    logger, lock = logging.getLogger("guarded"), threading.Condition()
    value = Object(logger=logger, lock=lock, mutex=threading.Lock())

    def use(value):
        logger.debug("fills the logger's cache")
        logging.getLogger("guarded.child")
        value.mutex.acquire()

    assert len(sg.guards_for({"x": value})) == 5
    assert_ignores(value, use)
    assert_notices(value, lambda v: setattr(v, "logger", logging.getLogger("other")))


@pytest.mark.parametrize(
    "make", [object, lambda: iter([]), random.Random, np.random.default_rng, ValueError]
)
def test_hidden_state_is_guarded_by_identity(make):
    assert_value(make(), misses=[make()])


def test_a_subclass_of_an_opaque_type_has_fields():
    class Source(random.Random):
        pass

    assert_notices(Source(), lambda source: setattr(source, "scale", 2))


def test_a_thread_local_is_guarded_by_this_threads_fields():
    state = threading.local()
    state.mode = 1
    assert_notices(state, lambda _: setattr(state, "mode", 2))


def test_a_weak_reference_is_followed():
    target = Object(a=1)
    assert_notices(weakref.ref(target), lambda _: setattr(target, "a", 2))


@pytest.mark.parametrize(
    "hold",
    [
        lambda v: weakref.WeakKeyDictionary({v: 1}),
        lambda v: weakref.WeakValueDictionary({1: v}),
        lambda v: weakref.WeakSet([v]),
    ],
)
def test_weak_containers_are_guarded_by_content(hold):
    targets = [Object(a=1)]
    assert_notices(hold(targets[0]), lambda _: setattr(targets[0], "a", 2))
    assert_notices(hold(targets[0]), lambda _: targets.clear())


@pytest.mark.parametrize("make", [lambda: type("Made", (), {}), lambda: types.ModuleType("made")])
def test_classes_and_modules_are_held_weakly(make):
    value = make()
    assert_value(value, misses=[make()])
    chain, alive = sg.guards_for({"x": value}), weakref.ref(value)
    del value
    gc.collect()
    assert alive() is None
    assert sg.GuardTree([chain]).lookup({"x": None}) is None


# Functions


def make_lambda(default=1, keyword=1, captured=1):
    return lambda a=default, *, k=keyword: captured


def test_a_lambda_made_anew_hits_unless_it_captures_something_else():
    misses = [make_lambda(default=True), make_lambda(keyword=2), make_lambda(captured=2), len]
    misses += [lambda a=1, *, k=1: 1, types.MethodType(make_lambda(), 1)]
    assert_value(make_lambda(), hits=[make_lambda()], misses=misses)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: setattr(f, "__defaults__", (2,)),
        lambda f: f.__kwdefaults__.update(k=2),
        lambda f: setattr(f, "__code__", f.__code__.replace(co_name="other")),
        lambda f: setattr(f, "tag", 1),
        lambda f: f.__closure__[0].cell_contents.append(1),
        lambda f: delattr(f.__closure__[0], "cell_contents"),
    ],
)
def test_a_changed_function_misses(change):
    assert_notices(make_lambda(captured=[]), change)


def test_the_same_code_with_other_globals_misses():
    code, namespace = (lambda: 0).__code__, {}
    same, other = types.FunctionType(code, namespace), types.FunctionType(code, {})
    assert_value(types.FunctionType(code, namespace), hits=[same], misses=[other])


def test_an_empty_cell():
    def empty():
        function = make_lambda()
        del function.__closure__[0].cell_contents
        return function

    assert_value(empty(), hits=[empty()], misses=[make_lambda(captured=None)])


def test_a_recursive_closure():
    def make(step):
        def count(n):
            return n and count(n - step)

        return count

    assert_value(make(1), hits=[make(1)], misses=[make(2)])


def test_closures_that_share_a_variable_differ_from_those_that_do_not():
    def pair(n=0):
        return (lambda: n), (lambda: -n)

    assert_value(pair(), hits=[pair()], misses=[(pair()[0], pair()[1])])


def test_bound_methods():
    model, equal, other = (model := make_model()), type(model)(), type(model)()
    other.size = 3
    assert_value(model.forward, hits=[equal.forward], misses=[other.forward, model.__init__])
    assert_value({"a": 1}.get, hits=[{"a": 1}.get], misses=[{"a": 2}.get, {"a": 1}.pop])
    assert_value(len, misses=[abs])


def test_partials():
    partial = functools.partial
    misses = [partial(min, 1, key=abs), partial(max, True, key=abs), partial(max, 1, key=len)]
    assert_value(partial(max, 1, key=abs), hits=[partial(max, 1, key=abs)], misses=misses)


# Rules


@pytest.fixture
def mesh():
    return type("Mesh", (Object,), {})


def test_a_rule_replaces_the_default(mesh):
    @sg.register_rule(mesh)
    def guard_mesh(value, place):
        place.attribute("axes").item("data").guard_content()
        place.attribute("devices").apply(len).guard(sg.ValueMatchGuard(len(value.devices)))
        place.attribute("owner").guard_identity()

    def make(cls=mesh, data=2, devices="ab", owner=Object(), log=""):  # noqa: B008
        return cls(axes={"data": [data], "log": log}, devices=devices, owner=owner)

    subclass = type("Submesh", (mesh,), {})
    misses = [make(data=3), make(devices="a"), make(owner=Object()), make(subclass)]
    assert_value(make(), hits=[make(devices="cd", log="x")], misses=misses)
    assert_value(make(subclass), hits=[make(subclass, log="x")])
    assert_value([make()], hits=[[make(data=3)]], dynamic={"x": True})
    assert_derived({"a": make(), "b": make()}, misses=[dict.fromkeys("ab", make())])


def test_a_rule_can_be_registered_by_annotation_and_extend_the_default(mesh):
    limits = {"size": 1}

    @sg.register_rule
    def guard_mesh(value: mesh, place):
        place.guard_content()
        place.apply(lambda _: limits["size"]).guard_content()

    assert_value(mesh(a=1), hits=[mesh(a=1)], misses=[mesh(a=2)])
    assert_notices(mesh(a=1), lambda _: limits.update(size=2))


def test_a_rule_may_meet_a_cycle(mesh):
    sg.register_rule(mesh, lambda value, place: place.attribute("parent").guard_content())
    value = mesh()
    value.parent = value
    assert_value(value, misses=[mesh(parent=value)])


def test_an_error_in_a_rule_names_the_path(mesh):
    sg.register_rule(mesh, raising(KeyError("axes")))
    with pytest.raises(KeyError) as caught:
        sg.guards_for({"x": [mesh()]})
    assert caught.value.__notes__ == ["while deriving guards for x[0]"]


def test_a_rule_that_yields_its_guards_is_refused(mesh):
    sg.register_rule(mesh, lambda value, place: (yield sg.ValueMatchGuard(1)))
    with pytest.raises(TypeError, match="returned a generator"):
        sg.guards_for({"x": mesh()})


def test_bad_registrations(mesh):
    with pytest.raises(TypeError, match="callable"):
        sg.register_rule(mesh, 1)
    with pytest.raises(TypeError):
        sg.register_rule("Mesh", len)
