"""One run, made in chunks so that it can be stopped, and watched."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..errors import InputError
from ..lesson.values import BOUND
from ..problem import Problem
from .kernel import Kernel
from .stopping import WINDOW, Length, is_far_above, settled_at

Progress = Callable[[int, int], None]
Status = Literal["converged", "finished", "diverged"]
_HOPELESS = 1e12  # times the start loss; under the stop rule there is no point in going on from there
_CHUNK_NUMBERS, _CHUNK_WORK = 100_000, 100_000_000


@dataclass(frozen=True, eq=False)
class History:
    """Every step of a run.

    `trail` has the kernel's state at each step. `marks` are the steps at which the whole loss is known (each
    epoch's start, and the end), with `losses`. `broke` says that the next step would have passed the bound
    or been undefined.
    """

    problem: Problem
    rate: float
    length: Length
    trail: np.ndarray
    kept: np.ndarray | None
    marks: np.ndarray
    losses: np.ndarray
    status: Status
    broke: bool

    @property
    def steps(self) -> int:
        return len(self.trail) - 1

    @property
    def weights(self) -> np.ndarray:
        """(steps + 1, weights)"""
        return self.trail[:, : len(self.problem.weights)]

    @property
    def states(self) -> dict[str, np.ndarray]:
        """The optimizer's states after each number of updates: (steps + 1, weights), or (steps + 1, 1) if shared."""
        optimizer, count = self.problem.optimizer, len(self.problem.weights)
        found = {
            name: self.trail[:, i * count : (i + 1) * count] for i, name in enumerate(optimizer.states, 1)
        }
        first = count * (1 + len(optimizer.states))
        return found | {name: self.trail[:, i : i + 1] for i, name in enumerate(optimizer.shared, first)}

    def at(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The batch's loss, and the gradient, at each of `steps`."""
        if self.kept is None:
            return self.problem.at_steps(self.weights[steps], steps)
        return self.kept[steps, -1], self.kept[steps, :-1]

    def whole_losses(self, steps: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.marks, steps)
        return (
            self.losses[places]
            if (self.marks[places] == steps).all()
            else self.problem.losses(self.weights[steps])
        )

    @property
    def turning_step(self) -> int:
        """The step after which the loss never came down as far again."""
        return int(self.marks[self.losses.argmin()])


def _leading(good: np.ndarray) -> int:
    """How many are true before the first that is not."""
    return len(good) if good.all() else int(good.argmin())


def _rates(problem: Problem, rate: float, first: int, count: int) -> float | np.ndarray:
    if problem.schedule is None:
        return rate
    rates = problem.rates(rate, np.arange(first, first + count))
    if (fine := _leading((rates >= 0) & (rates <= BOUND))) == 0:
        raise InputError(
            f"The schedule gives a negative or undefined rate at step {first}. Steps and epochs count from 0; "
            "try a form such as rate / (1 + 0.1*epoch), or fewer steps."
        )
    return rates[:fine]


def descend(
    kernel: Kernel, rate: float, length: Length, progress: Progress | None = None, give_up: bool = False
) -> History:
    """Run until `length` is reached, the loss settles or a number passes the bound."""
    problem, width = kernel.problem, kernel.state_width
    count, per_epoch = len(problem.weights), problem.batches.per_epoch
    largest = max(1, min(_CHUNK_NUMBERS // max(kernel.width, problem.batches.size * (per_epoch > 1)),
                         _CHUNK_WORK // (count * problem.batches.size)))  # fmt: skip
    watched = give_up or length.tolerance is not None
    states, kept = [kernel.start[None]], [np.empty((0, count + 1))]
    losses: list[np.ndarray] = []  # at the start of each epoch
    recent, done, broke, converged = np.empty(0), 0, False, False
    while done < length.steps and not (broke or converged):
        size = min(
            largest, length.steps - done, max(WINDOW * 3, per_epoch, done // 4) if watched else largest
        )
        rates = _rates(problem, rate, done, size)
        size = size if isinstance(rates, float) else len(rates)
        record = kernel.run(states[-1][-1], done, size, rates)
        fine = (np.abs(record[:, :count]) <= BOUND).all(1) & np.isfinite(record[:, count:]).all(1)
        record = record[: _leading(fine)]
        broke = len(record) < size

        starts = np.arange(-done % per_epoch, len(record), per_epoch)
        if problem.batches.whole:
            new = record[:, -1]
        else:
            new = problem.losses(np.concatenate([states[-1][-1:, :count], record[:, :count]])[starts])
        losses.append(new)
        states.append(record[:, :width])
        kept.append(record[:, width:] if kernel.keeps_gradients else kept[0])
        end = len(record)
        if len(new):
            start, recent = losses[0][0], np.concatenate([recent[-WINDOW:], new])
            bad = ~(np.abs(new) <= BOUND)
            stops = bad | (is_far_above(start, new, _HOPELESS) if watched else False)
            if length.tolerance is not None:
                stops |= settled_at(start, recent, length.tolerance)[-len(new) :]
            if stops.any():
                end, last = int(starts[stops.argmax()]), stops.argmax()
                broke, converged = bool(bad[last]), True
        done += end
        if progress:
            progress(done, length.steps)
    return _finish(kernel, rate, length, np.concatenate(states)[: done + 1], np.concatenate(kept),
                   np.concatenate([*losses, []]), broke)  # fmt: skip


def _finish(
    kernel: Kernel,
    rate: float,
    length: Length,
    trail: np.ndarray,
    kept: np.ndarray,
    losses: np.ndarray,
    broke: bool,
) -> History:
    """End on a step at which every number is still fit to show, and judge the run."""
    problem, per_epoch = kernel.problem, kernel.problem.batches.per_epoch

    def results(step: int) -> tuple[float, np.ndarray]:
        weights = trail[step : step + 1, : len(problem.weights)]
        loss, gradient = problem.at_steps(weights, np.array([step]))
        return (loss if problem.batches.whole else problem.losses(weights))[0], np.append(gradient, loss)

    def unfit(found: tuple[float, np.ndarray]) -> bool:
        return not (abs(found[0]) <= BOUND and (np.abs(found[1]) <= BOUND**1.5).all())

    steps = len(trail) - 1
    final = results(steps)
    if unfit(final):
        earliest = max(0, steps - per_epoch - 1)
        steps = max(
            0, earliest + bisect_left(range(earliest, steps), True, key=lambda k: unfit(results(k))) - 1
        )
        final, broke = results(steps), True
    marks = np.append(np.arange(0, steps, per_epoch), steps)
    known = steps % per_epoch == 0 and len(losses) >= len(marks)
    losses = losses[: len(marks)] if known else np.append(losses[: len(marks) - 1], final[0])
    status: Status = "finished"
    if broke or is_far_above(losses[0], losses[-1]):
        status = "diverged"
    elif length.tolerance is not None and settled_at(losses[0], losses[-WINDOW - 1 :], length.tolerance)[-1]:
        status = "converged"
    gradients = np.concatenate([kept[:steps], final[1][None]]) if kernel.keeps_gradients else None
    return History(problem, rate, length, trail[: steps + 1], gradients, marks, losses, status, broke)
