"""Random object graphs, equal copies of them, and near misses."""

import dataclasses
import types
import weakref
from collections import OrderedDict, defaultdict, deque, namedtuple

import numpy as np

MISSING = object()
NAMES = ("a", "b", "c", "training")
SLOTS = ("a", "b")
KEYS = (*NAMES, "a longer key", 0, 1, 2, -1, 1000, (1, 2), None, int)
NUMBERS = (0, 1, 2, 3, -1, -5, 7, 300, 301, 2**30 - 1, 2**30, -(2**30), 2**40, 2**63, 2**64 + 1)
FLOATS = (0.0, -0.0, 1.0, 1.25, 300.0, float("nan"), float("inf"))
OTHER_LEAVES = (None, True, False, "", "a", "ab", "ac", "é", b"a", b"ab", 1j, complex(-0.0, 1))
DTYPES = ("i4", "f4", "i8", "f8", ">i4", "?")
# Helpers give up below this depth, so that a mutation may close a cycle.
MAX_DEPTH = 6

Point = namedtuple("Point", "a b")


@dataclasses.dataclass
class Pair:
    a: object
    b: object


class Instance:
    """The base of the classes whose instances keep their fields in a __dict__."""


class Slotted:
    __slots__ = SLOTS


# Reading `__dict__` changes how CPython stores an instance's fields, and both ways need testing.
# So the fields are also kept here, until a mutation asks for the real dict.
_unread_fields = weakref.WeakKeyDictionary()


def forget_fields():
    _unread_fields.clear()


def is_a(value, cls):
    """Unlike isinstance, asks the value nothing."""
    return issubclass(type(value), cls)


def fields(value):
    if is_a(value, Instance) and value in _unread_fields:
        return _unread_fields[value]
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def real_dict(instance):
    _unread_fields.pop(instance, None)
    return fields(instance)


def store(table, key, value):
    if value is MISSING:
        table.pop(key, None)
    else:
        table[key] = value


def set_field(instance, name, value):
    if any(name in class_dict(cls) for cls in mro(type(instance))):
        store(real_dict(instance), name, value)
        return
    if value is MISSING:
        object.__delattr__(instance, name)
    else:
        object.__setattr__(instance, name, value)
    store(_unread_fields.get(instance, {}), name, value)


def new_instance(cls, items):
    instance = object.__new__(cls)
    _unread_fields[instance] = {}
    for name, value in items:
        set_field(instance, name, value)
    return instance


mro = vars(type)["__mro__"].__get__
class_dict = vars(type)["__dict__"].__get__


def slot_values(instance):
    values = {}
    for name in SLOTS:
        try:
            values[name] = vars(Slotted)[name].__get__(instance)
        except AttributeError:
            continue
    return values


def new_slotted(cls, items):
    instance = object.__new__(cls)
    for name, value in items:
        vars(Slotted)[name].__set__(instance, value)
    return instance


def mapping_items(mapping):
    """In order, whatever a subclass overrides."""
    keys = OrderedDict.keys(mapping) if is_a(mapping, OrderedDict) else dict.keys(mapping)
    return [(key, dict.__getitem__(mapping, key)) for key in keys]


def new_mapping(cls, items):
    mapping = defaultdict(int) if cls is defaultdict else cls()
    for key, value in items:
        mapping[key] = value
    return mapping


def new_sequence(cls, items):
    return tuple.__new__(cls, items) if issubclass(cls, tuple) else cls(items)


def _closures(cell=None):
    return (lambda p=0, *, k=0: cell), (lambda p=0, *, k=0: [cell])


CODES = tuple(function.__code__ for function in _closures())


def new_function(code, default, keyword_default, content):
    function = types.FunctionType(code, {}, None, (default,), (types.CellType(content),))
    function.__kwdefaults__ = {"k": keyword_default}
    return function


