"""A hand-made spreadsheet: nudge each weight, recalculate their formulas, and compare slopes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..check import Cell, Workbook, read_workbook, recalculate_many
from ..check.workbook import positions, size
from ..errors import InputError
from ..lesson.values import split
from ..sheets.model import Book
from ..words import Words
from . import faults_of_results as results
from . import fitted
from .ball import DOUBLE, Ball
from .causes import Diagnosis, search
from .evidence import OFF_THE_RUN, Evidence, Picks
from .hypothesis import Trial
from .judge import Comparison
from .precision import digits_of
from .report import Report
from .verdict import finding_of, partial_notes

MAX_CELLS = 100  # weights
MAX_WORK = 20_000_000  # formulas recalculated in all
# No one nudge suits every scale of weight, so each slope takes the one at which it is surest.
_NUDGES = np.array([1e-2, 1e-4, 1e-6, 1e-8, 1e-10])
_OTHER_POINTS = 2


@dataclass(frozen=True)
class Nudged:
    """What their workbook gave: `loss` is (points), and the rest are (points, weights)."""

    cells: Sequence[Cell]
    loss_cell: Cell
    gradient_cells: Sequence[Cell]
    formulas: Sequence[str]
    weights: np.ndarray
    gradients: np.ndarray
    loss: np.ndarray
    nudge: np.ndarray
    up: np.ndarray
    down: np.ndarray
    slopes: Ball


def _cells(book: Workbook, typed: str | Sequence[str] | None, flag: str) -> list[Cell]:
    if not typed:
        raise InputError(f"--workbook needs {flag}, such as B2 or Sheet1!B2:B3.")
    found: list[Cell] = []
    for part in split(typed) if isinstance(typed, str) and book.find(typed) is None else np.ravel([typed]):
        if (area := book.find(part)) is None and (homes := _homes(book, part)):
            if len(homes) > 1:
                raise InputError(
                    f"{flag} {part} could be on several sheets. Name one, as in {homes[0]}!{part}."
                )
            area = book.find(part, homes[0])
        area = area or book.area(part)
        if len(found) + size(area) > MAX_CELLS:
            raise InputError(
                f"{flag} passes the limit of {MAX_CELLS} cells. Audit some of the weights at a time."
            )
        found += [Cell(area.sheet, *position) for position in positions(area)]
    return found


def _homes(book: Workbook, address: str) -> list[str]:
    """The sheets on which a bare address holds something, or failing that the first."""
    areas = [area for title in book.sheets if "!" not in address and (area := book.find(address, title))]
    used = [
        a.sheet
        for a in areas
        if any((a.top, a.left) in cells for cells in vars(book.sheets[a.sheet]).values())
    ]
    return used or [area.sheet for area in areas[:1]]


def _number(book: Workbook, cell: Cell) -> float:
    value = book[cell]
    return value if isinstance(value, float) else np.nan


def _batch_size(book: Workbook, loss: Cell) -> int:
    """How many rows the loss adds up: the longest range that it, or a cell near it, reads."""
    cells, longest = [loss], 1
    for _ in range(4):
        areas = [area for cell in cells[:20] for area in book.operands(cell)]
        longest = max([1, *(max(a.bottom - a.top, a.right - a.left) + 1 for a in areas)])
        if longest > 1:
            break
        cells = [Cell(area.sheet, area.top, area.left) for area in areas]
    return longest


def _nudge(book: Workbook, cells: list[Cell], loss: Cell, gradients: list[Cell], engine: str) -> Nudged:
    def run(points: np.ndarray, wanted: list[Cell]) -> np.ndarray:
        jobs = [
            (book, dict(zip(cells, point.tolist(), strict=True))) for point in points.reshape(-1, len(cells))
        ]
        step = max(1, 1_000_000 // formulas)  # copies held at once
        found = [
            [_number(each, cell) for cell in wanted]
            for first in range(0, len(jobs), step)
            for each in recalculate_many(jobs[first : first + step], engine)  # type: ignore[arg-type]
        ]
        return np.array(found).reshape(*points.shape[:-1], len(wanted))

    formulas = sum(len(sheet.values) + len(sheet.formulas) for sheet in book.sheets.values())
    if (work := formulas * len(cells) * 2 * len(_NUDGES) * (1 + _OTHER_POINTS)) > MAX_WORK:
        raise InputError(
            f"Nudging would recalculate {work:,} cells, past the limit of {MAX_WORK:,}. Name fewer weights at a "
            "time, or audit a copy that has only the first iteration."
        )
    (fresh,) = recalculate_many([(book, None)], engine)
    for cell in (*cells, loss, *gradients):
        if np.isnan(_number(fresh, cell)):
            held = "is empty" if fresh[cell] is None else f"gives {str(fresh[cell])[:40]!r}"
            hint = " If only gdsheet sees that, try --engine libreoffice." * (book.formula(cell) is not None)
            raise InputError(f"{cell} {held}, not a number. Check the address.{hint}")
    start = np.array([_number(fresh, cell) for cell in cells])
    # A slip can hide at round weights, such as 0 and 1.
    jumps = np.random.default_rng(0).normal(size=(_OTHER_POINTS, len(cells))) * np.where(start, start, 1) / 4
    weights = np.vstack([start, start + jumps])
    found = run(weights, [loss, *gradients])
    usable = np.isfinite(found).all(1)
    weights, middle, theirs = weights[usable], found[usable, :1, None], found[usable, 1:]

    nudges = np.maximum(np.abs(weights), 1.0)[..., None] * _NUDGES
    offsets = nudges[..., None] * np.eye(len(cells))[:, None, :]
    up, down = run(weights[:, None, None] + np.array([offsets, -offsets]), [loss])[..., 0]
    if ((up == middle) & (down == middle)).all() and (middle == middle[0]).all():
        raise InputError(f"The loss in {loss} does not change with the weights. Check the addresses.")
    slopes = (up - down) / (2 * nudges)
    # Rounding in the loss, the bend between the nudges (all of a kink), and what the next nudge says.
    noise = digits_of(np.append(up, down)).radius(middle) + 4 * DOUBLE * np.abs(middle)
    apart = np.abs(np.diff(slopes))
    doubt = (2 * noise + np.abs(up - 2 * middle + down)) / nudges + 2 * np.append(apart, apart[..., -1:], -1)
    doubt = np.where(np.isnan(doubt), np.inf, doubt + 1e-9 * np.abs(slopes))
    best = doubt.argmin(-1)[..., None]
    nudge, up, down, slope, doubt = (
        np.take_along_axis(x, best, -1)[..., 0] for x in (nudges, up, down, slopes, doubt)
    )
    texts = [book.formula(cell) or "" for cell in gradients]
    return Nudged(
        cells, loss, gradients, texts, weights, theirs, middle[:, 0, 0], nudge, up, down, Ball(slope, doubt)
    )


def audit_workbook(
    path: Path,
    weight_cells: str | Sequence[str] | None,
    loss_cell: str | None,
    gradient_cells: str | Sequence[str] | None,
    engine: str | None,
    words: Words,
) -> Report:
    book = read_workbook(path := path.expanduser())
    cells, gradients = (
        _cells(book, weight_cells, "--weight-cells"),
        _cells(book, gradient_cells, "--gradient-cells"),
    )
    loss, *more = _cells(book, loss_cell, "--loss-cell")
    if more or len(cells) != len(gradients) or len({*cells, loss, *gradients}) <= 2 * len(cells):
        raise InputError(
            f"There are {len(cells)} weight, {1 + len(more)} loss and {len(gradients)} gradient cell(s). Name one "
            "loss cell and a gradient cell for each weight, in the same order, and no cell twice."
        )
    nudged = _nudge(book, cells, loss, gradients, engine or "ironcalc")
    # A typed number cannot follow the weights, so it answers only for where they stand.
    typed = np.array([not text for text in nudged.formulas])
    nudged.gradients[1:, typed] = np.nan
    rounding = np.where(typed, digits_of(nudged.gradients).radius(nudged.gradients), 0.0)
    if any("ROUND" in text.upper() for text in nudged.formulas):
        rounding = digits_of(nudged.gradients).radius(nudged.gradients)
    count, rows, names = len(nudged.weights), _batch_size(book, loss), list(map(str, cells))
    evidence = Evidence(
        np.array([0] + [OFF_THE_RUN] * (count - 1)),
        Ball.exact(nudged.weights),
        Ball.missing(count, 1),
        Ball(nudged.gradients, rounding),
        Ball.missing(*nudged.weights.shape),
        Picks(np.arange(0), np.zeros(count, int), np.full(count, rows)),
        DOUBLE,
    )
    comparison = Comparison("gradient", evidence.gradients, nudged.slopes)
    why = _diagnose(Trial("gradient", evidence, nudged.slopes), rows, names, words)
    findings = (finding_of(comparison, evidence, names, why),) if comparison.failed else ()
    notes = [words("audit_note.workbook", loss=loss), *partial_notes([why], words)]
    for i in np.flatnonzero(comparison.bad.any(0))[:6]:
        key = "audit_note.typed_cell" if typed[i] else "audit_note.bad_cell"
        notes.append(words(key, cell=gradients[i], weight=cells[i], formula=nudged.formulas[i][:200]))
    describe = partial(_describe, replace(nudged, slopes=nudged.slopes + Ball(0.0, rounding)), comparison)
    return Report(
        path.name,
        findings,
        {"gradient": comparison.judged},
        "float64",
        tuple(notes),
        words,
        describe,
        (path,),
    )


def _diagnose(trial: Trial, rows: int, names: list[str], words: Words) -> Diagnosis:
    simple = [each for each, _ in results.factors(None, rows, 1)]
    simple += [*results.mix_ups(trial, names), *(h for h in results.of_results() if not results.needs_run(h))]
    return search(trial, trial, [simple, fitted.of_results(trial)], names, words)


def _describe(nudged: Nudged, comparison: Comparison, report: Report) -> Book:
    from .handmade_book import describe

    return describe(report, nudged, comparison)
