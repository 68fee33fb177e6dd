"""Arrays and data frames as validated tables of typed columns."""

from meanmap._table.numeric import read_vector, to_finite_floats, to_floats
from meanmap._table.reading import (
    read_observation,
    read_paired,
    read_points,
    read_table,
    read_tables,
    to_array,
)
from meanmap._table.table import Table

__all__ = [
    "Table",
    "read_observation",
    "read_paired",
    "read_points",
    "read_table",
    "read_tables",
    "read_vector",
    "to_array",
    "to_finite_floats",
    "to_floats",
]
