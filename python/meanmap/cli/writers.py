"""Output of results as text tables, JSON, CSV and figures."""

import csv
import io
import json
import os
import re
import secrets
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from meanmap._types import Array
from meanmap.cli.messages import escape_text
lazy from meanmap.cli import figures  # needs matplotlib

type Metadata = Mapping[str, object]
EXIT_DRIFT = 1
EXIT_FAILURE = 2
_FORMATS_BY_SUFFIX = {".csv": "csv", ".json": "json", ".jsonl": "json"}
_OPEN_STREAM = re.compile(r"/dev/std(out|err)|/(?:dev|proc/self)/fd/(\d+)")


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return a table with a left-aligned first column. A short row does not affect other widths."""
    cells = [[escape_text(cell) for cell in row] for row in rows]
    full_rows = [row for row in cells if len(row) == len(cells[0])]
    widths = [max(map(len, column)) for column in zip(*full_rows, strict=True)]
    widths[0] = max(len(row[0]) for row in cells)
    for row in cells:
        row[:] = row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)
    return "".join("  ".join(row).rstrip() + "\n" for row in cells)


def format_json(records: Iterable[Mapping[str, object]]) -> Iterator[str]:
    return (json.dumps(record, allow_nan=False) + "\n" for record in records)


def format_csv(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Yield lines of CSV, escaping text that a spreadsheet would evaluate as a formula."""
    for row in rows:
        buffer = io.StringIO()
        # The writer quotes the characters of its line terminator, so that must hold both \r and \n.
        csv.writer(buffer).writerow(
            f"'{c}" if isinstance(c, str) and c.startswith(tuple("=+-@\t\r")) else c for c in row
        )
        yield buffer.getvalue().removesuffix("\r\n") + "\n"


def write_stdout(chunks: Iterable[str]) -> None:
    if sys.stdout is None:
        raise ValueError("standard output is closed; open it, or pass --output")
    encoding = sys.stdout.encoding or "utf-8"
    with _name_failed_write("standard output"):
        sys.stdout.writelines(
            x.encode(encoding, "backslashreplace").decode(encoding) for x in chunks
        )
        sys.stdout.flush()


@contextmanager
def _name_failed_write(path: str) -> Iterator[None]:
    """A failed write has no file name, and a failed rename has that of a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error


class ResultWriter:
    """Writes results. The constructor validates the output paths, before any computation."""

    def __init__(self, options: Namespace) -> None:
        self._path, self._figure_path = options.output, options.plot
        suffix = Path(self._path or "").suffix.lower()
        self.format = options.format or _FORMATS_BY_SUFFIX.get(suffix)
        if suffix in (".npy", ".npz", ".parquet", ".xlsx"):
            raise ValueError(f"--output cannot write {suffix}; use .csv, .json or .txt")
        inputs = [*options.files, getattr(options, "reference", "")]
        if self._path:
            _check_output_path(self._path, "--output", inputs)
        if self._figure_path:
            _check_output_path(self._figure_path, "--plot", inputs)
            if self._path and os.path.realpath(self._path) == os.path.realpath(self._figure_path):
                raise ValueError(
                    f"--output and --plot both name {self._figure_path}; give each its own"
                )
            self._figure_format = figures.get_format(self._figure_path)

    def write(self, chunks: Iterable[str]) -> None:
        if self._path:
            _write_atomically(self._path, (x.encode(errors="surrogateescape") for x in chunks))
        else:
            write_stdout(chunks)

    def write_figure(self, draw: Callable[[], Any]) -> None:
        """Under --plot, save the figure that `draw` returns."""
        if self._figure_path:
            _write_atomically(
                self._figure_path, [figures.render_figure(draw(), self._figure_format)]
            )

    def write_matrices(
        self,
        groups: Sequence[tuple[object, Array, Metadata]],
        labels: Sequence[object],
        quantity: str,
        axis_titles: tuple[str, str],
    ) -> None:
        """Write and draw a square matrix for each group, or for the single group None."""

        def format_group(
            index: int, group: object, values: Array, metadata: Metadata
        ) -> Iterator[str]:
            group_cells = [] if group is None else [group]
            if self.format == "json":
                # One row at a time: json.dumps needs several times the matrix's memory, and
                # JSONEncoder.iterencode, which streams, is pure Python and slower.
                yield f'{{"labels": {json.dumps(labels)}, "matrix": ['
                yield from (", " * bool(k) + json.dumps(x.tolist()) for k, x in enumerate(values))
                metadata = dict(zip(["group"], group_cells, strict=False)) | dict(metadata)
                yield f"]{', ' * bool(metadata)}{json.dumps(metadata)[1:]}\n"
            elif self.format == "csv":
                yield from format_csv([[*["group"] * len(group_cells), "", *labels]] * (index == 0))
                rows = zip(labels, values, strict=True)
                yield from format_csv([*group_cells, label, *row.tolist()] for label, row in rows)
            else:
                yield "\n" * bool(index) + f"{escape_text(group)}\n" * len(group_cells)
                yield from _format_matrix(values, list(map(escape_text, labels)))

        self.write(chain.from_iterable(format_group(k, *group) for k, group in enumerate(groups)))
        self.write_figure(lambda: figures.draw_matrices(groups, labels, quantity, axis_titles))


def _format_matrix(values: Array, names: Sequence[str]) -> Iterator[str]:
    """Yield an aligned table a row at a time, since its text can be many times its size."""
    extremes = values.min(), values.max()
    largest = max(map(abs, extremes))
    style = ".4f" if 0.01 <= largest < 1e4 or largest == 0 else ".3e"
    style = "d" if values.dtype.kind == "i" else style
    name_width, min_width = max(map(len, names)), max(len(format(x, style)) for x in extremes)
    yield " " * name_width + "".join(f"  {name:>{min_width}}" for name in names) + "\n"
    template = "".join(f"  %{max(min_width, len(name))}{style}" for name in names) + "\n"
    for name, row in zip(names, values, strict=True):
        yield name.ljust(name_width) + template % tuple(row.tolist())


def _check_output_path(path: str, option: str, inputs: Iterable[str]) -> None:
    if os.path.isdir(path):
        raise ValueError(f"{option} {path} is a directory; name a file")
    if not os.path.isdir(directory := os.path.dirname(path) or "."):
        raise ValueError(f"{option} {path} cannot be written: there is no directory {directory}")
    if os.path.isfile(path) and any(
        os.path.isfile(p) and os.path.samefile(p, path) for p in inputs
    ):
        raise ValueError(f"{option} {path} would overwrite an input; choose another name")


def _write_atomically(path: str, chunks: Iterable[bytes]) -> None:
    """Replace a file by renaming a temporary one, so that a failure leaves it unchanged."""
    stream = _OPEN_STREAM.fullmatch(os.path.abspath(path))
    if stream or (os.path.exists(path) and not os.path.isfile(path)):  # or a pipe, or a device
        # Reopening a redirected stream by path would truncate its file.
        descriptor = stream and os.dup(int(stream[2] or 1 + (stream[1] == "err")))
        with _name_failed_write(path), open(descriptor or path, "wb") as file:
            file.writelines(chunks)
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".meanmap-{secrets.token_hex(8)}")
    try:
        with _name_failed_write(path):
            with temporary.open("xb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
