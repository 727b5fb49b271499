"""Reads workbooks, recalculates them with a real spreadsheet engine, and checks their stored values."""

from gdsheet.checking.engines import ENGINES, recalculate, recalculate_many
from gdsheet.checking.reader import read_workbook
from gdsheet.checking.verdict import CheckResult, Mismatch, agree, check
from gdsheet.checking.workbook import Cell, CellError, Value, Workbook

__all__ = [
    "ENGINES",
    "Cell",
    "CellError",
    "CheckResult",
    "Mismatch",
    "Value",
    "Workbook",
    "agree",
    "check",
    "read_workbook",
    "recalculate",
    "recalculate_many",
]
