"""`@specialize` on classes of its own package, mostly ones that are made on the fly."""

import functools
import gc
import weakref

import pytest
from specializing import module_from, warm_up

pytestmark = pytest.mark.filterwarnings("error::sotguard.RecompileWarning")

FACTORIES = """
import collections, dataclasses, enum, functools

SCALE = 2

class Base:
    def size(self):
        return SCALE

def logged(method):
    return lambda self: method(self)

def plain():
    return type("Made", (Base,), {"__module__": __name__, "gain": 1})

def with_a_made_base():
    return type("Made", (plain(),), {"__module__": __name__})

def with_a_member(wrap, call):
    class Made(Base):
        gain = 1
        @wrap
        def inner(self):
            return Made.gain * super(Made, self if isinstance(self, Made) else self()).size()
        def size(self):
            return self.inner() if call else self.inner
    return Made

def with_a_nested_class():
    class Made(Base):
        class Part:
            def owner(self):
                return Made
        def size(self):
            return Base.size(self.Part().owner())
    return Made

def with_a_made_metaclass():
    class Meta(type):
        def __call__(cls):
            return type.__call__(Made)
    class Made(Base, metaclass=Meta):
        pass
    return Made

def frozen():
    @dataclasses.dataclass(frozen=True)
    class Made(Base):
        gain: int = 1
    return Made

def named_tuple():
    class Made(Base, collections.namedtuple("Fields", "a", defaults=[0], module=__name__)):
        pass
    return Made

def enumeration():
    class Made(Base, enum.Enum):
        ONE = 1
    return Made

@specialize
def f(cls):
    return constant((cls.ONE if issubclass(cls, enum.Enum) else cls()).size())
"""
MAKERS = [
    *("plain()", "with_a_made_base()", "frozen()", "named_tuple()", "enumeration()"),
    *(f"with_a_member({wrap}, True)" for wrap in ("lambda f: f", "logged")),
    *(f"with_a_member({wrap}, False)" for wrap in ("property", "functools.cached_property")),
    *("with_a_member(classmethod, True)", "with_a_nested_class()", "with_a_made_metaclass()"),
]


@pytest.mark.parametrize("maker", MAKERS)
def test_a_class_argument_is_not_kept_alive(maker):
    module = module_from(FACTORIES)
    cls = eval(maker, vars(module))
    assert warm_up(module.f, cls) == 2
    references = [weakref.ref(base) for base in cls.__mro__ if base.__name__ == "Made"]
    del cls
    gc.collect()
    assert [reference() for reference in references] == [None] * len(references)
    assert module.f.cache_info().entries == 0


@pytest.mark.parametrize("maker", MAKERS)
def test_it_is_guarded_all_the_same(maker):
    module = module_from(FACTORIES)
    cls = eval(maker, vars(module))
    assert warm_up(module.f, cls) == 2
    module.SCALE = 3
    assert warm_up(module.f, cls) == 3
    cls.size = lambda self: 9
    assert module.f(cls) == 9


def test_a_replaced_property_and_its_data_are_seen_and_named():
    module = module_from(FACTORIES)
    cls = module.with_a_member(property, False)
    warm_up(module.f, cls)
    cls.gain = 2
    assert module.f.explain(cls)[0].path == "with_a_member.<locals>.Made.gain"
    assert warm_up(module.f, cls) == 4
    cls.inner = property(lambda self: 9)
    assert module.f(cls) == 9


def test_a_replaced_cached_property_is_seen():
    module = module_from(FACTORIES + "g = specialize(lambda: constant(Made().inner))")
    module.Made = module.with_a_member(functools.cached_property, False)
    assert warm_up(module.g) == 2
    module.Made.inner = functools.cached_property(lambda self: 9)
    module.Made.inner.__set_name__(module.Made, "inner")
    assert module.g() == 9


CHANGING = """
OFFSET = 0

class Meta(type):
    def __call__(cls):
        made = super().__call__()
        made.offset = OFFSET
        return made

class Empty:
    pass

class Bonus:
    bonus = 10

def make():
    class Made(Empty, metaclass=Meta):
        __slots__ = ("gain",)
        def __init__(self):
            self.gain = 1
    return Made

def total(made):
    return made.gain + made.offset + getattr(made, "bonus", 0)

Made = make()
by_name = specialize(lambda cls: constant(total(Made())))
by_argument = specialize(lambda cls: constant(total(cls())))
"""


@pytest.mark.parametrize("builder", ["by_name", "by_argument"])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("OFFSET = 2", 3),
        ("Meta.__call__ = lambda cls: type('Other', (), {'gain': 4, 'offset': 0})", 4),
        ("Made.gain = property(lambda self: 5, lambda self, value: None)", 5),
        ("Made.__bases__ = (Bonus,)", 11),
        ("Made.__bases__ = (Empty, Bonus)", 11),
    ],
)
def test_a_change_of_metaclass_slot_or_bases_is_seen(builder, change, expected):
    module = module_from(CHANGING)
    function = getattr(module, builder)
    assert warm_up(function, module.Made if builder == "by_argument" else None) == 1
    exec(change, vars(module))
    assert function(module.Made if builder == "by_argument" else None) == expected