class Factory:
    """Makes values from classes of its own, which mutations are free to change."""

    def __init__(self, rng):
        self.rng = rng
        metaclass = type("Meta", (type,), {})
        # Instances of these are plain class attributes until a mutation adds __get__ or __set__.
        self.descriptors = [
            type("Inert", (Instance,), {}),
            type("NonData", (Instance,), {"__get__": lambda *_: 7}),
        ]
        self.bases = [metaclass("Base", (Instance,), self._class_body()) for _ in range(2)]
        self.metaclasses = [metaclass, type("OtherMeta", (type,), {})]
        self.instances = [*self.bases, self.new_class(), type("Plain", (Instance,), {})]
        self.slotted = [type("Slots", (Slotted,), {"__slots__": ()}) for _ in range(2)]
        self.lists = [list, list, type("List", (list,), {})]
        self.tuples = [tuple, tuple, type("Tuple", (tuple,), {})]
        self.mappings = [dict, dict, OrderedDict, OrderedDict, defaultdict]
        self.mappings += [type("Dict", (dict,), {}), type("Ordered", (OrderedDict,), {})]
        self.modules = [types.ModuleType, type("Module", (types.ModuleType,), {})]

    def new_class(self):
        return type(self.bases[0])("Derived", (self.bases[0],), {"shared": self.leaf()})

    def _class_body(self):
        def function():
            return new_function(CODES[0], self.leaf(), self.leaf(), self.leaf())

        return {
            "shared": [self.leaf()],
            "method": function(),
            "static": staticmethod(function()),
            "bound": classmethod(function()),
            # The first is read in place, and the second must be called.
            "computed": property(self.rng.choice([lambda self: self.a, lambda self: [self.a][0]])),
            "c": new_instance(self.rng.choice(self.descriptors), [("a", 1)]),
        }

    def owns(self, cls):
        """Whether a mutation may change the class."""
        return class_dict(cls).get("__module__") == __name__ and cls not in _SHARED_CLASSES

    def leaf(self):
        return clone(self.rng.choice(self.rng.choice([NUMBERS, NUMBERS, FLOATS, OTHER_LEAVES])))

    def array(self):
        rng = self.rng
        shape = [rng.randint(2, 4) for _ in range(rng.randint(1, 3))]
        array = (np.arange(np.prod(shape)) % 3).reshape(shape)
        return array.astype(rng.choice(DTYPES), order=rng.choice("CCF"))

    def value(self, depth):
        rng = self.rng
        if depth == 0:
            return self.leaf()

        def children(count):
            return [self.value(rng.randrange(depth)) for _ in range(count)]

        def named(names, least=0):
            chosen = rng.sample(names, rng.randint(least, min(len(names), 4)))
            return list(zip(chosen, children(len(chosen)), strict=True))

        match rng.randrange(18):
            case 0 | 1:
                return new_sequence(rng.choice(self.lists), children(rng.randrange(5)))
            case 2:
                return new_sequence(rng.choice(self.tuples), children(rng.randrange(4)))
            case 3 | 4 | 5:
                return new_mapping(rng.choice(self.mappings), named(rng.choice([NAMES, KEYS])))
            case 6 | 7 | 8 | 9:
                return new_instance(rng.choice(self.instances), named(NAMES, 1))
            case 10:
                return new_slotted(rng.choice(self.slotted), named(SLOTS, 1))
            case 11:
                return new_function(rng.choice(CODES), *children(3))
            case 12:
                return rng.choice(self.instances)
            case 13:
                module = rng.choice(self.modules)("module")
                fields(module).update(named(NAMES, 1))
                return module
            case 14 | 15:
                return self.array()
            case 16:
                record = rng.choice([Point, Pair, slice, lambda a, b: types.SimpleNamespace(a=a)])
                return record(*children(2))
        numbers = rng.sample(range(4), rng.randrange(4))
        simple = [deque, set, frozenset, bytearray, lambda items: range(len(items), 9, 2)]
        return rng.choice([*simple, lambda items: np.int32(len(items))])(numbers)

    def variant(self, value, depth=0):
        """A new value that differs from this one in one small way."""
        rng, cls = self.rng, type(value)
        if depth > MAX_DEPTH or rng.random() < 0.1:
            return self.value(rng.randrange(2))
        if cls is int:
            near = [value + 1, value - 1, -value, value + 2**30, value ^ 2**62, float(value)]
            return rng.choice([*near, value == 1, rng.choice(NUMBERS)])
        if cls is float:
            return rng.choice([-value, value + 0.125, value + 1, rng.choice(FLOATS), 1])
        if cls in (str, bytes, bytearray):
            tail = "z" if cls is str else b"z"
            return rng.choice([value + tail, value[:-1], value[:-1] + tail])
        if cls is np.ndarray:
            return self._array_variant(value)
        if cls is range:
            return range(*(n + rng.randrange(2) for n in (value.start, value.stop, value.step)))
        if cls is types.CodeType:
            return rng.choice(CODES)
        if is_a(value, type):
            return rng.choice(self.instances)
        parts = take_apart(value)
        if parts is None:
            return self.leaf()
        build, items = parts
        items = [(key, clone(item)) for key, item in items]
        change = rng.randrange(5)
        if change == 0:
            cls = rng.choice(self.family(cls))
        elif change == 1:
            items.reverse()
        elif change == 2 and cls not in (Point, Pair, slice):
            items = items[:-1]
        elif items:
            at = rng.randrange(len(items))
            items[at] = (items[at][0], self.variant(items[at][1], depth + 1))
        return build(cls, items)

    def family(self, cls):
        """Classes whose instances are built from the same parts."""
        families = (self.lists + self.tuples, self.mappings, self.instances, self.slotted)
        others = (self.descriptors, self.metaclasses, self.modules)
        return next((family for family in (*families, *others) if cls in family), [cls])

    def _array_variant(self, array):
        rng = self.rng
        match rng.randrange(5):
            case 0:
                return array.astype(rng.choice(DTYPES))
            case 1:
                return array.copy(order=rng.choice("CF"))
            case 2:
                return np.resize(array, [n + rng.randint(-1, 1) for n in array.shape])
            case 3:
                return array.copy().view(np.recarray)
        changed = array.copy(order="K")
        changed.flat[rng.randrange(array.size)] = 5
        return changed


