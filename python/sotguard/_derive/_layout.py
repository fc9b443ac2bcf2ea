"""Where the instances of a class keep their state, found without running the class's code."""

import struct
from types import GetSetDescriptorType, MemberDescriptorType, WrapperDescriptorType
from typing import Any

import numpy as np

from .._core import TypeMatchGuard

_POINTER_SIZE = struct.calcsize("P")
_IMMUTABLE_TYPE_FLAG = 1 << 8


def is_mutable_class(cls: type) -> bool:
    return not cls.__flags__ & _IMMUTABLE_TYPE_FLAG


def qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def defining_class(cls: type, name: str) -> type | None:
    for base in cls.__mro__:
        if name in vars(base):
            return base
    return None


def class_attribute(cls: type, name: str) -> Any:
    """The attribute as stored, with no descriptor or metaclass consulted; None if absent."""
    owner = defining_class(cls, name)
    return None if owner is None else vars(owner)[name]


def _own_slots(cls: type) -> list[MemberDescriptorType]:
    # Tuples written in C, such as os.stat_result, have fields beyond their items.
    if "__slots__" not in vars(cls) and cls.__base__ is not tuple:
        return []
    members = (each for each in vars(cls).values() if type(each) is MemberDescriptorType)
    return [each for each in members if each.__objclass__ is cls]


def _native_base(cls: type) -> type:
    """The nearest base with storage that is not a slot, a `__dict__` or a weak reference list."""
    while (base := cls.__base__) is not None:
        pointers = len(_own_slots(cls))
        pointers += cls.__dictoffset__ > 0 and not base.__dictoffset__
        pointers += cls.__weakrefoffset__ > 0 and not base.__weakrefoffset__
        grown = cls.__basicsize__ - base.__basicsize__
        if grown > pointers * _POINTER_SIZE or cls.__itemsize__ != base.__itemsize__:
            break
        cls = base
    return cls


def _dict_descriptor(cls: type) -> GetSetDescriptorType | MemberDescriptorType | None:
    for base in cls.__mro__:
        found = vars(base).get("__dict__")
        if type(found) is GetSetDescriptorType or type(found) is MemberDescriptorType:
            return found
    return None


class Layout:
    """Facts about one class. Classes change, so these last for one chain only."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.type_guard = TypeMatchGuard(cls)
        self.base_names = [qualified_name(base) for base in cls.__mro__]
        self.native_base = _native_base(cls)
        self.dict_descriptor = _dict_descriptor(cls)
        self.slots = [slot for base in reversed(cls.__mro__) for slot in _own_slots(base)]
        self.has_fields = bool(self.dict_descriptor or self.slots)
        self.is_mutable = is_mutable_class(cls)
        # NumPy's scalars have __dlpack__ in some versions, but they are values.
        self.is_tensor = not issubclass(cls, np.generic) and bool(defining_class(cls, "__dlpack__"))
        self.equal_by_identity = defining_class(cls, "__eq__") is object

    @property
    def hides_state(self) -> bool:
        hides_dict = bool(self.cls.__dictoffset__) and self.dict_descriptor is None
        return self.native_base is not object or hides_dict

    def overrides(self, *names: str) -> bool:
        """Whether Python code stands in for one of these built-in methods."""
        owners = (defining_class(self.cls, name) for name in names)
        return self.is_mutable and any(owner and is_mutable_class(owner) for owner in owners)

    def reads_plainly(self, slot: MemberDescriptorType) -> bool:
        """Whether attribute access gives exactly what is in the slot."""
        return (
            class_attribute(self.cls, slot.__name__) is slot
            and type(class_attribute(self.cls, "__getattribute__")) is WrapperDescriptorType
            and defining_class(self.cls, "__getattr__") is None
        )
