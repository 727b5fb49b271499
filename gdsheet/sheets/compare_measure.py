"""One yardstick for all the runs of a comparison, since their own losses may not be comparable."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..graph.functions import absolute, maximum, sqrt, square
from ..graph.node import Node, add_up, lift
from ..problem import Problem
from ..problem.columns import column
from ..problem.formulas import weight
from .chart_points import thinned
from .compare_runs import Laid
from .draft import Draft
from .plan import loss_fits
from .refs import Ref
from .run_table import over_ranges

Measure = Literal["loss", "rmse", "share"]
_RMSE_POINTS = 120


def loss_key(problem: Problem) -> Hashable:
    """Equal for runs whose losses mean the same: the same cost of an error, in the same units."""
    data, loss = problem.data, problem.model.loss
    if not problem.has_data:
        kind: Hashable = problem.model.row_loss
    else:
        units = tuple(data.scaling[name][1] if name in data.scaled else 1.0 for name in data.targets)
        name = problem.settings["loss"] if loss.name == "custom" else loss.name
        kind = (name, data.targets, units, len(data.train) * loss.summed)
    l1, l2, delta = (problem.numbers.get(name, 0.0) for name in ("l1", "l2", "huber_delta"))
    # What a penalty costs depends on which weights there are, and on the scale of their inputs.
    penalty = (l1, l2, problem.weights, problem.penalized.tobytes(), data.method) if l1 or l2 else None
    return kind, delta, penalty


def measure_for(problems: Sequence[Problem]) -> Measure:
    if len(set(map(loss_key, problems))) == 1:
        return "loss"
    aims = {(p.data.target_names, *map(p.data.derived.get, p.data.target_names)) for p in problems}
    return "rmse" if len(aims) == 1 and all(problem.has_data for problem in problems) else "share"


@dataclass(frozen=True)
class Curve:
    """A run's measure `y` against `x`, its steps or epochs. `plotted` is the same, or a few hundred of them."""

    x: Ref
    y: Ref
    plotted: Sequence[Ref]


def _rmse(run: Laid, steps: np.ndarray, runs: int) -> tuple[Node | np.ndarray, np.ndarray]:
    """The root of the mean squared error over the training rows, in original units: what to write, and its values."""
    draft, problem, data = run.draft, run.draft.problem, run.draft.problem.data
    actual = np.array([data.train.values[name] for name in data.targets])
    with np.errstate(all="ignore"):
        errors = (problem.predictions(each, data.train) - actual for each in draft.history.weights[steps])
        values = np.sqrt([np.mean(error**2) for error in errors])
    if not draft.plan.live:
        return values, values
    if not loss_fits(problem, len(steps) * runs, data.train):
        return draft.recorded(draft.words("compare.rmse"), values), values
    spreads = (draft.scaling[name][1] if name in draft.scaling else 1 for name in data.targets)
    per_row = add_up(square(error * by) for error, by in zip(problem.unrolled.errors, spreads, strict=True))
    scope: dict[Node, Node] = {node: draft.cells[node].down for node in map(column, data.columns)}
    scope |= {
        weight(name): cells[steps] for name, cells in zip(problem.weights, run.table.weights, strict=True)
    }
    count = len(data.train)
    found = over_ranges(draft, per_row, scope, lift(count))
    return sqrt(found / (len(data.targets) * (count if problem.model.loss.summed else 1))), values


def lay_curve(desk: Draft, run: Laid, measure: Measure, by_epoch: bool, runs: int) -> Curve:
    words, table = desk.words, run.table
    x, y, count = table.mark, table.whole, len(table.marks)
    x_name, y_name = words("cell.epoch" if by_epoch else "cell.step"), words(f"compare.{measure}")
    name = words("compare.run_named", number=run.draft.tag)
    if measure != "loss" or by_epoch:
        keep = np.arange(count)
        if measure == "rmse" and count > _RMSE_POINTS:
            keep = np.unique(np.round(np.linspace(0, 1, _RMSE_POINTS) ** 2 * (count - 1)).astype(int))
        cells = desk.workings(name, len(keep))
        x = cells.add(x_name, "", x[keep] / (run.draft.problem.batches.per_epoch if by_epoch else 1), "data")
        if measure == "rmse":
            content, values = _rmse(run, table.marks[keep], runs)
            y = cells.add(y_name, "", content, "data" if run.draft.plan.live else "recorded", values=values)
        elif measure == "share":
            y = cells.add(y_name, "", y / maximum(absolute(y[0]), 1e-100), "data")
    return Curve(x, y, thinned(desk, [(f"{x_name}, {name}", x), (y_name, y)]))
