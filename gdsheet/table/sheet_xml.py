"""What calamine does not tell: a sheet's size before it is loaded, and formulas that lack a value.

Sheets are searched as bytes, since parsing their XML in Python takes longer than the whole read.
"""

import posixpath
import re
import zipfile
from typing import NamedTuple
from xml.etree import ElementTree

_VALUE = re.compile(rb"<(?:\w+:)?(?:v|f|is)[ >]")
_ADDRESS = re.compile(rb""" r=["']([A-Z]{1,3})(\d{1,9})["']""")
_FILLED_COLUMN = rb""" r=["'](%s)\d+["'][^<>]*(?<!/)>"""
_NO_VALUE = re.compile(rb"f>\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>")


class SheetPart(NamedTuple):
    name: str
    path: str
    visible: bool


def list_sheets(package: zipfile.ZipFile) -> list[SheetPart]:
    """The workbook's sheets in the order of their tabs."""
    targets = {
        link.attrib["Id"]: posixpath.normpath(posixpath.join("/xl", link.attrib["Target"])).lstrip("/")
        for link in ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    }
    sheets = []
    for sheet in ElementTree.fromstring(package.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
        # Strict and transitional workbooks put the id in different namespaces.
        fields = {key.rpartition("}")[2]: value for key, value in sheet.attrib.items()}
        sheets.append(
            SheetPart(fields["name"], targets[fields["id"]], fields.get("state", "visible") == "visible")
        )
    return sheets


def has_values(package: zipfile.ZipFile, sheet: SheetPart) -> bool:
    if "chartsheets/" in sheet.path:
        return False
    with package.open(sheet.path) as part:
        tail = b""
        while chunk := part.read(1 << 16):
            if _VALUE.search(tail + chunk):
                return True
            tail = chunk[-32:]
    return False


def extent(xml: bytes) -> tuple[int, int]:
    """The last row and column that hold anything. Cells that are only formatted do not count."""
    last = _address_before(xml, max(xml.rfind(b"</c>"), xml.rfind(b":c>")))
    if last is None:
        return 0, 0
    # Each search looks only for columns beyond the widest so far, so the sheet is passed over once.
    widest, position = b"A", 0
    while found := re.compile(_FILLED_COLUMN % _columns_after(widest)).search(xml, position):
        widest, position = found[1], found.end()
    return last[0], _column_number(widest)


def _columns_after(column: bytes) -> bytes:
    """A pattern for the letters of every column to the right of `column`."""
    same_length = [
        column[:i] + b"[%c-Z]" % (letter + 1) + b"[A-Z]" * (len(column) - i - 1)
        for i, letter in enumerate(column)
        if letter < ord("Z")
    ]
    return b"|".join([b"[A-Z]{%d,}" % (len(column) + 1), *same_length])


def uncalculated_cells(xml: bytes) -> list[tuple[int, int]]:
    """Row and column, from 1, of each formula that was saved without its result."""
    cells = []
    for found in _NO_VALUE.finditer(xml):
        start = xml.rfind(b" r=", 0, found.start())
        tag = xml[xml.rfind(b"<", 0, start) : xml.find(b">", start)]
        # A formula that gives "" is stored as an empty string, and that is a value.
        if b't="str"' not in tag and (address := _address_before(xml, found.start())):
            cells.append(address)
    return cells


def _address_before(xml: bytes, position: int) -> tuple[int, int] | None:
    found = _ADDRESS.match(xml, xml.rfind(b" r=", 0, position)) if position >= 0 else None
    return (int(found[2]), _column_number(found[1])) if found else None


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
