"""From a CSV, TSV or Parquet file or a workbook to sorted series in NumPy arrays.

`sheet` finds the cells and the header, `across` knows a header of periods, and `roles` says what
each column is for. `cells` turns text into numbers and names, `dates` into times and `ids` into
series. `table` sorts and checks the rows.
"""

from jaxminimax.cli.reading.table import Table, read_table

__all__ = ["Table", "read_table"]
