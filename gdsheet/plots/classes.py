"""A classifier's fit: its decision boundary over two inputs, or else predicted against actual classes."""

from __future__ import annotations

from collections.abc import Sequence
from math import isqrt
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from ..problem.dataset import Rows
from ..problem.scores import classes_of
from .look import Show, colour, label, legend, marker, with_unit, write
from .rows import actual, dot_size, predicted, sample

if TYPE_CHECKING:
    from ..run import Run

_COUNTED = 10  # with more classes, a count no longer fits in its square
_NAMED = 20


def boundary_panel(axes: Axes, run: Run, names: Sequence[str], grid: Rows) -> Show:
    """Each place takes the colour of the class that the model picks there, deeper where it is surer."""
    classes, rows, side = run.problem.data.classes, sample(run), isqrt(len(grid))
    label(axes, run.words("chart.fit"), *(with_unit(run, name) for name in names))
    x, y = (grid.values[name].reshape(side, side) for name in names)
    extent = (x.min(), x.max(), y.min(), y.max())
    shade = axes.imshow(np.zeros((side, side, 4)), extent=extent, origin="lower", aspect="auto")
    truth, dots = classes_of(actual(run, rows)), []
    for number in range(len(classes)):
        dots += axes.plot(
            *(rows.values[name][truth == number + 1] for name in names), marker(number),
            color=colour(number), markersize=dot_size(rows) + 1, markeredgecolor="white", markeredgewidth=0.5,
        )  # fmt: skip
    legend(axes, list(zip(dots, classes, strict=True)))
    axes.set(xlim=extent[:2], ylim=extent[2:])
    palette = to_rgba_array([colour(number) for number in range(len(classes))])
    borders: list[Artist] = []

    def show(step: int) -> list[Artist]:
        chances = np.nan_to_num(predicted(run, step, grid)).clip(-1e6, 1e6)
        pixels = palette[classes_of(chances) - 1]
        chances = np.concatenate([1 - chances, chances]) if len(chances) == 1 else chances
        second, best = np.sort(chances, axis=0)[-2:]
        pixels[:, 3] = 0.1 + 0.22 * np.minimum(best - second, 1)
        shade.set_data(pixels.reshape(side, side, 4))
        while borders:
            borders.pop().remove()
        for own in chances[1:]:  # the first class borders on these, so needs no line of its own
            lead = (own - np.where(own == best, second, best)).reshape(side, side)
            if lead.min() < 0 < lead.max():
                borders.append(axes.contour(x, y, lead, [0], colors="#444444", linewidths=1, zorder=1))
        return [shade, *borders, *dots]

    return show


def confusion_panel(axes: Axes, run: Run) -> Show:
    """How many rows of each class the model puts in each class."""
    data, count = run.problem.data, len(run.problem.data.classes)
    label(axes, run.words("chart.scatter"), run.words("data.picked"), run.words("data.actual"))
    truth = classes_of(actual(run, data.train)) - 1
    squares = axes.imshow(
        np.zeros((count, count)), cmap="Blues", vmin=0, vmax=1, aspect="auto", origin="upper",
        interpolation="nearest",
    )  # fmt: skip
    named = range(0, count, -(-count // _NAMED))
    for axis in (axes.xaxis, axes.yaxis):
        # A tick's text is set again at each draw, but the rest of its look stays.
        axis.set_ticks(named, [""] * len(named))
        ticks = zip(axis.get_ticklabels(), named, strict=True)
        axis.set_ticklabels([write(place, data.classes[i], 14).get_text() for place, i in ticks])
    if sum(len(data.classes[i]) + 2 for i in named) > 40:
        axes.tick_params("x", labelrotation=90)
    cells = list(np.ndindex(count, count)) if count <= _COUNTED else []
    numbers = [axes.text(column, row, "", ha="center", va="center", fontsize=9) for row, column in cells]

    def show(step: int) -> list[Artist]:
        picked = classes_of(predicted(run, step, data.train)) - 1
        counts = np.bincount(truth * count + picked, minlength=count**2).reshape(count, count)
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        squares.set_data(shares)
        for number, cell in zip(numbers, cells, strict=True):
            number.set(text=f"{counts[cell]:,}", color="white" if shares[cell] > 0.55 else "black")
        return [squares, *numbers]

    return show
