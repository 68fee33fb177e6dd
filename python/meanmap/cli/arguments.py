"""The subcommands, their options and their help texts."""

import argparse
import codecs
import csv
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import meanmap
from meanmap._testing.config import DEPENDENCE_MODES
from meanmap._validation import check_positive
from meanmap.cli.commands import drift, ghmm, info, matrix, transitions
from meanmap.cli.commands.settings import KERNELS
from meanmap.markov import UNVISITED


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see {self.prog} --help")


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        "meanmap",
        description="Compare distributions, estimate Markov chains and score hidden Markov models.",
        epilog="example: meanmap test reference.csv monday.csv tuesday.csv",
    )
    parser.add_argument("--version", action="version", version=f"meanmap {meanmap.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_command(name: str, run: Callable[..., int], example: str) -> argparse.ArgumentParser:
        text = run.__doc__ or ""
        subparser = subparsers.add_parser(
            name,
            help=text.partition("\n")[0],
            description=text,
            epilog=f"example:\n  meanmap {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        subparser.set_defaults(run=run)
        return subparser

    example = "january.csv february.csv --by day --plot changes.png"
    _add_test_options(add_command("test", drift.run_test, example))
    example = "wine.csv --by cultivar --plot distances.png"
    _add_matrix_options(add_command("matrix", matrix.run_matrix, example))
    example = "visits.csv --state page --by user"
    _add_transitions_options(add_command("transitions", transitions.run_transitions, example))
    _add_ghmm_options(add_command("ghmm", ghmm.run_ghmm, "models/*.npy --output scores.csv"))
    info_parser = add_command("info", info.run_info, "--json")
    info_parser.add_argument("--json", action="store_true", help="print JSON")
    options, remaining = parser.parse_known_args(arguments)
    # File arguments may also follow an option.
    takes_more_files = options.command not in ("info", "transitions")
    if unknown := [x for x in remaining if x.startswith("-") or not takes_more_files]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if remaining:
        options.files += remaining
    return options


def _add_test_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("reference", metavar="REFERENCE", help="a .npy, CSV, TSV or Parquet file")
    add("files", nargs="+", metavar="BATCH", help="files with the reference's columns")
    add("--by", metavar="COLUMN", help="split each BATCH file into batches by this column")
    add("--seed", type=_make_int_parser(0), metavar="N", help="by default random, and reported")
    add(
        "--resamples",
        "--n-resamples",
        type=_make_int_parser(1),
        metavar="N",
        help="by default 2 x batches / alpha, at least 999",
    )
    add(
        "--alpha",
        type=_make_float_parser(1),
        default=0.05,
        help="the false discovery rate (default 0.05)",
    )
    add("--fail-on-drift", action="store_true", help="exit with 1 if any batch has drifted")
    add(
        "--min-distance",
        type=_make_float_parser(1.414),
        metavar="D",
        help="report drift only if the distance of the rows, or of a significant column, reaches D",
    )
    add = parser.add_argument_group("resampling").add_argument
    add(
        "--dependence",
        choices=DEPENDENCE_MODES,
        default="auto",
        help="by default inferred from the row order",
    )
    add("--group", metavar="COLUMN", help="rows with equal values are one resampling unit")
    add(
        "--exact",
        action=argparse.BooleanOptionalAction,
        help="use all pairs of rows, or take linear time; by default chosen by row count",
    )
    _add_kernel_options(parser, "tabular at several bandwidths, a kernel on ranks, and each column")
    _add_column_options(parser)
    _add_text_file_options(parser)
    _add_output_options(parser, "what changed or, for a given kernel, the null distributions")


def _add_matrix_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="one sample each, or one file with --by")
    add("--by", metavar="COLUMN", help="compare the groups of rows with equal values")
    add("--biased", action="store_true", help="use the V-statistic")
    add("--squared", action="store_true", help="print the estimate of the squared MMD")
    _add_kernel_options(parser, "tabular")
    _add_column_options(parser)
    _add_text_file_options(parser)
    _add_output_options(parser, "a heat map")


def _add_transitions_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs=1, metavar="FILE", help="one observation per row, in time order")
    add("--state", metavar="COLUMN", help="the column of states, unless it is the only one")
    add("--by", metavar="COLUMN", help="rows with equal values are one trajectory")
    add("--per", metavar="COLUMN", help="estimate one matrix for each value")
    add("--gap", action="append", default=[], metavar="STATE", help="treat as a missing state")
    add("--counts", action="store_true", help="print step counts instead of fractions")
    add("--lag", type=_make_int_parser(1), default=1, metavar="N", help="rows per step (default 1)")
    add("--unvisited", choices=UNVISITED, default="raise", help="for states that are never left")
    add(
        "--pseudocount",
        type=_parse_pseudocount,
        default=0.0,
        metavar="X",
        help="added to every count",
    )
    _add_text_file_options(parser)
    _add_output_options(parser, "a heat map")


