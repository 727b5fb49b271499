"""Reads one sheet of an .xlsx workbook."""

import datetime
import io
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, CellError

from gdsheet.errors import InputError, suggest
from gdsheet.table.cells import UNCALCULATED, Cell
from gdsheet.table.grid import Grid, empty_error, grid_from_rows
from gdsheet.table.header import Row
from gdsheet.table.limits import MAX_UNZIPPED_BYTES, check_limit, check_shape
from gdsheet.table.names import match_name
from gdsheet.table.sheet_xml import (
    SheetPart,
    asks_for_calculation,
    extent,
    has_values,
    list_sheets,
    uncalculated_cells,
)

_PLAIN_TYPES = {str, int, float}
# What zipfile, the XML parser and calamine raise for a damaged package.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ParseError, CalamineError, RuntimeError)


def read_excel(raw: bytes, source: str, sheet: str | int | None, header: int | bool | None) -> Grid:
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as package:
            unzipped = sum(part.file_size for part in package.infolist())
            check_limit(source, unzipped, MAX_UNZIPPED_BYTES, "bytes once unzipped")
            sheets = list_sheets(package)
            chosen = _only_sheet(package, sheets, source) if sheet is None else _named(sheets, sheet, source)
            xml = package.read(chosen.path)
            never_calculated = asks_for_calculation(package)
        if len(sheets) > 1:
            source = f"{source} (sheet '{chosen.name}')"
        # calamine allocates the whole rectangle, so one far-off cell could exhaust memory.
        check_shape(source, *extent(xml))
        with CalamineWorkbook.from_filelike(io.BytesIO(raw)) as workbook:
            values = workbook.get_sheet_by_name(chosen.name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
    except _DAMAGE:
        raise InputError(
            f"{source} is damaged, or is not an .xlsx workbook. Open it and save it again as .xlsx or CSV."
        ) from None
    return grid_from_rows(_rows(values, uncalculated_cells(xml, never_calculated)), source, header)


def _only_sheet(package: zipfile.ZipFile, sheets: list[SheetPart], source: str) -> SheetPart:
    filled = [sheet for sheet in sheets if has_values(package, sheet)]
    filled = [sheet for sheet in filled if sheet.visible] or filled
    if not filled:
        raise empty_error(source)
    if len(filled) > 1:
        listed = ", ".join(f"'{sheet.name}'" for sheet in filled)
        raise InputError(f"{source} has several sheets with data: {listed}. Set sheet to the one to read.")
    return filled[0]


def _named(sheets: list[SheetPart], wanted: str | int, source: str) -> SheetPart:
    """A name comes before a position, so a sheet called 2024 is found with or without quotes."""
    names = [sheet.name for sheet in sheets]
    if found := match_name(str(wanted), names):
        return sheets[names.index(found)]
    positions = {str(i): sheet for i, sheet in enumerate(sheets, 1)}
    if str(wanted) in positions:
        return positions[str(wanted)]
    counting = " Sheets are counted from 1." if str(wanted).isdecimal() else ""
    raise InputError(f"{source} has no sheet '{wanted}'.{counting} {suggest(str(wanted), names)}")


def _rows(values: list[list[Any]], uncalculated: list[tuple[int, int]]) -> Iterator[Row]:
    if uncalculated:
        width = max(len(values[0]) if values else 0, *(column for _, column in uncalculated))
        values += [[] for _ in range(max(row for row, _ in uncalculated) - len(values))]
        for cells in values:
            cells += [""] * (width - len(cells))
        for row, column in uncalculated:
            values[row - 1][column - 1] = UNCALCULATED
    for line, cells in enumerate(values, 1):
        yield Row(line, cells if _PLAIN_TYPES.issuperset(map(type, cells)) else [*map(_cell, cells)])


def _cell(value: Any) -> Cell:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, CellError):
        return value.value
    return str(value) if isinstance(value, datetime.date | datetime.time | datetime.timedelta) else value
