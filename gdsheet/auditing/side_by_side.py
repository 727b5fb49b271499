"""The parts that every audit workbook has: the verdict in words, and their number beside ours."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..graph.functions import absolute, at_most, choose, text
from ..graph.node import Node
from ..sheets.functions import is_error
from ..sheets.model import Area, Role
from ..sheets.page import Columns, Content, Page
from ..sheets.refs import Ref, stacked
from ..words import Words
from .evidence import STAGES
from .report import Report

SPAN = 7
ANYTHING = 1e99  # the allowance where a number cannot be judged


def paragraph(page: Page, row: int, label: str, words: str, role: Role = "text") -> int:
    page.put(row, 1, label or None, "label")
    page.put(row, 2, words, role, span=SPAN - 1, wrap=True)
    return row + 1


def heading(page: Page, row: int, words: str) -> int:
    page.put(row, 1, words, "heading", span=SPAN)
    return row + 1


def lay_headline(page: Page, row: int, report: Report) -> int:
    cell = page.put(row, 1, report.headline, "result", span=SPAN, wrap=True, align="left")
    page.highlight(cell, '{0}<>""', "good" if report.ok else "bad")
    return row + 1


def lay_findings(page: Page, row: int, report: Report) -> int:
    """The verdict, each stage's part in it, and the notes. Returns the next free row."""
    words = report.words
    row = lay_headline(page, heading(page, row, words("audit_book.verdict")), report)
    for sentence in report.explanations:
        row = paragraph(page, row, words("audit_book.why"), sentence)
    for stage in STAGES:
        row = paragraph(page, row, words(f"audit_heading.{stage}"), report.summary(stage))
        for finding in (each for each in report.findings if each.stage == stage):
            for sentence in report.explained(finding):
                row = paragraph(page, row, "", sentence, "note")
    for i, note in enumerate(report.notes):
        row = paragraph(page, row, words("audit_book.notes") * (i == 0), note, "note")
    return row + 1


def mixed(table: Columns, header: str, note: str, contents: Sequence[Content], role: Role) -> Ref:
    """A column in which formulas have `role`, and plain numbers are marked as recorded."""
    column, cells = table.head(header, note), []
    for row, content in enumerate(contents, table.first):
        shown = table.page.put(row, column, content, role if isinstance(content, Node) else "recorded")
        cells.append(shown)
    return stacked(cells)


def number_or_words(value: float, words: Words) -> float | str:
    return float(value) if np.isfinite(value) else words("audit_book.no_number")


def side_by_side(
    table: Columns,
    words: Words,
    names: Sequence[str],
    columns: Mapping[str, tuple[str, Sequence[Content], Role]],
    allowed: np.ndarray,
) -> Ref:
    """A row for each name. The first two `columns` are theirs and ours. Returns their cells."""
    page = table.page
    table.add("", "", list(names), "label")
    first = len(page.sheet.cells)
    theirs, ours, *_ = [mixed(table, header, *column) for header, column in columns.items()]
    # Text in place of a number has no gap.
    numeric = [page.sheet.cells[first + i].values.dtype != object for i in range(len(names))]
    gap, room, verdict = (
        table.head(words(key), words(note) if note else "")
        for key, note in (
            ("check.gap", "audit_book.gap_note"),
            ("check.allowed", "audit_book.allowed_note"),
            ("check.verdict", ""),
        )
    )
    limits = page.put(table.first, room, np.fmin(allowed, ANYTHING), "recorded", height=len(names))
    good, bad = text(words("check.agrees")), text(words("check.differs"))
    verdicts = []
    for i, row in enumerate(range(table.first, table.bottom + 1)):
        says = bad
        if numeric[i]:
            yours, right = (
                page.reserve(row, cells.column, float(cells.values[0, i])) for cells in (theirs, ours)
            )
            apart = page.put(row, gap, absolute(yours - right), "data")
            says = choose(is_error(apart), bad, choose(at_most(apart, limits[i]), good, bad))
        verdicts.append(page.put(row, verdict, says, "result", align="center"))
    page.verdict(cells := stacked(verdicts), words("check.agrees"))
    differs = '{0}="' + words("check.differs").replace('"', '""').replace("{", "{{").replace("}", "}}") + '"'
    page.highlight(
        Area(theirs.sheet, table.first, theirs.column, table.bottom, theirs.column), differs, "bad", cells
    )
    page.sheet.together.append((table.top - 1, table.bottom))
    return theirs
