"""Ways to change what a path reads.

A mutation is a generator: it makes its change, yields, and then undoes it. The oracle reads live
objects, so a mutation that fails halfway or an undo that is not exact does no harm.
"""

import gc
import types
from collections import OrderedDict, deque

import numpy as np

from . import paths
from .objects import (
    DTYPES,
    KEYS,
    MISSING,
    NAMES,
    Instance,
    Slotted,
    class_dict,
    clone,
    fields,
    is_a,
    mapping_items,
    mro,
    new_instance,
    real_dict,
    store,
)
from .paths import Attribute, Item, Scope

# What a mutation raises when an earlier one has left the object unfit for it.
_UNFIT = (AttributeError, LookupError, NameError, OverflowError, TypeError, ValueError)


def _assign(step, owner, value):
    old = step.stored(owner)
    step.write(owner, value)
    yield
    step.write(owner, old)


# Mutations of one step, from `owner` to the next value.


def replace_with_variant(factory, owner, step):
    return _assign(step, owner, factory.variant(step.read(owner)))


def replace_with_clone(factory, owner, step):
    return _assign(step, owner, clone(step.read(owner)))


def remove(factory, owner, step):
    return _assign(step, owner, MISSING)


def alias_a_sibling(factory, owner, step):
    sibling = factory.rng.choice(paths.steps_from(owner, factory.rng))
    return _assign(step, owner, sibling.read(owner))


def free_and_reallocate(factory, owner, step):
    """The allocator tends to give the new value the address of the old one."""
    spare = clone(step.read(owner))
    replacement = factory.variant(spare)
    step.write(owner, None)
    step.write(owner, clone(replacement))
    yield
    step.write(owner, None)
    step.write(owner, clone(spare))


STEP_MUTATIONS = [
    *[replace_with_variant] * 4,
    *[free_and_reallocate] * 2,
    *(replace_with_clone, remove, alias_a_sibling),
]


# Mutations of one object. `step` is what the path does with it next, or None at the path's end.


def _name(factory, step):
    plain = isinstance(step, Attribute) and not step.name.startswith("__")
    return step.name if plain and factory.rng.random() < 0.8 else factory.rng.choice(NAMES)


def set_attribute(factory, value, step):
    return _assign(Attribute(_name(factory, None)), value, factory.rng.choice([MISSING, 0, 1]))


def move_field_to_the_end(factory, value, step):
    attribute = Attribute(factory.rng.choice(list(fields(value))))
    content = attribute.stored(value)
    attribute.write(value, MISSING)
    attribute.write(value, content)
    yield


def change_the_real_dict(factory, value, step):
    table = real_dict(value)
    yield from factory.rng.choice(MAPPING_MUTATIONS[:4])(factory, table, None, NAMES)


def swap_dict(factory, value, step):
    old = real_dict(value)
    new = factory.rng.choice([clone, factory.variant])(old)
    setter = class_dict(Instance)["__dict__"].__set__
    setter(value, dict(mapping_items(new)))
    yield
    setter(value, old)


def grow_the_shared_keys(factory, value, step):
    """Another instance adds names to the table of keys that the class's instances share."""
    count = factory.rng.choice([1, 1, 40])
    new_instance(type(value), [(f"n{factory.rng.randrange(99)}", 0) for _ in range(count)])
    yield


def swap_class(factory, value, step):
    old = type(value)
    setter = class_dict(object)["__class__"].__set__
    setter(value, factory.rng.choice(factory.family(old)))
    yield
    setter(value, old)


def reallocate_class(factory, value, step):
    """Gives the instance a class of its own, then frees that and gives it the next."""
    setter = class_dict(object)["__class__"].__set__
    setter(value, factory.bases[0])
    gc.collect()
    setter(value, factory.new_class())
    yield


def _own_class(factory, cls):
    return factory.rng.choice([base for base in mro(cls) if factory.owns(base)])


def _set_on_class(cls, name, value):
    return _assign(Attribute(name), cls, value)


def _class_attribute(factory):
    rng, leaf = factory.rng, factory.leaf()
    descriptor = new_instance(rng.choice(factory.descriptors), [])
    return rng.choice([MISSING, leaf, leaf, property(lambda _: leaf), descriptor, lambda _: leaf])


def set_class_attribute(factory, value, step):
    cls = _own_class(factory, type(value))
    return _set_on_class(cls, _name(factory, step), _class_attribute(factory))


