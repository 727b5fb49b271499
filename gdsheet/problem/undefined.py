"""Refusing a run whose very first loss or gradient is undefined, with the row and the operation at fault."""

import numpy as np

from ..errors import InputError
from ..graph.node import Node, lift, rebuild, walk
from ..graph.printing import show
from ..lesson.values import BOUND
from .problem import Problem


def _culprit(problem: Problem, root: Node, row: int) -> str:
    """The innermost operation under `root` that has no value in this row, with its operands' values."""
    order = walk([root])
    values = dict(
        zip(order, problem.per_row(order, problem.start, problem.matrix[:, [row]])[:, 0], strict=True)
    )
    node = root
    while bad := [arg for arg in node.args if not abs(values[arg]) <= BOUND]:
        node = bad[0]
    return show(rebuild(node, [lift(float(f"{values[arg]:.6g}")) for arg in node.args]), "maths", str)


def check_start(problem: Problem) -> None:
    losses, gradients = problem.on_batches(problem.start[None])
    loss_is_fine = abs(losses[0]) <= BOUND
    if loss_is_fine and np.isfinite(gradients).all():
        return
    roots = problem.unrolled.gradients if loss_is_fine else (problem.unrolled.loss,)
    bad = np.argwhere(~(np.abs(problem.per_row(roots, problem.start, problem.matrix)) <= BOUND).T)
    where, train = "", problem.data.train
    if len(bad):
        row, which = bad[0]
        where = f" in row {train.lines[row]} of {train.source}" * problem.has_data
        where += f": it comes to {_culprit(problem, roots[which], row)}"
    hints = [
        "Mend the data, the formula or [start].",
        "The model sees scaled values, which may be negative or 0." * bool(problem.data.scaled),
        "log-loss needs predictions between 0 and 1: use sigmoid(…)."
        * (problem.model.loss.name == "log-loss"),
    ]
    what = "gradient" if loss_is_fine else "loss"
    raise InputError(
        f"At the start weights the {what} is undefined or too large{where}. {' '.join(filter(None, hints))}"
    )
