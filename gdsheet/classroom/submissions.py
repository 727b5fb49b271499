"""Reading a returned workbook: whose it is, and what is in its cells. The file itself is never changed."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from ..checking import CellError, Value, Workbook, read_workbook
from ..checking.formulas import parse_area
from ..checking.workbook import Position, Worksheet
from ..errors import InputError
from ..files import AnyPath
from ..table.numerals import MARKS, read_numeral
from ..xlsx import read_record
from .calculating import calculated
from .scheme import CODE, Scheme

MAX_BYTES = 30_000_000  # zipped or unzipped; a worksheet is under 1 MB, and a pasted photo a few more
MAX_FILES = 20_000
_LEAD_INS = "=≈~' "  # what people write before an answer


class Foreign(InputError):
    """A sound workbook that is not from this handout."""


@dataclass(frozen=True)
class Submission:
    """`written` is what each blank holds, and `numbers` the same as numbers or NaN. `changed` lists given cells."""

    path: Path
    student: int
    written: list[float | str | None]
    numbers: np.ndarray
    formulas: dict[int, str]  # by spot
    changed: list[str]
    notes: list[str]

    @property
    def filled(self) -> int:
        return sum(entry is not None for entry in self.written)


def gather(files: AnyPath | Iterable[AnyPath]) -> list[Path]:
    """Each file once. A folder stands for the files in it, less hidden ones, lock files and PDFs."""
    found: dict[str, Path] = {}
    for path in map(Path, [files] if isinstance(files, str | os.PathLike) else files):
        inside = sorted(filter(_is_handed_in, path.rglob("*"))) if os.path.isdir(path) else [path]
        for each in inside:
            found.setdefault(os.path.realpath(each), each)
    if not 0 < len(found) <= MAX_FILES:
        raise InputError(
            f"There are {len(found):,} files to mark. Name from 1 to {MAX_FILES:,} returned workbooks."
        )
    return list(found.values())


def _is_handed_in(path: Path) -> bool:
    return path.is_file() and not path.name.startswith((".", "~$")) and path.suffix.lower() != ".pdf"


def _open(path: Path) -> Workbook:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is not an ordinary file. Name a workbook.")
    size = 0
    # The reader explains whatever else is wrong with the file.
    with suppress(OSError, BadZipFile, ValueError, RuntimeError):
        if (size := path.stat().st_size) <= MAX_BYTES:
            with ZipFile(path) as package:
                size = sum(part.file_size for part in package.infolist())
    if size > MAX_BYTES:
        raise InputError(
            f"{path} unzips to more than the limit of {MAX_BYTES // 10**6} MB. Ask for a smaller file."
        )
    return read_workbook(path)


def number_in(value: Value | None, near: float) -> float:
    """A cell as a number, or NaN. Text may have a decimal comma; where 1,234 could be either, the nearer counts."""
    if isinstance(value, float):
        return value
    readings = (
        [read_numeral(value.strip().lstrip(_LEAD_INS), mark) for mark in MARKS]
        if isinstance(value, str)
        else []
    )
    return min((each.value for each in readings if each), key=lambda x: abs(x - near), default=np.nan)


def _as_written(value: Value | None) -> float | str | None:
    if isinstance(value, CellError | bool):
        return str(value).upper()
    return (value.strip() or None) if isinstance(value, str) else value


class Reader:
    """Reads the submissions to one handout."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme, self.working = scheme, scheme.working
        areas = [parse_area(spot.address) for spot in scheme.spots]
        self._positions: list[Position] = [(area.top, area.left) for area in areas if area]
        self._by_code = {student.code: i for i, student in enumerate(scheme.students)}

    def _by_givens(self, sheet: Worksheet) -> list[int]:
        """The students whose given numbers are exactly these."""
        held = [number_in(sheet.values.get(self._positions[i]), 0.0) for i in self.working.givens]
        same = np.isclose(self.scheme.givens, np.array(held)[:, None], 1e-12, 0).all(0)
        return np.flatnonzero(same).tolist()

    def _identify(
        self, path: Path, book: Workbook, record: Mapping[str, object]
    ) -> tuple[str, int, list[str]]:
        """The sheet to mark and its student: by the code on it, else by its numbers, else by the file's record."""
        titles = sorted(book.sheets, key=lambda title: title != self.scheme.sheet)
        strange = False
        for title in titles:
            texts = (value.strip() for value in book.sheets[title].values.values() if isinstance(value, str))
            code = next(filter(CODE.fullmatch, texts), None)
            owners = self._by_givens(book.sheets[title])
            if code in self._by_code:
                claimed = self._by_code[code or ""]
                if owners and claimed not in owners:
                    note = f"It has this student's numbers, but the sheet code of {self.scheme.students[claimed].id}."
                    return title, owners[0], [note]
                return title, claimed, []
            strange = strange or code is not None
            if owners and code is None:
                return title, owners[0], []
        if str(record.get("code")) in self._by_code:
            return titles[0], self._by_code[str(record["code"])], []
        if strange:
            raise Foreign("It is from another handout. Mark it with that one's folder.")
        raise Foreign("It has neither the sheet code nor the numbers of any student in this handout.")

    def read(self, path: Path) -> Submission:
        book, record = _open(path), read_record(path) or {}
        title, student, notes = self._identify(path, book, record)
        if record.get("kind") in ("key", "marked"):
            notes.append("It was made from a key or a marked copy, and not from the student's sheet.")
        working, key, at = self.working, self.scheme.key[:, student], self._positions
        sheet = book.sheets[title]
        values = sheet.values | calculated(book, title, [at[i] for i in (*working.blanks, *working.givens)])
        changed = [
            working.spots[i].address
            for i in working.shown
            # A formula of the worked step that was saved without its value has nothing to compare.
            if (at[i] in values or at[i] not in sheet.formulas)
            and self._differs(i, values.get(at[i]), key[i])
        ]
        held = [values.get(at[i]) for i in working.blanks]
        numbers = np.array([number_in(value, key[i]) for value, i in zip(held, working.blanks, strict=True)])
        formulas = {i: sheet.formulas[at[i]].at(at[i]) for i in working.blanks if at[i] in sheet.formulas}
        return Submission(path, student, list(map(_as_written, held)), numbers, formulas, changed, notes)

    def _differs(self, i: int, value: Value | None, right: float) -> bool:
        """Programs differ in a derived number's last digits, and a student may retype it as it is shown."""
        allowed = 0 if self.working.exact[i] else 1.01 * self.working.half_unit(i)
        return not abs(number_in(value, right) - right) <= allowed + 1e-9 * abs(right)