def set_inherited_attribute(factory, value, step):
    return _set_on_class(
        _own_class(factory, value), _name(factory, step), _class_attribute(factory)
    )


def _getattribute(self, name):
    return 11 if name in NAMES else object.__getattribute__(self, name)


def _getattr(self, name):
    if name.startswith("__"):
        raise AttributeError(name)
    return 12


_OVERRIDES = {
    "__getattribute__": _getattribute,
    "__getattr__": _getattr,
    "__getitem__": lambda self, key: [13][key is None or key == 3],
    "__missing__": lambda self, key: 14,
    "__len__": lambda self: 2,
    "__bool__": lambda self: False,
    "__contains__": lambda self, key: key == "b",
}


def override_special_method(factory, value, step):
    if is_a(value, type):
        name = factory.rng.choice(["__getattr__", "__instancecheck__"])
    elif is_a(value, list | tuple | dict):
        name = factory.rng.choice(list(_OVERRIDES)[2:])
    else:
        name = factory.rng.choice(["__getattribute__", "__getattr__", "__bool__"])
    method = _OVERRIDES.get(name, lambda cls, instance: False)
    return _set_on_class(_own_class(factory, type(value)), name, method)


def change_a_descriptor(factory, value, step):
    cls = value if is_a(value, type) else type(value)
    name = _name(factory, step)
    attribute = [class_dict(base)[name] for base in mro(cls) if name in class_dict(base)][:1].pop()
    if type(attribute) in (staticmethod, classmethod):
        return _reinitialise(attribute)
    if factory.rng.random() < 0.3 and factory.owns(type(attribute)):
        return swap_class(factory, attribute, None)
    method = factory.rng.choice(["__get__", "__get__", "__set__", "__delete__"])
    replacement = factory.rng.choice([MISSING, lambda *_: 15, lambda *_: 15])
    return _set_on_class(_own_class(factory, type(attribute)), method, replacement)


def _reinitialise(wrapper):
    old = wrapper.__func__
    wrapper.__init__(lambda *_: None)
    yield
    wrapper.__init__(old)


def change_the_metaclass(factory, value, step):
    return factory.rng.choice([override_special_method, swap_class])(factory, type(value), step)


def swap_bases(factory, value, step):
    cls = value if is_a(value, type) else type(value)
    old = cls.__bases__
    if old[0] in factory.bases:
        cls.__bases__ = (factory.bases[old[0] is factory.bases[0]],)
        yield
        cls.__bases__ = old


def set_key(factory, value, step, keys=KEYS):
    content = factory.rng.choice([MISSING, factory.leaf(), factory.leaf()])
    return _assign(Item(factory.rng.choice(factory.rng.choice([NAMES, keys]))), value, content)


def _refill(mapping, items):
    mapping.clear()
    for key, content in items:
        mapping[key] = content


def reorder_keys(factory, value, step, keys=KEYS):
    items = mapping_items(value)
    _refill(value, factory.rng.sample(items, len(items)))
    yield
    _refill(value, items)


def rename_a_key(factory, value, step, keys=KEYS):
    """Leaves the table's size and values as they were."""
    items = mapping_items(value)
    renamed, new = factory.rng.choice(items)[0], factory.rng.choice(keys)
    if type(renamed) is int and factory.rng.random() < 0.5:
        new = factory.rng.choice([float(renamed), renamed == 1])
    _refill(value, [(new if key is renamed else key, content) for key, content in items])
    yield
    _refill(value, items)


def resize_table(factory, value, step, keys=KEYS):
    """Moves the entries to a new table, and may then change one there."""
    padding = [f"pad{n}" for n in range(factory.rng.choice([1, 6, 30]))]
    for key in padding:
        value[key] = None
    for key in padding:
        del value[key]
    yield from set_key(factory, value, step, keys)


def move_to_end(factory, value, step):
    keys = list(value)
    OrderedDict.move_to_end(value, factory.rng.choice(keys), last=factory.rng.random() < 0.5)
    yield
    for key in keys:
        OrderedDict.move_to_end(value, key)


def change_sequence(factory, value, step):
    """Popping leaves the old item's address in the list's spare room."""
    items, rng = list(value), factory.rng
    match rng.randrange(6):
        case 0 | 1:
            value.pop()
        case 2:
            value.insert(rng.randint(0, len(items)), 1)
        case 3:
            value.reverse()
        case 4:
            value.extend([0] * 30)
        case 5:
            value.clear()
    yield
    value.clear()
    value.extend(items)


