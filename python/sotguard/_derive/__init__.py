"""Derives guard chains from example values."""

from ._builder import ChainBuilder, guards_for
from ._containers import keys_of
from ._dispatch import is_plain_data
from ._options import Dynamic, check_options
from ._user_rules import Place, register_rule
from ._values import can_be_dynamic

__all__ = [
    "ChainBuilder",
    "Dynamic",
    "Place",
    "can_be_dynamic",
    "check_options",
    "guards_for",
    "is_plain_data",
    "keys_of",
    "register_rule",
]
