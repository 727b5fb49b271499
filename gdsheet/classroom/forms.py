"""The one layout dressed as a worksheet, a key, a worked example and a marked copy."""

from dataclasses import replace
from typing import Literal

import numpy as np

from ..sheets.model import Book, Cells, Sheet
from ..sheets.page import Page
from .layout import Layout
from .paper import fit_steps_to_pages
from .practice import add_feedback
from .recipes import address

Form = Literal["worksheet", "key", "example", "marked"]
_DASH = np.array("–", object)


def text_addresses(layout: Layout) -> dict[str, str]:
    """Where the name, id, code and score go."""
    cells = layout.sheet.cells
    return {key: address(cells[strip].row, cells[strip].column) for key, strip in layout.texts.items()}


def _saying(cells: Cells, text: str) -> Cells:
    return replace(cells, values=np.array(text, object))


def _task(layout: Layout, form: Form) -> str:
    if form == "worksheet":
        return layout.words("handout.task_practice" if layout.options.practice else "handout.task")
    return layout.words(f"handout.task_{form}", marks=layout.words("sheet.marks"))


def dressed(layout: Layout, form: Form, example: np.ndarray) -> Sheet:
    """Every form holds the solved `example` until it is filled in, so no student's answer shapes its formats."""
    cells, spots = list(layout.sheet.cells), layout.working.spots
    for strip, members in layout.strips.items():
        state = "shown" if form == "example" else spots[members[0]].state
        each = replace(cells[strip], values=example[members].T)
        if state == "withheld":
            style = replace(each.style, role="note", align="center", total=False, tall=False)
            each = replace(each, values=_DASH, formula=None, style=style)
        elif state == "blank":
            style = replace(each.style, role="blank", tall=True)
            each = replace(each, formula=each.formula if form == "key" else None, style=style)
        else:
            each = replace(each, style=replace(each.style, tall=False))
        cells[strip] = each
    cells[layout.texts["task"]] = _saying(cells[layout.texts["task"]], _task(layout, form))
    for banner in layout.banners if form != "worksheet" else ():
        start = layout.words("handout.key") + " " if form == "key" else ""
        cells[banner] = _saying(cells[banner], start + layout.settings_line())
    if form == "example":
        cells = [each for each in cells if each.row not in (2, 3)]  # it is nobody's, so has no name or code
    sheet = replace(layout.sheet, cells=cells, highlights=[], widths=dict(layout.sheet.widths))
    if layout.options.practice and form in ("worksheet", "key"):
        add_feedback(Page(sheet), layout)
    fit_steps_to_pages(sheet, layout)
    return sheet


def book_of(layout: Layout, *sheets: Sheet) -> Book:
    return Book(layout.title, list(sheets), paper=layout.options.paper)
