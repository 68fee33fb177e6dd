"""``meanmap test``: drift tests of batches against a reference, and their report."""

import secrets
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import meanmap
from meanmap._preprocessing.column_filter import ColumnFilter
from meanmap._preprocessing.ordinal_encoder import get_comparison_options
from meanmap._table import Table, read_table, to_finite_floats
from meanmap._table.chunks import LocalTable
from meanmap._testing.config import check_series_length, choose_resample_count
from meanmap._testing.encoders import DefaultEncoderFactory
from meanmap.cli.commands.settings import collect_settings, make_kernel
from meanmap.cli.messages import describe_error, escape_text, print_diagnostic
from meanmap.cli.readers.formats import read_raw_table
from meanmap.cli.readers.labels import read_groups, read_labels
from meanmap.cli.readers.raw_table import RawTable
from meanmap.cli.readers.samples import SampleReader
from meanmap.cli.writers import (
    EXIT_DRIFT,
    EXIT_FAILURE,
    ResultWriter,
    format_csv,
    format_json,
    format_table,
)
from meanmap.results import Change, has_drifted, is_notable
lazy from meanmap.cli import figures  # needs matplotlib

type Record = dict[str, Any]
_STATISTIC_FIELDS = ("statistic", "mmd_squared", "pvalue", "adjusted_pvalue")
_MAX_LISTED_CHANGES = 8


class _Batch(NamedTuple):
    record: Record
    sample: Any
    groups: Table | None


def run_test(options: Namespace) -> int:
    """Test whether each batch comes from the reference's distribution, and report what changed.

    This is a permutation test. Text, missing values, identifiers, timestamps and ordered
    rows need no preprocessing. A batch has drifted if its Benjamini-Hochberg adjusted
    p-value is at most --alpha. An invalid batch is reported, and the others still run.
    The exit status is 0, or 2 if anything failed, or 1 for drift under --fail-on-drift.
    """
    writer, kernel, reader = ResultWriter(options), make_kernel(options), SampleReader(options, 2)
    if options.min_distance and kernel is not None:
        raise ValueError("only the default test has a distance; drop --min-distance or the kernel")
    if options.group and options.dependence == "serial":
        raise ValueError("--group treats groups as independent; drop it or --dependence serial")
    if options.resamples and (options.resamples + 1) * options.alpha < 1:
        raise ValueError(
            f"--resamples {options.resamples} gives no p-value as low as --alpha "
            f"{options.alpha:g}, so it could never report drift; raise it, or omit it"
        )
    reference = _read_batch(read_raw_table(options.reference, options), reader, options)
    validate = _make_batch_validator(reference.sample, kernel, options)
    records, batches = _read_batches(options, reader, validate, reference.sample.row_count)
    reader.finish()

    seed = secrets.randbits(32) if options.seed is None else options.seed
    results = batches and meanmap.mmd_test_batches(
        reference.sample,
        [batch.sample for batch in batches],
        kernel,
        n_resamples=options.resamples or choose_resample_count(len(batches), options.alpha),
        rng=seed,
        dependence=options.dependence,
        groups=options.group and [batch.groups for batch in (reference, *batches)],
        exact=options.exact,
        columns=reader.get_selected_columns(reference.sample),
    )
    settings = {"seed": seed, "alpha": options.alpha, "reference": options.reference}
    for name in ("dependence", "group", "by", "min_distance"):
        if (value := getattr(options, name)) not in (None, "auto"):
            settings[name] = value
    settings |= collect_settings(options, reader)
    for batch, result in zip(batches, results, strict=True):
        batch.record.update(_make_result_record(result, options), **settings)

    writer.write(_format_report(records, writer.format, options))
    if results:
        names = [_format_batch_name(x.record, brief=len(options.files) == 1) for x in batches]
        writer.write_figure(lambda: figures.draw_test_results(results, names, options))
    if errors := [record["error"] for record in records if "error" in record]:
        print_diagnostic(
            f"error: {len(errors):,} of {len(records):,} batches failed; the first: {errors[0]}"
        )
        return EXIT_FAILURE
    return EXIT_DRIFT * (options.fail_on_drift and any(record["drift"] for record in records))


def _read_batch(raw: RawTable, reader: SampleReader, options: Namespace) -> _Batch:
    groups = None
    if options.group is not None:
        labels = read_labels(raw, raw.find_column(options.group, "--group"))
        groups = Table((labels.to_column(),), raw.path)
    sample = reader.read(raw, exclude=list(filter(None, (options.by, options.group))))
    return _Batch({"file": raw.path}, sample, groups)


def _split_batch(raw: RawTable, batch: _Batch, column: str) -> Iterator[_Batch]:
    for label, rows in read_groups(raw, column).group_rows_chronologically():
        sample = batch.sample.take(rows)._replace(name=f"the batch {label!r} in {raw.path}")
        groups = batch.groups and batch.groups.take(rows)
        yield _Batch(batch.record | {"batch": label}, sample, groups)


