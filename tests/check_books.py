"""Small workbooks that a program other than gdsheet writes, and a way to tamper with their XML."""

from zipfile import ZipFile

import xlsxwriter

FIRST_SHEET = "xl/worksheets/sheet1.xml"


def write(path, sheets, names=None, **options):
    """`sheets` is {title: {address: constant, or (formula, stored value)}}. Braces make an array formula."""
    with xlsxwriter.Workbook(path, options) as book:
        for title, cells in sheets.items():
            sheet = book.add_worksheet(title)
            for address, content in cells.items():
                if isinstance(content, tuple):
                    sheet.write_formula(address, content[0], None, content[1])
                elif isinstance(content, str):
                    sheet.write_string(address, content)
                else:
                    sheet.write(address, content)
        for name, meaning in (names or {}).items():
            book.define_name(name, meaning)
    return path


def tamper(path, old, new, part=FIRST_SHEET):
    """Replaces the first `old` in a part of the file."""
    with ZipFile(path) as package:
        parts = {name: package.read(name) for name in package.namelist()}
    assert old.encode() in parts[part]
    parts[part] = parts[part].replace(old.encode(), new.encode(), 1)
    with ZipFile(path, "w") as package:
        for name, content in parts.items():
            package.writestr(name, content)
    return path


def from_rows(path, rows):
    """A workbook whose one sheet, S, has this XML for its rows."""
    return tamper(write(path, {"S": {}}), "<sheetData/>", f"<sheetData>{rows}</sheetData>")


def doubling(path):
    """A1:A3 hold 1, 2, 3, and B1:B3 share a formula that doubles them."""
    formulas = ['<f t="shared" si="7" ref="B1:B3">A1*2+0*$A$1</f>'] + 2 * ['<f t="shared" si="7"/>']
    rows = (
        f'<row r="{n}"><c r="A{n}"><v>{n}</v></c><c r="B{n}">{formula}<v>{2 * n}</v></c></row>'
        for n, formula in enumerate(formulas, 1)
    )
    return from_rows(path, "".join(rows))
