"""NumPy .npy files."""

import os
from contextlib import suppress

import numpy as np

from meanmap._native import core
from meanmap._types import Array
from meanmap.cli.readers.raw_table import RawTable
from meanmap.cli.writers import EXIT_FAILURE

#: Reading a smaller file is faster than mapping it, and leaves no descriptor open.
_MMAP_THRESHOLD_BYTES = 2**20


def load_array(path: str) -> Array:
    """Return the array in a .npy file, which is never unpickled."""
    try:
        if (size := os.path.getsize(path)) > _MMAP_THRESHOLD_BYTES:
            message = "meanmap: error: a .npy file was truncated while it was read; run again\n"
            core.exit_on_bus_error(message, EXIT_FAILURE)
            mapped = np.lib.format.open_memmap(path, "r")
            array, has_more_data = np.asarray(mapped), mapped.offset + mapped.nbytes < size
        else:
            with open(path, "rb") as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
                has_more_data = bool(file.read(1))
    except (ValueError, MemoryError) as error:
        cause = (
            "holds Python objects, which are never unpickled"
            if _has_object_dtype(path)
            else f"is not a complete .npy file ({error})"
        )
        raise ValueError(f"{path} {cause}; write an array of numbers with numpy.save") from error
    if has_more_data:
        raise ValueError(f"{path} has more data after its first array; save one array in each file")
    return array


def _has_object_dtype(path: str) -> bool:
    if os.path.isfile(path):  # Reopening a named pipe would block.
        with suppress(ValueError), open(path, "rb") as file:
            if np.lib.format.read_magic(file) == (1, 0):
                return np.lib.format.read_array_header_1_0(file)[2].hasobject
            return np.lib.format.read_array_header_2_0(file)[2].hasobject
    return False


def read_npy(path: str) -> RawTable:
    array = load_array(path)
    if array.ndim not in (1, 2) or array.dtype.names:
        description = "records" if array.dtype.names else f"shape {array.shape}"
        raise ValueError(
            f"{path} has {description}; save a plain array, one observation in each row"
        )
    return RawTable(path, array if array.ndim == 2 else array[:, np.newaxis])
