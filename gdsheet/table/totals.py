"""Catches a totals row, which would otherwise train as one huge example."""

import math
import re

import numpy as np

from gdsheet.errors import InputError
from gdsheet.table.cells import cell_text
from gdsheet.table.grid import Grid
from gdsheet.table.table import Table

_LABEL = re.compile(
    r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt|合计|合計|average|mean|avg):?",
    re.IGNORECASE,
)
_ROUNDING = 0.005  # Files hold rounded values, so their total is a little off.


def refuse_totals(table: Table, grid: Grid) -> None:
    """The label alone is not enough, since Sum is also a name: a column must add up as well."""
    labels = [text for column in grid.columns if _LABEL.fullmatch(text := cell_text(column[-1]))]
    if labels and len(table) > 2 and any(_adds_up(table, name) for name in table.names):
        raise InputError(
            f"{grid.unit.capitalize()} {grid.lines[-1]} of {grid.source} ('{labels[0]}') sums up the rows "
            "above it and is not an example. Delete it."
        )


def _adds_up(table: Table, name: str) -> bool:
    try:
        values = table.numbers(name)
    except InputError:
        return False
    above = values[:-1][~np.isnan(values[:-1])]
    if not above.any():
        return False
    return any(math.isclose(values[-1], total, rel_tol=_ROUNDING) for total in (above.sum(), above.mean()))