def change_set(factory, value, step):
    toggled = set(factory.rng.sample(range(5), factory.rng.randint(1, 2)))
    value ^= toggled
    yield
    value ^= toggled


def write_element(factory, value, step):
    index = factory.rng.randrange(value.size)
    old = value.flat[index]
    value.flat[index] = factory.rng.choice([0, 1, 5, -0.0])
    yield
    value.flat[index] = old


def rebuild_array(factory, value, step):
    """Changes shape, strides, dtype and buffer under the same array object."""
    rng = factory.rng
    old = value.__reduce__()[2]
    if rng.random() < 0.3:
        shape = rng.choice([value.shape[::-1], (value.size,), (*value.shape, 2), (5,) * value.ndim])
        value.resize(shape, refcheck=False)
    else:
        other = rng.choice([value.T.copy(), value.copy("F"), value.astype(rng.choice(DTYPES))])
        value.__setstate__(other.__reduce__()[2])
    yield
    value.__setstate__(old)


def change_namespaces(factory, scope, step):
    table = factory.rng.choice([scope.locals, scope.builtins])
    if table is scope.locals:
        yield from reorder_keys(factory, table, None)
        return
    old = table.get("h", MISSING)
    store(table, "h", factory.variant(old))
    yield
    store(table, "h", old)


def swap_globals(factory, scope, step):
    old = scope.globals
    scope.globals = {**old, "g": factory.variant(old["g"])}
    yield
    scope.globals = old


MAPPING_MUTATIONS = [set_key, reorder_keys, rename_a_key, resize_table, set_key]
CLASS_MUTATIONS = [set_class_attribute, override_special_method, swap_class]
INSTANCE_MUTATIONS = [
    *[set_attribute, set_class_attribute, change_a_descriptor] * 3,
    *(move_field_to_the_end, change_the_real_dict, swap_dict, grow_the_shared_keys),
    *(swap_bases, change_the_metaclass, reallocate_class, *CLASS_MUTATIONS),
]
OBJECT_MUTATIONS = [
    (Scope, [change_namespaces, swap_globals]),
    (Instance, INSTANCE_MUTATIONS),
    (Slotted | types.ModuleType, [set_attribute, *CLASS_MUTATIONS]),
    (type, [set_inherited_attribute, change_a_descriptor, swap_bases, *CLASS_MUTATIONS]),
    (OrderedDict, [*MAPPING_MUTATIONS, move_to_end, move_to_end]),
    (dict, MAPPING_MUTATIONS),
    (list | deque | bytearray, [change_sequence]),
    (set, [change_set]),
    (np.ndarray, [write_element, rebuild_array]),
]


def _object_mutations(factory, value):
    cls = type(value)
    found = next((found for kind, found in OBJECT_MUTATIONS if issubclass(cls, kind)), [])
    if issubclass(cls, list | tuple | dict) and factory.owns(cls):
        return [*found, *[override_special_method] * (1 + len(found) // 2)]
    return found


def _choose(factory, scope, path, first):
    rng = factory.rng
    at = rng.choice([rng.randint(first, len(path)), len(path), max(first, len(path) - 1)])
    value = paths.read(path[:at], scope)
    step = path[at] if at < len(path) else None
    if is_a(value, type) and not factory.owns(value):
        raise TypeError("only the factory's classes may change")
    choices = _object_mutations(factory, value)
    if step is not None and (not choices or rng.random() < (0.5 if at else 0.8)):
        choices = STEP_MUTATIONS
    mutation = rng.choice(choices)
    return Mutation(f"{mutation.__name__} at step {at} of {path}", mutation(factory, value, step))


class Mutation:
    def __init__(self, description, generator):
        self.description = description
        self._generator = generator
        next(generator)

    def undo(self):
        try:
            next(self._generator, None)
        except _UNFIT:
            return


def mutate(factory, scope, candidates, keep_variables=False):
    """Changes something along one of the candidate paths. None if nothing would change."""
    for _ in range(8):
        try:
            return _choose(factory, scope, factory.rng.choice(candidates), int(keep_variables))
        except (*_UNFIT, StopIteration):
            continue
    return None
