"""The history's database. All of it blocks, and runs on one thread."""

from .store import Store

__all__ = ["Store"]
