"""Loads the variant of the native module for this CPU's instruction set."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

_VARIANTS = ("baseline", "avx2", "avx512")


def list_runnable_variants() -> list[str]:
    """Return the variants that this CPU supports and this build contains, slowest first."""
    supported = import_module("meanmap._cpu").supported()
    return [name for name in supported if find_spec(f"meanmap._meanmap_{name}")]


def _select_variant() -> str:
    runnable = list_runnable_variants()
    if not runnable:
        raise ImportError("this build of meanmap has no variant for this CPU; reinstall it here")
    requested = os.environ.get("MEANMAP_ISA", "").strip().lower() or runnable[-1]
    if requested not in runnable:
        problem = "this CPU or this build lacks" if requested in _VARIANTS else "is not a variant"
        raise ImportError(
            f"MEANMAP_ISA is {requested!r}, which {problem}; "
            f"unset it, or choose from {', '.join(runnable)}"
        )
    return requested


isa = _select_variant()

if TYPE_CHECKING:
    from meanmap._native import _core as core
else:
    core = import_module(f"meanmap._meanmap_{isa}")

__all__ = ["core", "isa", "list_runnable_variants"]
