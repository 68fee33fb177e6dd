"""The kernel that a command's options describe, and the record of those options."""

import dataclasses
from argparse import Namespace
from typing import Any

import meanmap
from meanmap.cli.readers.samples import SampleReader

KERNELS: dict[str, Any] = {
    "tabular": meanmap.Tabular,
    "rbf": meanmap.RBF,
    "laplacian": meanmap.Laplacian,
    "matern": meanmap.Matern,
    "imq": meanmap.InverseMultiquadric,
    "polynomial": meanmap.Polynomial,
    "linear": meanmap.Linear,
    "delta": meanmap.Delta,
}
_KERNEL_OPTIONS = ("sigma", "nu", "degree", "gamma", "coef0")
_READER_OPTIONS = ("categories", "delimiter", "decimal", "header", "skip", "encoding")


def make_kernel(options: Namespace) -> meanmap.Kernel | None:
    """Return the kernel, or None for the command's default."""
    parameters = _get_kernel_parameters(options)
    if options.kernel is None and not parameters:
        return None
    kernel_type = KERNELS[name := options.kernel or "rbf"]
    if extra := parameters.keys() - {field.name for field in dataclasses.fields(kernel_type)}:
        raise ValueError(f"--{min(extra)} does not apply to --kernel {name}")
    kernel: meanmap.Kernel = kernel_type(**parameters)
    return kernel


def _get_kernel_parameters(options: Namespace) -> dict[str, float]:
    return {name: x for name in _KERNEL_OPTIONS if (x := getattr(options, name)) is not None}


def collect_settings(options: Namespace, reader: SampleReader) -> dict[str, object]:
    """Return the settings that reproduce a run on the same files."""
    parameters = _get_kernel_parameters(options)
    reader_options = {name: getattr(options, name) for name in _READER_OPTIONS}
    return {
        "kernel": options.kernel or ("rbf" if parameters else "default"),
        **parameters,
        "columns": reader.columns,
        **{
            name: value
            for name, value in reader_options.items()
            if value not in (None, [], "utf-8")
        },
        "version": meanmap.__version__,
    }
