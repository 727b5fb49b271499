"""One column of a table, parsed on demand as numbers or as text."""

import math
import re
from collections import Counter
from functools import cache, cached_property
from itertools import compress, islice
from typing import cast

import numpy as np

from gdsheet.errors import InputError
from gdsheet.table.cells import MISSING, UNCALCULATED, Cell, Kind, cell_text, kind_of
from gdsheet.table.grid import Grid, uncalculated_error
from gdsheet.table.numerals import MARKS, has_mark, is_numeral, proven_mark, read_numeral

# Text made only of these characters means to float() what it means to us.
_PLAIN = {mark: f"0123456789eE+- \n{mark}".encode() for mark in MARKS}
_MEASURE = re.compile(r"[-+]?[\d.,]+\s+([^\W\d_]\S*)")
_PROOFS = 25


class Column:
    def __init__(self, grid: Grid, position: int) -> None:
        self.name = grid.names[position]
        self.cells = grid.columns[position]
        self._grid = grid
        self._plain = cache(self._read_plain)

    def place(self, row: int) -> str:
        return f"Column '{self.name}' in {self._grid.unit} {self._grid.lines[row]} of {self._grid.source}"

    @cached_property
    def texts(self) -> list[str]:
        texts = [*map(cell_text, self.cells.tolist() if isinstance(self.cells, np.ndarray) else self.cells)]
        if UNCALCULATED in texts:
            raise uncalculated_error(self.place(texts.index(UNCALCULATED)))
        return texts

    @cached_property
    def _joined(self) -> str | None:
        """All the cells as one string, for checks at C speed. None unless every cell is text."""
        if isinstance(self.cells, np.ndarray):
            return None
        try:
            return "\n".join(cast(list[str], self.cells))
        except TypeError:
            return None

    def typed(self, rows: int | None = None) -> list[str]:
        """The cells that are text: only they depend on the decimal mark."""
        if isinstance(self.cells, np.ndarray):
            return []
        return [cell for cell in self.cells[:rows] if isinstance(cell, str)]

    def holds(self, mark: str) -> bool:
        return mark in ("".join(self.typed()) if self._joined is None else self._joined)

    def proven_mark(self, rows: int | None = None) -> str | None:
        """The decimal mark that most of the first telling cells prove."""
        marked = map(cell_text, filter(has_mark, self.typed(rows)))
        proofs = Counter(islice(filter(None, map(proven_mark, marked)), _PROOFS))
        return proofs.most_common(1)[0][0] if proofs else None

    @cached_property
    def is_mostly_words(self) -> bool:
        if any(map(self.is_plain, MARKS)):
            return False
        counts = Counter(self.texts)
        words = {text: count for text, count in counts.items() if kind_of(text) is Kind.WORD}
        present = sum(count for text, count in counts.items() if text not in MISSING)
        # "12 kg, 15 kg" are numbers with a unit, and would make a category of every weight.
        units: Counter[str] = Counter()
        for text, count in words.items():
            if found := _MEASURE.fullmatch(text):
                units[found[1]] += count
        return 2 * (sum(words.values()) - max(units.values(), default=0)) > present

    def numbers(self, mark: str) -> np.ndarray:
        values = self._plain(mark)
        if values is None:
            values = self._dressed(mark)
        if (infinite := np.flatnonzero(np.isinf(values))).size:
            raise self._not_a_number(int(infinite[0]), mark)
        return values

    def is_plain(self, mark: str) -> bool:
        return self._plain(mark) is not None

    def _read_plain(self, mark: str) -> np.ndarray | None:
        """The fast path, for bare numbers and gaps. None if any cell is more than that."""
        cells = self.cells
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64, copy=False)
        if self._joined is None:
            if not all(cell in MISSING for cell in self.typed()):
                return None
            return _floats([math.nan if isinstance(cell, str) else cell for cell in cells])
        if (values := _plain_floats(cells, self._joined, mark)) is not None:
            return values
        present = [cell not in MISSING for cell in cells]
        kept = list(compress(cells, present))
        if (
            len(kept) == len(cells)
            or (found := _plain_floats(kept, "\n".join(cast(list[str], kept)), mark)) is None
        ):
            return None
        values = np.full(len(cells), np.nan)
        values[present] = found
        return values

    def _dressed(self, mark: str) -> np.ndarray:
        """The slow path, for separators and signs. Each distinct cell is read once."""
        known: dict[Cell, float] = {}
        first_row_of_unit: dict[str, int] = {}
        for row, (cell, text) in enumerate(zip(self.cells, self.texts, strict=True)):
            if cell in known:
                continue
            numeral = read_numeral(text, mark if isinstance(cell, str) else ".")
            if numeral is None and text not in MISSING:
                raise self._not_a_number(row, mark)
            known[cell] = numeral.value if numeral else math.nan
            if numeral and numeral.value and isinstance(cell, str):
                first_row_of_unit.setdefault(numeral.unit, row)
        self._check_units(first_row_of_unit)
        return np.array([known[cell] for cell in self.cells])

    def _check_units(self, first_row_of_unit: dict[str, int]) -> None:
        """A bare 15 beside $12 is dollars, but beside 12% it may be 15% or 1500%."""
        rows = [row for unit, row in first_row_of_unit.items() if unit or "%" in first_row_of_unit]
        if len(rows) > 1:
            raise InputError(
                f"{self.place(rows[1])} holds '{self.texts[rows[1]]}', but {self._grid.unit} "
                f"{self._grid.lines[rows[0]]} holds '{self.texts[rows[0]]}'. Use one unit throughout."
            )

    def _not_a_number(self, row: int, mark: str) -> InputError:
        text = self.texts[row]
        found = f"{self.place(row)} holds '{text if len(text) <= 40 else text[:40] + '…'}'"
        if is_numeral(text) and not read_numeral(text, mark):
            return InputError(
                f"{found}, which is not a number when the decimal mark is '{mark}'. "
                "Write the whole column with one decimal mark, or set decimal."
            )
        if kind_of(text) is Kind.NUMBER:
            return InputError(f"{found}, which is not a finite number. Correct it, or leave the cell empty.")
        remedy = "Correct it, or leave the cell empty if the value is missing."
        if _MEASURE.fullmatch(text):
            remedy = "Keep only the number in the cell, and put its unit in the column's name."
        elif row == len(self.texts) - 1 and all(
            kind_of(c[-1]) is not Kind.NUMBER for c in self._grid.columns
        ):
            remedy = f"If that {self._grid.unit} is a note below the table, delete it."
        elif row == 0 and not any(kind_of(column[0]) is Kind.NUMBER for column in self._grid.columns):
            remedy = "Correct it. If that row holds names, set header to it; if units, delete it."
        return InputError(f"{found}, which is not a number. {remedy}")


def _plain_floats(cells: list[Cell], joined: str, mark: str) -> np.ndarray | None:
    if not joined.isascii() or joined.encode().translate(None, _PLAIN[mark]):
        return None
    return _floats(cells if mark == "." else [cast(str, cell).replace(",", ".") for cell in cells])


def _floats(cells: list[Cell]) -> np.ndarray | None:
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except (ValueError, OverflowError):
        return None
