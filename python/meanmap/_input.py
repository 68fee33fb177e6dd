"""The module path under which pickles of format 1 refer to their tables."""

from meanmap._serialization import Format1Table as Table

__all__ = ["Table"]
