"""The ``meanmap`` command."""

from meanmap.cli.main import main

__all__ = ["main"]
