"""Derives guard chains from example values."""

from ._builder import ChainBuilder, guards_for
from ._containers import keys_of
from ._dispatch import is_plain_data
from ._layout import class_attribute, defining_class, is_mutable_class
from ._options import Dynamic, check_options
from ._user_rules import Place, register_rule
from ._values import can_be_dynamic
from ._walk import Field, MutableObject

__all__ = [
    "ChainBuilder",
    "Dynamic",
    "Field",
    "MutableObject",
    "Place",
    "can_be_dynamic",
    "check_options",
    "class_attribute",
    "defining_class",
    "guards_for",
    "is_mutable_class",
    "is_plain_data",
    "keys_of",
    "register_rule",
]
