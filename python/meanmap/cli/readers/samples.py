"""Raw tables as samples with aligned columns."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from meanmap._table import Table, read_table
from meanmap._table.alignment import align_columns
from meanmap._types import ColumnNames
from meanmap._validation import format_list
from meanmap.cli.messages import print_diagnostic
from meanmap.cli.readers.cells import MISSING_TOKENS, fold_name
from meanmap.cli.readers.labels import normalize_categories, read_labels
from meanmap.cli.readers.raw_table import RawTable


class SampleReader:
    """Reads samples under the column names of the first file that has a header."""

    def __init__(self, options: Namespace, min_rows: int) -> None:
        self._options, self._min_rows = options, min_rows
        #: The first table and, if that has no header, the first that has one.
        self._references: list[Table] = []
        #: The column names of the last of `_references`.
        self.columns: list[str] = []
        self._unmatched_excludes = set(options.exclude)
        self._seen_labels: dict[str, dict[str, str]] = defaultdict(dict)
        self._paths_by_note: dict[str, list[str]] = defaultdict(list)

    def read(self, raw: RawTable, exclude: Sequence[str] = ()) -> Any:
        options, references = self._options, self._references
        self._unmatched_excludes = {x for x in self._unmatched_excludes if not raw.match_columns(x)}
        indices = raw.select_features(options.columns, [*options.exclude, *exclude])
        names = [raw.names[k] for k in indices]
        has_named_reference = bool(references and references[-1].column_names)
        if raw.has_header and has_named_reference and names != self.columns:
            indices, names = self._fold_names(raw, indices)
        table = read_table(self._convert_columns(raw, indices), raw.path, self._min_rows)
        table = table._replace(column_names=tuple(names) if raw.has_header else None)
        if raw.has_header and len(references) == 2 and names != self.columns:
            raise ValueError(
                f"{raw.path} and {references[1].name} have different columns or different orders, "
                f"and {references[0].name} has no header to match them by; make them the same"
            )
        if table.array is None and options.kernel != "delta":
            blocks = (
                normalize_categories(column, self._seen_labels[name], raw.notes)
                for column, name in zip(table.blocks, names, strict=True)
            )
            table = table._replace(blocks=tuple(blocks))
        table = align_columns([*references, table])[-1]
        if not references or (raw.has_header and not has_named_reference):
            references.append(table)
            self.columns = names
        for note in raw.notes:
            self._paths_by_note[note].append(raw.path)
        return table

    def _convert_columns(self, raw: RawTable, indices: list[int]) -> Table:
        """Infer the column types, except under --categories or the Delta kernel."""
        is_delta = self._options.kernel == "delta"
        categorical = {raw.find_column(name, "--categories") for name in self._options.categories}
        if not (is_delta or categorical):
            return raw.to_table(indices)
        inferred = [] if is_delta else [k for k in indices if k not in categorical]
        converted = raw.to_table(inferred).to_columns() if inferred else ()
        columns = dict(zip(inferred, converted, strict=True))
        for k in set(indices) - set(inferred):
            columns[k] = read_labels(raw, k, () if is_delta else MISSING_TOKENS).to_column()
        return Table(tuple(columns[k] for k in indices), raw.path, line_numbers=raw.line_numbers)

    def _fold_names(self, raw: RawTable, indices: list[int]) -> tuple[list[int], list[str]]:
        """Return the indices and names of the columns, spelled as in the reference."""
        expected, spellings = set(self.columns), {fold_name(name): name for name in self.columns}
        names = {
            k: name if (name := raw.names[k]) in expected else spellings.get(fold_name(name), name)
            for k in indices
        }
        # If an expected column is absent, align_columns reports both sides of the difference.
        if expected < set(names.values()):
            extra = [names.pop(k) for k in indices if names[k] not in expected]
            raw.notes.append(f"left out {format_list(extra)}, which the first file does not have")
        return list(names), list(names.values())

    def get_selected_columns(self, sample: Table) -> ColumnNames:
        """Under --columns, return all columns, so that none is dropped as an identifier."""
        return sample.column_labels if self._options.columns else None

    def finish(self) -> None:
        """Raise if an --exclude name matched no column, then print the notes of all files."""
        if unmatched := sorted(self._unmatched_excludes):
            raise ValueError(
                f"no file has the column {format_list(unmatched)} that --exclude names; "
                f"the columns are {format_list(self.columns)}"
            )
        for note, (path, *others) in self._paths_by_note.items():
            print_diagnostic(f"note: {path}{f' and {len(others):,} more' * bool(others)}: {note}")
