"""The entry point: runs a subcommand and maps exceptions to exit statuses."""

import os
import resource
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from importlib.util import find_spec

import meanmap
from meanmap.cli.arguments import parse_arguments
from meanmap.cli.messages import describe_error, print_diagnostic
from meanmap.cli.writers import EXIT_FAILURE

_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        options = parse_arguments(arguments)
        if getattr(options, "threads", None):
            meanmap.set_num_threads(options.threads)
        _raise_descriptor_limit()
        show_progress = sys.stderr and sys.stderr.isatty() and find_spec("tqdm")
        with meanmap.progress() if show_progress else nullcontext():
            return int(options.run(options))
    except BrokenPipeError:
        return _EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        print_diagnostic("interrupted")
        return _EXIT_INTERRUPTED
    except Exception as error:  # An uncaught exception would exit with 1, which means drift.
        if os.environ.get("MEANMAP_TRACEBACK"):
            with suppress(OSError):
                traceback.print_exc()
        print_diagnostic(f"error: {describe_error(error)}")
        return EXIT_FAILURE
    finally:
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Python would retry a failed flush at shutdown, and then override the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _raise_descriptor_limit() -> None:
    """Raise the limit on descriptors, since each memory-mapped file holds one."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