_SHARED_CLASSES = (Instance, Slotted, Pair, Point)


def _build_sequence(cls, items):
    return new_sequence(cls, [item for _, item in items])


def _build_record(cls, items):
    record = cls.__new__(cls)
    vars(record).update(sorted(items))
    return record


def take_apart(value):
    """`(build, items)`, such that `build(type(value), items)` is equal to the value; or None."""
    cls = type(value)
    if issubclass(cls, dict):
        return new_mapping, mapping_items(value)
    if issubclass(cls, list | tuple) or cls in (deque, set, frozenset):
        return _build_sequence, list(enumerate(value))
    if issubclass(cls, Instance):
        return new_instance, list(fields(value).items())
    if issubclass(cls, Slotted):
        return new_slotted, list(slot_values(value).items())
    if cls in (Pair, types.SimpleNamespace):
        return _build_record, list(vars(value).items())
    if cls is slice:
        return lambda _, items: slice(*dict(items).values()), [(0, value.start), (1, value.stop)]
    return None


_LEAF_COPIERS = {
    int: lambda value: int(str(value)),
    float: lambda value: float(repr(value)),
    complex: lambda value: complex(value.real, value.imag),
    str: lambda value: "".join(list(value)),
    bytes: lambda value: bytes(list(value)),
    bytearray: bytearray,
    range: lambda value: range(value.start, value.stop, value.step),
    np.ndarray: lambda value: value.copy(order="K"),
}


def clone(value, depth=0):
    """An equal value made of new objects, as far as Python allows."""
    if copier := _LEAF_COPIERS.get(type(value)):
        return copier(value)
    parts = take_apart(value) if depth < MAX_DEPTH else None
    if parts is None:
        return value
    build, items = parts
    return build(type(value), [(clone(key), clone(item, depth + 1)) for key, item in items])
