"""Guards the globals and closure variables that a builder reads."""

from .snapshot import EntryGuards

__all__ = ["EntryGuards"]
