"""From a CSV, TSV or Parquet file to sorted series in NumPy arrays.

`sheet` finds the cells and the header, `roles` says what each column is for, `cells` turns text
into numbers, times and names, and `table` sorts and checks the rows.
"""

from jaxminimax.cli.reading.table import Table, read_table

__all__ = ["Table", "read_table"]
