"""The numbers under audit, in one form whatever their source."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..problem import Problem
from .ball import Ball

Stage = Literal["loss", "gradient", "update"]
STAGES: tuple[Stage, ...] = ("loss", "gradient", "update")
OFF_THE_RUN = -1  # the step of a point that was picked at random


@dataclass(frozen=True)
class Picks:
    """The training rows that each point reads: `sizes` of them, from `starts` in `flat`."""

    flat: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    @staticmethod
    def of_lesson(problem: Problem, steps: np.ndarray) -> Picks:
        batches, count = problem.batches, len(steps)
        if batches.whole:
            return Picks(np.arange(batches.count), np.zeros(count, int), np.full(count, batches.count))
        return Picks(batches.rows(steps).ravel(), np.arange(count) * batches.size, batches.sizes(steps))

    def __getitem__(self, index: Any) -> Picks:
        return Picks(self.flat, self.starts[index], self.sizes[index])

    def of(self, point: int) -> np.ndarray:
        return self.flat[self.starts[point] : self.starts[point] + self.sizes[point]]

    def alike(self, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Points whose batches have one size, about `most` rows at a time, with their (points, size) rows.

        Points that share one batch get it once, as (1, size).
        """
        for size in np.unique(self.sizes):
            points, count = np.flatnonzero(self.sizes == size), max(1, most // size)
            for first in range(0, len(points), count):
                starts = self.starts[points[first : first + count]]
                starts = starts[:1] if (starts == starts[0]).all() else starts
                yield points[first : first + count], self.flat[starts[:, None] + np.arange(size)]


@dataclass(frozen=True)
class Evidence:
    """Their numbers at a series of points. Every ball is (points, weights), but `losses` is (points, 1).

    `following` holds the weights one update later, where those are known. `eps` is the error of one
    operation in their arithmetic. `origin` is the number that they give to the start. `doubts` are
    assumptions that are worth telling only if a failure has no other explanation.
    """

    steps: np.ndarray
    weights: Ball
    losses: Ball
    gradients: Ball
    following: Ball
    picks: Picks
    eps: float
    origin: int = 0
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: Any) -> Evidence:
        parts = ("steps", "weights", "losses", "gradients", "following", "picks")
        return replace(self, **{name: getattr(self, name)[index] for name in parts})

    @property
    def moves(self) -> Ball:
        return self.following + self.weights * -1

    def theirs(self, stage: Stage) -> Ball:
        return self.losses if stage == "loss" else self.gradients if stage == "gradient" else self.moves

    def noting(self, note: str) -> Evidence:
        return replace(self, notes=(*self.notes, note))
