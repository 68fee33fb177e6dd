"""Benchmarks. Run `python -m bench --help` from the repository root."""

import sys
from pathlib import Path

# The data generators are in tests/support.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
