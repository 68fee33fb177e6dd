"""``meanmap info``."""

import platform
from argparse import Namespace

import numpy as np

import meanmap
from meanmap.cli.writers import format_json, format_table, write_stdout


def run_info(options: Namespace) -> int:
    """Print the versions, the instruction set and the thread count."""
    info = {"meanmap": meanmap.__version__, **meanmap.build_info()}
    info |= {"numpy": np.__version__, "python": platform.python_version()}
    rows = [[name, str(value)] for name, value in info.items()]
    write_stdout(format_json([info]) if options.json else [format_table(rows)])
    return 0
