"""File format detection and decompression."""

import os
import re
import zlib
from argparse import Namespace
from importlib import import_module
from pathlib import Path
lazy from compression.zstd import ZstdError

from meanmap._extras import needs_extra
from meanmap.cli.readers.npy import read_npy
from meanmap.cli.readers.raw_table import RawTable

_UNSUPPORTED_SUFFIX = re.compile(r"\.(arrow|feather|h5|jsonl?|npz|pickle|pkl|xlsx?|xz|zip)")
_CODECS = {".gz": "compression.gzip", ".bz2": "compression.bz2", ".zst": "compression.zstd"}
_PARQUET_MAGIC = b"PAR1"


def read_raw_table(path: str, options: Namespace) -> RawTable:
    suffix = Path(path).suffix.lower()
    if suffix == ".npy":
        return read_npy(path)
    with needs_extra("tables", "reading CSV, TSV and Parquet"):
        from meanmap.cli.readers.parquet import read_parquet
        from meanmap.cli.readers.text import read_text

    if os.path.isdir(path):
        return read_parquet(path, None)
    data = Path(path).read_bytes()
    if suffix in _CODECS and data and not data.startswith(_PARQUET_MAGIC):
        try:
            data = import_module(_CODECS[suffix]).decompress(data)
        except (OSError, EOFError, ValueError, zlib.error, ZstdError) as error:
            raise ValueError(f"{path} cannot be decompressed: {error}") from error
    if data[:4] == data[-4:] == _PARQUET_MAGIC or suffix in (".parquet", ".parq", ".pq"):
        return read_parquet(path, data)
    if _UNSUPPORTED_SUFFIX.fullmatch(suffix):
        raise ValueError(f"{path} is a {suffix} file; save it as .npy, CSV, TSV or Parquet")
    return read_text(path, data, options)