def _read_batches(
    options: Namespace,
    reader: SampleReader,
    validate: Callable[[Table], object],
    reference_rows: int,
) -> tuple[list[Record], list[_Batch]]:
    """Return a record for every batch, and the batches that can be tested."""
    records, valid_batches = [], []
    for path in options.files:
        try:
            batches = [_read_batch(raw := read_raw_table(path, options), reader, options)]
            if options.by is not None:
                batches = list(_split_batch(raw, batches[0], options.by))
        except (ValueError, OSError, ImportError) as error:
            records.append({"file": path, "error": describe_error(error)})
            continue
        for batch in batches:
            records.append(batch.record)
            try:
                validate(read_table(batch.sample, batch.sample.name, 2))
                if options.dependence == "serial":
                    check_series_length(batch.sample.name, batch.sample.row_count, reference_rows)
            except ValueError as error:
                batch.record["error"] = describe_error(error)
            else:
                batch.record["rows"] = batch.sample.row_count
                valid_batches.append(batch)
    return records, valid_batches


def _make_batch_validator(
    reference: Table, kernel: meanmap.Kernel | None, options: Namespace
) -> Callable[[Table], object]:
    """Return a function that raises on an invalid cell, so that only its own batch fails."""
    if isinstance(kernel, meanmap.Delta):
        return len
    if not isinstance(kernel, meanmap.Tabular | None):
        return to_finite_floats
    preprocessing = get_comparison_options(bool(options.columns))
    sample, column_filter = LocalTable(reference), ColumnFilter(reference, preprocessing.exclusions)
    factory = DefaultEncoderFactory(sample, column_filter, [sample.subsample], preprocessing)
    return lambda batch: factory.fit_ordinal_encoder(LocalTable(batch)).transform(batch)


def _make_result_record(result: Any, options: Namespace) -> Record:
    return {
        **{name: getattr(result, name) for name in _STATISTIC_FIELDS},
        "drift": has_drifted(result, options.alpha, options.min_distance),
        **{n: getattr(result, n) for n in ("distance", "resampled", "exact", "n_resamples")},
        "changes": list(map(vars, result.changes)),
        "left_out": result.left_out,
    }


def _format_batch_name(record: Record, brief: bool = False) -> str:
    if "batch" not in record:
        return str(record["file"])
    return str(record["batch"]) if brief else f"{record['file']}: {record['batch']}"


def _get_notable_changes(record: Record) -> list[Record]:
    changes = record["changes"] if record.get("drift") else ()
    return [change for change in changes if is_notable(Change(**change), record["alpha"])]


def _format_left_out(left_out: Record) -> str:
    return ", ".join(f"{name} ({reason})" for name, reason in left_out.items())


def _format_report(
    records: Sequence[Record], format: str | None, options: Namespace
) -> Iterable[str]:
    if format == "json":
        return format_json(records)
    if format != "csv":
        return _format_text_report(records)
    fields = ["file", *["batch"] * (options.by is not None), "rows", *_STATISTIC_FIELDS, "drift"]
    fields += ["seed", "n_resamples", "error", "distance", "resampled"]
    rows: list[list[object]] = [[*fields, "changed", "left_out"]]
    for record in records:
        changed = ", ".join(str(change["name"]) for change in _get_notable_changes(record))
        rows.append(
            [*map(record.get, fields), changed, _format_left_out(record.get("left_out", {}))]
        )
    return format_csv(rows)


def _format_text_report(records: Sequence[Record]) -> Iterator[str]:
    tested = [record for record in records if "error" not in record]
    effect_field = "mmd_squared" if tested and tested[0]["distance"] is None else "distance"
    fields = (effect_field, "pvalue", "adjusted_pvalue")
    rows = [["file", "rows", *fields, "resampled", "drift"]]
    for record in records:
        if "error" in record:
            rows.append([_format_batch_name(record), f"error: {record['error']}"])
        else:
            cells = [f"{record['rows']:,}", *(f"{record[name]:.4g}" for name in fields)]
            drift = "yes" if record["drift"] else "no"
            rows.append([_format_batch_name(record), *cells, record["resampled"], drift])
    yield format_table(rows)
    for record in tested:
        if record["drift"] and record["changes"]:
            yield f"\n{escape_text(_format_batch_name(record))}\n"
            yield _format_changes(_get_notable_changes(record))
    if tested:
        left_out = {name: why for record in tested for name, why in record["left_out"].items()}
        yield "\n" + f"left out: {escape_text(_format_left_out(left_out))}\n" * bool(left_out)
        yield "columns: {}, resamples: {n_resamples}, seed: {seed}, alpha: {alpha}\n".format(
            len(tested[0]["columns"]) - len(left_out), **tested[0]
        )


def _format_changes(changes: Sequence[Record]) -> str:
    if not changes:
        return "  no single column is significant; their dependence may have changed\n"
    listed = changes[:_MAX_LISTED_CHANGES]
    rows = [[f"  {c['name']}", f"{c['distance']:.2f}", f"{c['pvalue']:.2g}"] for c in listed]
    lines = format_table([["  column", "distance", "pvalue"], *rows]).splitlines()
    summaries = ["change", *(escape_text(change["summary"]) for change in listed)]
    text = "".join(f"{a}  {b}\n" for a, b in zip(lines, summaries, strict=True))
    omitted_count = len(changes) - len(listed)
    return text + f"  and {omitted_count:,} more; --json lists all\n" * bool(omitted_count)
