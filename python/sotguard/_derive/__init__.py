"""Derives guard chains from example values."""

from ._builder import ChainBuilder, guards_for
from ._dispatch import is_plain_data
from ._options import Dynamic, check_options
from ._user_rules import Place, register_rule

__all__ = [
    "ChainBuilder",
    "Dynamic",
    "Place",
    "check_options",
    "guards_for",
    "is_plain_data",
    "register_rule",
]
