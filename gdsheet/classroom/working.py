"""A worksheet's numbers as one calculation. Arrays of them are (cells, students)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..graph.evaluate import evaluate
from ..graph.node import Node, symbol
from .recipes import Recipe, expression_of

State = Literal["shown", "blank", "withheld"]


@dataclass(frozen=True)
class Spot:
    """One number on a worksheet. It is given unless it has a `recipe`.

    `name` is its column's heading and `place` says which cell it is, in words. It is shown, or asked for, to
    `decimals` places. A withheld cell would give a blank away, and is on neither the sheet nor the key.
    """

    address: str
    name: str
    place: str
    step: int
    kind: str  # one of `options.KINDS`, or empty
    decimals: int
    recipe: Recipe | None
    state: State = "shown"


@dataclass(frozen=True)
class Step:
    """Which spots hold one iteration's inputs and results. A frozen weight has no optimizer state."""

    weights: list[int]
    states: dict[str, list[int | None]]
    loss: int
    gradients: list[int]
    new_weights: list[int]


class Working:
    """The spots in the order in which they are worked out."""

    def __init__(self, spots: Sequence[Spot]) -> None:
        self.spots = list(spots)
        self.index = {spot.address: i for i, spot in enumerate(spots)}
        self._symbols = [symbol("cell", spot.address) for spot in spots]
        self._expressions: dict[int, Node] = {}
        self.inputs: list[list[int]] = []
        self.exact: list[bool] = []  # givens and their copies, which nobody rounds
        earlier: dict[str, Node] = {}
        for i, spot in enumerate(spots):
            if spot.recipe:
                self._expressions[i] = expression_of(spot.recipe, earlier)
            read = [self.index[token] for token in spot.recipe or () if isinstance(token, str)]
            self.inputs.append(list(dict.fromkeys(read)))
            self.exact.append(not spot.recipe or (self.is_copy(i) and self.exact[read[0]]))
            earlier[spot.address] = self._symbols[i]
        self.derived = list(self._expressions)
        self.givens = [i for i, spot in enumerate(spots) if not spot.recipe]
        self.blanks, self.shown = self.in_state("blank"), self.in_state("shown")

    def in_state(self, state: State) -> list[int]:
        return [i for i, spot in enumerate(self.spots) if spot.state == state]

    def is_copy(self, i: int) -> bool:
        return len(self.spots[i].recipe or ()) == len(self.inputs[i]) == 1

    def half_unit(self, i: int) -> float:
        """The most that rounding as the sheet asks moves a cell."""
        return 0.5 * 10.0 ** -self.spots[i].decimals

    def value(
        self, i: int, values: np.ndarray, instead: Mapping[int, np.ndarray | float] | None = None
    ) -> np.ndarray:
        """A cell, worked out from the others' `values`, or from what is given `instead` of some."""
        instead = instead or {}
        given = {self._symbols[j]: np.asarray(instead.get(j, values[j])) for j in self.inputs[i]}
        return evaluate(self._expressions[i], given) + np.zeros(values.shape[1:])

    def rework(self, values: np.ndarray, cells: Iterable[int], rounded: bool = False) -> np.ndarray:
        """Work `cells` out in place."""
        with np.errstate(all="ignore"):
            for i in cells:
                found = self.value(i, values)
                values[i] = found.round(self.spots[i].decimals) if rounded else found
        return values

    def solve(self, givens: np.ndarray, rounded: bool = False) -> np.ndarray:
        values = np.zeros((len(self.spots), givens.shape[1]))
        values[self.givens] = givens
        return self.rework(values, self.derived, rounded)

    def _sway(self, i: int, values: np.ndarray, centre: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """How far a cell strays from `centre` when its inputs move by so much either way."""
        sway = np.zeros(values.shape[1:])
        for j in self.inputs[i]:
            if not self.exact[j]:
                up, down = (
                    np.abs(self.value(i, values, {j: values[j] + by}) - centre)
                    for by in (moves[j], -moves[j])
                )
                sway += np.nan_to_num(np.fmax(up, down), posinf=0)
        # The 1% covers what inputs do together, and a tie that rounds either way.
        # However large a number is, a calculator shows only ten digits of it.
        return 1.01 * (self.half_unit(i) + sway) + 1e-9 * np.abs(centre)

    def expect(self, i: int, values: np.ndarray, loose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A cell's value, and how far a right answer may lie from it when each input may be off by `loose`."""
        with np.errstate(all="ignore"):
            centre = self.value(i, values)
            return centre, self._sway(i, values, centre, loose)

    def drift(self, values: np.ndarray) -> np.ndarray:
        """How far from its solved value each cell may end up, however much rounding is carried along."""
        drift = np.zeros(values.shape)
        with np.errstate(all="ignore"):
            for i in self.derived:
                drift[i] = self._sway(i, values, values[i], drift)
        return drift
