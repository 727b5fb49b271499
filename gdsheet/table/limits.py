"""How much the reader takes. Each limit is checked before any cell is parsed."""

from gdsheet.errors import InputError

MAX_ROWS = 1_048_576  # a worksheet's height, header and empty rows included
MAX_COLUMNS = 16_384  # a worksheet's width
MAX_CELLS = 10_000_000
MAX_FILE_BYTES = 100_000_000
MAX_UNZIPPED_BYTES = 200_000_000


def check_limit(source: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"{source} is too large: it has {count:,} {what}, and the limit is {limit:,}. "
            "Use a sample of the rows, or only the columns that you need."
        )


def check_shape(source: str, rows: int, columns: int) -> None:
    check_limit(source, rows, MAX_ROWS, "rows")
    check_limit(source, columns, MAX_COLUMNS, "columns")
    check_limit(source, rows * columns, MAX_CELLS, f"cells ({rows:,} rows by {columns:,} columns)")
