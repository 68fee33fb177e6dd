"""``meanmap matrix``."""

from argparse import Namespace

import meanmap
from meanmap._validation import format_list
from meanmap.cli.commands.settings import collect_settings, make_kernel
from meanmap.cli.messages import print_diagnostic
from meanmap.cli.readers.formats import read_raw_table
from meanmap.cli.readers.labels import read_groups
from meanmap.cli.readers.samples import SampleReader
from meanmap.cli.writers import ResultWriter


def run_matrix(options: Namespace) -> int:
    """Print the MMD between all pairs of files, or of the groups in one file."""
    writer, kernel = ResultWriter(options), make_kernel(options) or meanmap.Tabular()
    reader = SampleReader(options, min_rows := 1 if options.biased else 2)
    if (len(options.files) == 1) != (options.by is not None):
        raise ValueError("pass several files to compare, or one file and --by COLUMN")
    if options.by is None:
        labels = options.files
        samples = fit_samples = [reader.read(read_raw_table(path, options)) for path in labels]
    else:
        raw = read_raw_table(options.files[0], options)
        groups = read_groups(raw, options.by).group_rows()
        fit_samples = [reader.read(raw, exclude=[options.by])]
        singletons = [label for label, rows in groups.items() if len(rows) < min_rows]
        if singletons and len(singletons) < len(groups) - 1:
            print_diagnostic(
                f"note: left out the groups of one row, {format_list(singletons)}; "
                "--biased keeps them"
            )
            groups = {label: rows for label, rows in groups.items() if len(rows) >= min_rows}
        labels = list(groups)
        samples = [
            fit_samples[0].take(rows)._replace(name=f"the group {label!r} in {raw.path}")
            for label, rows in groups.items()
        ]
    reader.finish()
    metadata = {"biased": options.biased, "squared": options.squared}
    metadata |= collect_settings(options, reader)
    if isinstance(kernel, meanmap.Tabular):
        kernel = meanmap.Tabular(kernel.sigma, columns=reader.get_selected_columns(samples[0]))
        kernel = kernel.resolve(*fit_samples)
        metadata["left_out"] = kernel.left_out
        for name, reason in kernel.left_out.items():
            print_diagnostic(f"note: left out {name!r} ({reason})")
    distances = meanmap.mmd_matrix(samples, None, kernel, options.biased, options.squared)
    quantity, axis_titles = "MMD²" if options.squared else "MMD", (options.by or "file",) * 2
    writer.write_matrices([(None, distances, metadata)], labels, quantity, axis_titles)
    return 0
