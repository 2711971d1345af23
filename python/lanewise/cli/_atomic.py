"""The names that `lanewise swap` imports from here."""

from lanewise.io._atomic import atomic_write, refuse_overwrite

__all__ = ["atomic_write", "refuse_overwrite"]
