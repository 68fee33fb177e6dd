"""Classification of one cell's text as a number, a missing value, a name or a label."""

import math
import re
import unicodedata

#: A number with either decimal mark, and any thousands separator.
NUMBER = re.compile(r"[-+−]?(\d([\d.,]|\s\d{3})*|[.,]\d+)([eE][-+]?\d+)?")
INTEGER = re.compile(r"[-+]?\d+")
#: The tokens that programs write for a missing or non-finite value.
MISSING = re.compile(r"(?i)|na|#?n/a|-?nan|null|none|\\n|[-+]?inf(inity)?|\?|#[\w/]+!")
#: The tokens that are missing values in any column, and those that are only in numeric columns.
MISSING_TOKENS = (
    "",
    "NA",
    "na",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "Null",
    "null",
    r"\N",
)
NUMERIC_MISSING_TOKENS = ("None", "none", "NONE", "?", "-", ".")
_BOOLEANS = {"false": False, "true": True}
#: Leading zeros mark a code, such as a postcode, and not a number.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def is_name(cell: str) -> bool:
    return not (NUMBER.fullmatch(cell) or MISSING.fullmatch(cell) or cell.lower() in _BOOLEANS)


def fold_name(name: str) -> str:
    """Return the form in which names are compared. numpy.savetxt puts # before the first."""
    normalized = unicodedata.normalize("NFKC", name).strip().removeprefix("#").strip()
    return normalized.casefold().replace(" ", "_") or name


def normalize_text(text: str) -> str:
    """Return the NFC form of `text`, with no-break spaces replaced by spaces."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def parse_label(text: str) -> str | float:
    """Return a label as a number or a boolean if it parses as one, else unchanged."""
    if number := _PLAIN_NUMBER.fullmatch(text):
        if number.lastindex == 1:  # neither a fraction nor an exponent
            return int(text)
        if math.isfinite(float(text)):
            return float(text)
    return _BOOLEANS.get(text.lower(), text)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
