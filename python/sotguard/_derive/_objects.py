"""Rules for objects with fields, and for their classes."""

import sys
from functools import partial
from types import MemberDescriptorType

from .. import _core
from .._core import GuardBase
from ._layout import Layout, defining_class, is_mutable_class, qualified_name
from ._walk import Site, Walk, stable_site

_NO_FIELDS = _core.FieldsMatchGuard(())
# Fields that differ between equal objects, or change on a call, and that no result depends on.
_BOOKKEEPING = {
    "paddle.nn.layer.layers.Layer": {"_built", "_full_name", "_helper", "_op_recorder"},
}
# Globals of a class's module that every call of an instance reads.
_GLOBAL_HOOKS = {
    "torch.nn.modules.module.Module": (
        "_global_forward_pre_hooks",
        "_global_forward_hooks",
        "_global_backward_pre_hooks",
        "_global_backward_hooks",
    ),
}
# ClassMatchGuard has fixed the identity of class attributes, which says all about these.
_UNCHANGING = (type(None), int, float, complex, str, bytes, type)
_CLASS_MACHINERY = {"_abc_impl", "_fields", "_field_defaults"}


def guard_identity(walk: Walk, site: Site, layout: Layout) -> None:
    walk.guard_leaf(site, _core.IdMatchGuard(site.value))


def guard_object(walk: Walk, site: Site, layout: Layout) -> None:
    if walk.enter(site):
        guard_instance(walk, site, layout, layout.type_guard)


def guard_instance(walk: Walk, site: Site, layout: Layout, *checks: GuardBase) -> None:
    """Adds one node with `checks`, which fix the type; then guards the fields and the class."""
    fields = _fields(site.value, layout)
    names = tuple(fields)
    plain_names = all(type(name) is str for name in names)
    if layout.dict_descriptor and plain_names:
        checks += (_fields_guard(walk, names),)
    if checks:
        walk.guard(site, checks[0] if len(checks) == 1 else _core.GuardGroup(checks))
    if not plain_names:
        walk.descend(site.attribute("__dict__"))
    elif fields:
        skipped = {name for base in layout.base_names for name in _BOOKKEEPING.get(base, ())}
        skipped |= walk.unguarded_names(layout.cls)
        for name, value in fields.items():
            if name not in skipped:
                walk.descend(site.field(name, value))
    for slot in layout.slots:
        if slot.__name__ not in walk.unguarded_names(layout.cls):
            _guard_slot(walk, site, layout, slot)
    if layout.is_mutable and id(layout.cls) not in walk.guarded_classes:
        _guard_class(walk, layout.cls)


def _fields(value: object, layout: Layout) -> dict[str, object]:
    # Asking first saves making an empty __dict__, which every check would then have to read.
    if layout.dict_descriptor is None or _NO_FIELDS.check(value):
        return {}
    return dict(dict.items(layout.dict_descriptor.__get__(value)))


def _fields_guard(walk: Walk, names: tuple[str, ...]) -> GuardBase:
    key = _core.FieldsMatchGuard, names
    if key not in walk.shared_guards:
        walk.shared_guards[key] = _core.FieldsMatchGuard(names)
    return walk.shared_guards[key]


def _slot_is_empty(slot: MemberDescriptorType, value: object) -> bool:
    try:
        slot.__get__(value)
    except AttributeError:
        return True
    return False


def _guard_slot(walk: Walk, site: Site, layout: Layout, slot: MemberDescriptorType) -> None:
    plain = layout.reads_plainly(slot)
    if not _slot_is_empty(slot, site.value):
        walk.descend(site.attribute(slot.__name__) if plain else site.apply(slot.__get__))
    elif plain:
        walk.guard(site, _core.LacksAttributeGuard(slot.__name__))
    else:
        walk.guard(site, _core.LambdaGuard(partial(_slot_is_empty, slot)))


def _named(name: str, value: object) -> Site:
    return stable_site(_core.ExternVarExprNode(name, value), value)


def _guard_class(walk: Walk, cls: type) -> None:
    bases = list(filter(is_mutable_class, cls.__mro__))
    if any(_has_unguarded_counter(walk, base) for base in bases):
        _guard_other_attributes(walk, cls, bases)
    else:
        walk.guard(_named(cls.__name__, cls), _core.ClassMatchGuard(cls))
    for base in bases:
        if id(base) in walk.guarded_classes:
            continue
        walk.guarded_classes.add(id(base))
        for name, value in list(vars(base).items()):
            if _is_class_data(name, value) and name not in walk.unguarded_names(base):
                walk.descend(_named(f"{base.__name__}.{name}", value))
        for name in _GLOBAL_HOOKS.get(qualified_name(base), ()):
            walk.descend(_named(base.__module__, sys.modules[base.__module__]).attribute(name))


def _has_unguarded_counter(walk: Walk, cls: type) -> bool:
    """Whether a class attribute is left out that is replaced, not changed in place."""
    attributes = vars(cls)
    names = attributes.keys() & walk.unguarded_names(cls)
    return any(not _is_class_data(name, attributes[name]) for name in names)


def _guard_other_attributes(walk: Walk, cls: type, bases: list[type]) -> None:
    """Says what ClassMatchGuard says, more slowly, about all but the unguarded attributes."""
    walk.guard(_named(cls.__name__, cls).attribute("__mro__"), _core.IdMatchGuard(cls.__mro__))
    for base in bases:
        namespace = _named(base.__name__, base).attribute("__dict__")
        walk.guard(namespace, _core.KeysMatchGuard(namespace.value))
        unguarded = walk.unguarded_names(base)
        for name, value in list(namespace.value.items()):
            if name not in unguarded:
                walk.guard(namespace.item(name), _core.IdMatchGuard(value))


def _is_class_data(name: object, value: object) -> bool:
    """Whether a class attribute could change in place."""
    return (
        isinstance(name, str)
        and not (name.startswith("__") and name.endswith("__"))
        and name not in _CLASS_MACHINERY
        and not issubclass(type(value), _UNCHANGING)
        and defining_class(type(value), "__get__") is None
    )
