"""Reads workbooks, recalculates them with a real spreadsheet engine, and checks their stored values."""

from gdsheet.check.engines import ENGINES, recalculate, recalculate_many
from gdsheet.check.reader import read_workbook
from gdsheet.check.verdict import CheckResult, Mismatch, agree, check
from gdsheet.check.workbook import Cell, CellError, Value, Workbook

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