def _add_ghmm_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="MODEL.npy", help="arrays of shape (symbols, states, states)")
    add("--length", type=_make_int_parser(0), metavar="N", help="score the words of this length")
    add(
        "--start",
        action="append",
        metavar="STATE|FILE.npy",
        help="the start state's index or distribution, once or once per model",
    )
    _add_output_options(parser, "a heat map")


def _add_kernel_options(parser: argparse.ArgumentParser, default: str) -> None:
    add = parser.add_argument_group("kernel").add_argument
    add("--kernel", type=str.lower, choices=KERNELS, help=f"by default {default}")
    add(
        "--sigma",
        type=float,
        help="the bandwidth, by default the median distance; alone, it means rbf",
    )
    add("--nu", type=float, help="for matern: 0.5, 1.5 (default) or 2.5")
    add("--degree", type=int, help="for polynomial (default 3)")
    add("--gamma", type=float, help="for polynomial (default 1 / columns)")
    add("--coef0", type=float, help="for polynomial (default 1)")


def _add_column_options(parser: argparse.ArgumentParser) -> None:
    description = (
        "Names ignore case and surrounding spaces. Without a header, columns are 0, 1, ..."
    )
    add = parser.add_argument_group("columns", description).add_argument
    list_option: dict[str, Any] = {
        "action": "extend",
        "type": _parse_names,
        "default": [],
        "metavar": "A,B",
    }
    add("--columns", help="use only these", **list_option)
    add("--exclude", help="exclude these", **list_option)
    add("--categories", help="read these as categories, even if they are numeric", **list_option)


def _add_text_file_options(parser: argparse.ArgumentParser) -> None:
    description = "Needed only where a file is ambiguous; the error then names the option."
    add = parser.add_argument_group("text files", description).add_argument
    add("--delimiter", type=_parse_delimiter, metavar="CHAR", help="one character, or 'tab'")
    add("--decimal", choices=[".", ","], metavar="MARK", help="disambiguates 1,234")
    add("--header", action=argparse.BooleanOptionalAction, help="whether row 1 is a header")
    add("--skip", type=_make_int_parser(0), metavar="N", help="the number of lines above the table")
    add("--encoding", type=_parse_encoding, default="utf-8", help="such as cp1252 or utf-16")


def _add_output_options(parser: argparse.ArgumentParser, figure: str) -> None:
    group = parser.add_argument_group("output")
    formats = group.add_mutually_exclusive_group()
    for name in ("json", "csv"):
        formats.add_argument(
            f"--{name}",
            dest="format",
            action="store_const",
            const=name,
            help=f"write {name.upper()}, as for an --output that ends in .{name}",
        )
    group.add_argument("-o", "--output", metavar="FILE", help="write to this file, atomically")
    group.add_argument("--plot", metavar="FILE", help=f"draw {figure} (.png, .svg or .pdf)")
    parser.add_argument(
        "--threads",
        type=_make_int_parser(1),
        metavar="N",
        help="by default from the environment, or all CPUs",
    )


def _make_int_parser(minimum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"invalid integer value: {text!r}") from None
        if value < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}, but is {text}")
        return value

    return parse_integer


def _make_float_parser(upper_bound: float) -> Callable[[str], float]:
    def parse_float(text: str) -> float:
        with suppress(ValueError):
            if 0 < (value := float(text)) < upper_bound:
                return value
        raise argparse.ArgumentTypeError(
            f"must be a number between 0 and {upper_bound}, but is {text}"
        )

    return parse_float


def _parse_pseudocount(text: str) -> float:
    try:
        return check_positive(float(text), "the value", allow_zero=True)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parse_names(text: str) -> list[str]:
    return next(csv.reader([text]), None) or [""]


def _parse_delimiter(text: str) -> str:
    character = "\t" if text.lower() in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"must be one character or 'tab', but is {text!r}")
    return character


def _parse_encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
