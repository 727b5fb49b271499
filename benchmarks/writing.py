"""The whole `trace` command, against libraries that are handed its finished formulas and only write them."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

from gdsheet.checking import read_workbook

from .inputs import made_up, write_csv
from .table import RACE, Row, race, verdict
from .timing import best, call, cli

HEADERS = (*RACE, "Under 300 MB")
Sheets = dict[str, list[tuple[int, int, str, object]]]  # row and column from 0, formula, value


def _formulas(path: str) -> Sheets:
    return {
        title: [
            (row - 1, column - 1, "=" + formula.at((row, column)), sheet.values[row, column])
            for (row, column), formula in sheet.formulas.items()
        ]
        for title, sheet in read_workbook(path).sheets.items()
    }


def _grid(cells: list[tuple[int, int, str, object]]) -> list[list[str | None]]:
    grid: list[list[str | None]] = []
    for row, column, formula, _ in cells:
        grid += [[] for _ in range(row + 1 - len(grid))]
        grid[row] += [*[None] * (column - len(grid[row])), formula]
    return grid


def _xlsxwriter(sheets: Sheets) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook("xlsxwriter.xlsx", {"constant_memory": True}) as book:
        for title, cells in sheets.items():
            write = book.add_worksheet(title).write_formula
            for row, column, formula, value in cells:
                write(row, column, formula, None, value)


def _wolfxl(grids: dict[str, list[list[str | None]]], in_bulk: bool) -> None:
    import wolfxl

    book = wolfxl.Workbook()
    for title, grid in grids.items():
        sheet = book.create_sheet(title)
        if in_bulk:
            sheet.write_rows(grid, copy=False, plain_values_only=True)
        else:
            for row in grid:
                sheet.append(row)
    book.save("wolfxl.xlsx")


def _against_both(work: str, *arguments: object) -> Iterator[Row]:
    ours = cli("trace", *arguments, "--layout", "full", "-o", "run.xlsx")
    ours()
    sheets = _formulas("run.xlsx")
    grids = {title: _grid(cells) for title, cells in sheets.items()}
    rivals = {
        "XlsxWriter, constant memory": ("xlsxwriter", partial(_xlsxwriter, sheets), 10),
        "wolfxl `append`, no values": ("wolfxl", partial(_wolfxl, grids, False), 2),
        "wolfxl `write_rows`, no values": ("wolfxl", partial(_wolfxl, grids, True), 2),
    }
    tasks = {name: call(write) for name, (module, write, _) in rivals.items() if find_spec(module)}
    cost, *others = best(ours, *tasks.values())
    theirs = dict(zip(tasks, others, strict=True))
    work += f": {sum(map(len, sheets.values())):,} formulas"
    for name, (_, _, target) in rivals.items():
        yield (
            *race(work, cost, name, theirs.get(name), target),
            verdict(cost.peak < 300e6) if cost.peak else "",
        )
        work = "the same"


def rows() -> Iterator[Row]:
    yield from _against_both("`house-prices`, 23,000 steps", "house-prices", "--steps", 23_000)
    data = write_csv("tall.csv", made_up(1_000, 2))
    yield from _against_both("1,000 rows, 222 steps", data, "--steps", 222, "--rate", 1e-5)
