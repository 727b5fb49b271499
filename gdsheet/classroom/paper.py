"""One iteration to a printed page."""

import math

from openpyxl import Workbook

from ..sheets.model import Sheet
from ..xlsx.grid import POINTS_PER_WIDTH, Grid
from ..xlsx.look import Styles
from .layout import Layout

# The printed area's height over its width, with a little in hand, on upright paper.
_SHAPES = {"a4": 1.37, "letter": 1.24}
_WIDEST = 1130  # points; a wider sheet would print below 5-point type
_COMFORTABLE = 800  # down to 7-point type, the first page shrinks to hold the introduction as well


def fit_steps_to_pages(sheet: Sheet, layout: Layout) -> None:
    """A sheet is scaled to the paper's width, so wider columns are how a tall step comes to fit one page."""
    grid = Grid(sheet, Styles(Workbook().active))
    tops = [layout.sheet.cells[banner].row for banner in layout.banners]
    heights = [float(grid.heights[top : end + 1].sum()) for top, end in zip(tops, sheet.breaks, strict=True)]
    shape, width = _SHAPES[layout.options.paper], sum(grid.widths[1 : grid.right + 1]) * POINTS_PER_WIDTH
    wanted = max(width, max(heights) / shape)
    with_introduction = (heights[0] + float(grid.heights[1 : tops[0]].sum())) / shape
    if with_introduction <= _COMFORTABLE:
        wanted = max(wanted, with_introduction)
    if width < wanted <= _WIDEST:
        for column in range(1, grid.right + 1):
            sheet.widths[column] = math.ceil(10 * grid.widths[column] * wanted / width) / 10
