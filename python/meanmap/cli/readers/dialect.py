"""CSV dialect inference: the delimiter, the title lines above the table, and the header.

Only a file's first lines are used. If they are ambiguous, the error names the option to pass.
"""

import csv
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from meanmap.cli.readers.cells import NUMBER, format_count
from meanmap.cli.readers.header import is_header, is_header_over_row_names

#: In order of preference. A comma may also be a decimal mark, and a space may follow any of them.
_DELIMITERS = "\t;|, "
#: The delimiter of a file with one column.
_NO_DELIMITER = "\x1f"
#: Labels may contain spaces, so a space delimits only numbers, missing values and quoted text.
_SPACE_DELIMITED = re.compile(
    r'(?i)\s*(("[^"]*"|[-+.,\de]+|true|false|-?(nan|inf)|#?n/?a|<na>|null|none|\\n|\?)\s+){2,}'
)
_COMMA_NUMBER = re.compile(r"[-+]?\d+([.\s]\d{3})*(,\d+([eE][-+]?\d+)?)?")


class CsvDialect(NamedTuple):
    delimiter: str
    #: Cells in each row of data.
    width: int
    header: list[str] | None
    #: The number of lines above the data.
    start: int
    title_count: int


class _Row(NamedTuple):
    #: The indices of its first line and of the line after it.
    start: int
    end: int
    cells: list[str]

    @property
    def filled_width(self) -> int:
        """The number of cells up to the last non-empty one."""
        return max(k for k, cell in enumerate(self.cells) if cell) + 1

    @property
    def has_number(self) -> bool:
        return any(map(NUMBER.fullmatch, self.cells))


def infer_dialect(path: str, lines: Sequence[str], options: Namespace) -> CsvDialect:
    """Return the dialect of a file that begins with `lines`, in which skipped lines are empty."""
    delimiter = options.delimiter or _choose_delimiter(path, lines, options.decimal)
    rows = _split_rows(lines, delimiter)
    if not rows:
        raise ValueError(f"{path} has no rows of data")
    width = _find_modal_width(rows)[0]
    first = 0 if options.skip is not None else _count_titles(rows, width, options.header)
    cells = [row.cells for row in rows]

    def is_over_row_names(k: int) -> bool:
        return is_header_over_row_names(cells[k:], lines[rows[k + 1].start].startswith('"'))

    has_header = is_header(path, cells[first:]) if options.header is None else options.header
    if first and options.header is not False and not has_header and is_over_row_names(first - 1):
        first, has_header = first - 1, True
    if first + has_header == len(rows):
        raise ValueError(f"{path} has no rows of data")
    if not has_header:
        _check_titles(path, rows, first, width)
        return CsvDialect(delimiter, width, None, rows[first].start, first)
    header = [""] * is_over_row_names(first) + cells[first]
    if any(header[width:]):
        raise ValueError(
            f"{path} has {len(header)} names at line {rows[first].start + 1} but {width} cells "
            "in its rows; correct it, or pass --skip if that line is a title"
        )
    return CsvDialect(delimiter, width, (header + [""] * width)[:width], rows[first].end, first)


def collapse_spaces(text: str) -> str:
    """Return space-padded columns with exactly one space between them."""
    return re.sub(r"(?m)^ +| +(?= |$)", "", text)


def _split_rows(lines: Sequence[str], delimiter: str) -> list[_Row]:
    """Return the rows that are not empty."""
    if delimiter == " ":  # numpy.savetxt starts its header with "# ".
        lines = [re.sub("^# ", "#", collapse_spaces(line)) for line in lines]
    reader, rows, start = csv.reader(lines, delimiter=delimiter), [], 0
    for raw in reader:
        if any(cells := [cell.strip() for cell in raw]):
            rows.append(_Row(start, reader.line_num, cells))
        start = reader.line_num
    return rows


def _choose_delimiter(path: str, lines: Sequence[str], decimal: str | None) -> str:
    """Return the delimiter that gives the most rows one width."""
    nonempty = [line for line in map(str.strip, lines) if line] or [""]
    names = list(takewhile(lambda line: not _COMMA_NUMBER.fullmatch(line), nonempty))
    values = nonempty[len(names) :]
    comma_value = next((value for value in values if "," in value), None)
    if comma_value and all(map(_COMMA_NUMBER.fullmatch, values)) and "," not in "".join(names[-1:]):
        if decimal == ",":
            return _NO_DELIMITER
        if names:
            raise ValueError(
                f"{path} has values such as {comma_value!r} under the one column {names[-1]!r}; "
                "pass --decimal , if that is a number, else --delimiter ,"
            )

    text, best, best_count = "".join(lines), _NO_DELIMITER, 0
    for candidate in filter(text.__contains__, _DELIMITERS):
        if (candidate != " " or _SPACE_DELIMITED.fullmatch(nonempty[-1] + " ")) and (
            rows := _split_rows(lines, candidate)
        ):
            width, count = _find_modal_width(rows)
            if width > 1 and count > best_count:
                best, best_count = candidate, count
    return best


def _find_modal_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """Return the modal width of the later rows, which are not titles, and its count in all rows."""
    widths = [len(row.cells) for row in rows]
    width = Counter(reversed(widths[-max(3, len(widths) // 2) :])).most_common(1)[0][0]
    return width, widths.count(width)


def _count_titles(rows: Sequence[_Row], width: int, header: bool | None) -> int:
    """Return how many rows come before the table: comments, narrower rows, or text above a gap."""
    filled_width = max(
        row.filled_width for row in [row for row in rows if len(row.cells) == width][-10:]
    )

    def is_comment(row: _Row) -> bool:
        # Where there is no header, a full row that begins like #general is data.
        mark = "# " if header is False and len(row.cells) == width else "#"
        return row.cells[0].startswith(mark) and not rows[-1].cells[0].startswith("#")

    def is_title(row: _Row, next_row: _Row) -> bool:
        # A header may start with # too, but then has data directly below it.
        if is_comment(row) and (
            is_comment(next_row) or (rows[-1].has_number and not next_row.has_number)
        ):
            return True
        if len(row.cells) != width:
            return row.filled_width < filled_width or any(row.cells[width:])
        # A spreadsheet pads its titles with empty cells, but names and data may end in one too.
        in_table = header is False or (not row.has_number and next_row.has_number)
        return row.filled_width < filled_width and not (
            in_table and row.filled_width > max(1, width // 2)
        )

    first = next((k for k in range(len(rows) - 1) if not is_title(*rows[k : k + 2])), len(rows) - 1)
    last_text = next((k for k in range(first, len(rows)) if rows[k].has_number), first) - 1
    follows_empty_line = last_text > first and rows[last_text].start > rows[last_text - 1].end
    if (
        follows_empty_line
        and header is not False
        and all(row.has_number for row in rows[last_text + 1 :])
    ):
        return last_text
    return first


def _check_titles(path: str, rows: Sequence[_Row], first: int, width: int) -> None:
    """Without a header, raise unless each title is one text cell: it may be a truncated row."""
    for row in rows[:first]:
        is_plain_text = row.filled_width == 1 or row.cells[0].startswith("#")
        if not is_plain_text or NUMBER.fullmatch(row.cells[0]):
            raise ValueError(
                f"{path} has {format_count(row.filled_width, 'value')} at line {row.start + 1} "
                f"but {width} below; correct it, or pass --skip {rows[first].start} if it is a "
                "title, or --skip 0 if its last cells are missing values"
            )
