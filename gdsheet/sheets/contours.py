"""For two free weights: the path of the descent, over the contours of the loss.

The frame stays where the run was traced. Axes that followed the path would shrink the contours to a dot as
soon as an edit made the run diverge, which is when the picture has most to teach.
"""

from collections.abc import Sequence

import numpy as np

from ..tracer import History
from .block import Block
from .chart_points import thinned
from .draft import Draft
from .frame import frames
from .model import Area, Chart, Points, Series
from .refs import Ref
from .rings import lay_rings
from .run_table import RunTable


def path_points(desk: Draft, run: RunTable) -> tuple[Points, Points]:
    """The two free weights at each row of Run, or at a few hundred of them."""
    problem = run.draft.problem
    x, y = thinned(desk, [(problem.weights[i], run.weights[i]) for i in np.flatnonzero(problem.free)])
    return x.points, y.points


def over_contours(draft: Draft, desk: Draft, histories: Sequence[History], paths: Sequence[Series]) -> Chart:
    """`paths` over the contours of `draft`'s loss, or alone. The cells for it go on `desk`'s Workings."""
    words, problem, choices = draft.words, draft.problem, frames(histories)
    title, shown, series = words("contours.alone"), choices[-1], list(paths)
    for frame in choices:
        if rings := lay_rings(draft, desk, frame.limits):
            title, shown = words("contours.title"), frame
            series.append(Series(words("contours.rings"), rings[0], rings[1], "thin", None))
            break
    x, y = (problem.weights[i] for i in np.flatnonzero(problem.free))
    x_limits, y_limits = map(tuple, shown.limits.tolist())
    return Chart(title, x, y, tuple(series), Area("", 0, 0, 0, 0), False, x_limits, y_limits, shown.ticks)


def path_chart(draft: Draft, run: RunTable, block: Block) -> Chart | None:
    """The run's path, with its end and the step picked on Inspect."""
    words, free = draft.words, np.flatnonzero(draft.problem.free)
    if len(free) != 2:
        return None

    def spot(key: str, weights: Sequence[Ref], colour: int) -> Series:
        return Series(
            words(f"contours.{key}"), weights[free[0]].points, weights[free[1]].points, "spot", colour
        )

    path = Series(words("contours.path"), *path_points(draft, run), "path", 0)
    series = [spot("picked", block.weights, 1), spot("end", run.final_weights, 2), path]
    return over_contours(draft, draft, [draft.history], series)
