"""marks.csv: a row for each student, and one for each file that was not marked."""

import csv
import os
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from io import StringIO
from pathlib import Path

from ..errors import InputError
from ..files import check_writable


@dataclass(frozen=True)
class Row:
    """`status` is marked, flagged (marked, but worth a look), missing, duplicate, foreign or unreadable.

    Only a student's own row has their id, so that a gradebook never imports two rows for one student.
    """

    id: str = ""
    name: str = ""
    score: int | None = None
    out_of: int | None = None
    first_wrong: str = ""
    cause: str = ""
    followed_through: int | None = None
    formulas: int | None = None
    status: str = ""
    reason: str = ""
    file: str = ""


_HEADER = [field.name for field in fields(Row)]


def _as_text(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def to_csv(rows: Iterable[Row]) -> bytes:
    text = StringIO()
    csv.writer(text).writerows([_HEADER, *(map(_as_text, astuple(row)) for row in rows)])
    return text.getvalue().encode(errors="backslashreplace")


def check_gradebook(path: Path, force: bool) -> None:
    """Only an earlier table of marks may be replaced unasked."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path} must end in .csv. Try {path.stem or 'marks'}.csv.")
    check_writable(path)
    if os.path.exists(path) and not force:
        with path.open("rb") as file:
            start = file.read(len(header := to_csv([])))
        if start not in (header, b""):
            raise InputError(
                f"{path} exists and is not a table of marks as gdsheet wrote it. "
                "Choose another name, or replace it with --force."
            )
