"""One iteration as a block of cells. Steps, Inspect, audits and handouts all use this layout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..graph.functions import NAMED, at_most, choose, mean, total
from ..graph.node import ONE, ZERO, Node, add_up, lift, substitute, symbol, walk
from ..problem import Problem
from ..problem.columns import column
from ..problem.formulas import weight
from ..problem.optimizers import GRADIENT, RATE, WEIGHT, setting
from ..problem.problem import EPOCH, STEP
from ..problem.unrolled import cells_under
from ..words import Words
from .functions import index
from .model import Area, Role
from .naming import cell_name, loss_maths, maths, meaning
from .page import Columns, Content, Page
from .refs import Numbers, Ref, runs

WRAP = 9  # columns of numbers in one table, where a block is small enough to wrap
_WRAPPED_ROWS, _WRAPPED_COLUMNS = 12, 72
_UNFOLDED = 10
_TALL = 25  # past this many rows, totals go above the rows, where they can be seen


@dataclass(frozen=True)
class Givens:
    """The cells that a block reads. `cells` has each setting, and each column's strip of training rows.

    `deck` is the shuffle's strip. With a `window`, blocks show that many rows in place of their batch.
    """

    problem: Problem
    words: Words
    cells: Mapping[Node, Ref]
    deck: Ref | None = None
    window: int | None = None

    @property
    def settings(self) -> dict[Node, Node]:
        return {node: ref for node, ref in self.cells.items() if node.data[0] == "setting"}

    def rate(self, step: Node) -> Node:
        """The rate at a step."""
        problem = self.problem
        scope = self.settings | {STEP: step, EPOCH: problem.batches.epoch(step)}
        return substitute(problem.schedule or setting("rate"), scope)

    def penalty(self, weights: Sequence[Ref]) -> Node:
        """The whole penalty, of weights that lie along rows."""
        problem = self.problem
        ranges = runs([ref for ref, yes in zip(weights, problem.penalized, strict=True) if yes])
        costs = [(substitute(problem.penalty, self.settings | {WEIGHT: run}), run) for run in ranges]
        return add_up(total(cost) if run.is_range and cost is not ZERO else cost for cost, run in costs)


@dataclass(frozen=True)
class Start:
    """What a block starts from. `states` has each optimizer state's old values: one per weight, or one in all.

    `known` is the tracer's (loss, gradients) for the block's totals to be stored with. `recorded` is the cells
    that stand in for those totals when only a window of rows is shown. `rows` fixes the batch's rows (from 0).
    """

    step: Content
    weights: Sequence[Content]
    states: Mapping[str, Sequence[Content]] = field(default_factory=dict)
    known: tuple[np.ndarray, np.ndarray] | None = None
    recorded: tuple[Node, Sequence[Node]] | None = None
    rows: np.ndarray | None = None


@dataclass(frozen=True)
class _Column:
    header: str
    maths: str
    expr: Node
    role: Role
    key: Node | None = None  # what it stands for in later formulas
    share_of: int | None = None  # totalled: the weight whose gradient it is, or -1 for the loss


def _evenly(count: int, most: int) -> int:
    """How many go in each row, to have the fewest rows and have them alike."""
    return -(-count // -(-count // most))


class Block:
    """Lays a block out from the top down. `row` is the next free row.

    `lay` does it all; a caller with things to say in between calls the parts in order. Afterwards `cells` has
    a strip for each column and named node, `row_gradients` one for each weight, and `loss`, `gradients`,
    `new_weights` and `new_states` the results. Keywords of `style` apply to every calculated cell.
    """

    def __init__(
        self, page: Page, top: int, givens: Givens, start: Start, step: Node | None = None, **style: Any
    ) -> None:
        self.page, self.top, self.row, self.givens, self.start, self.style = (
            page,
            top,
            top,
            givens,
            start,
            style,
        )
        self.problem, self.words = givens.problem, givens.words
        self.size = givens.window or (self.problem.batches.size if start.rows is None else len(start.rows))
        self.dealt = start.rows is None and not givens.window and not self.problem.batches.whole
        self.ragged = self.dealt and self.problem.batches.ragged
        self.cells: dict[Node, Node] = dict(givens.settings)
        self.step: Node = step or ZERO
        self.weights: list[Ref] = []
        self.folds = False  # whether tall tables show their first rows only, until the reader unfolds them
        self.numbers: Ref | None = None
        self.counts: Ref | None = None
        self.row_gradients: list[Ref] = []
        self.sums: dict[int, Ref] = {}  # of the rows shown, by weight; the loss is at -1
        self.totals: dict[int, Ref] = {}  # what the update uses: with the penalty, or recorded
        self.old_states: dict[str, Ref] = {}
        self.new_states: dict[str, Ref] = {}
        self._forward, self._backward = self._forward_columns(), self._backward_columns()
        count = len(self._forward) + len(self._backward) + self.ragged
        self.wraps = self.size <= _WRAPPED_ROWS and count <= _WRAPPED_COLUMNS
        self.joined = count <= WRAP
        sizes = (len(self._forward), len(self._backward))
        apart = max(_evenly(size, WRAP - self.ragged) if self.wraps else size for size in sizes) + self.ragged
        update = 3 + len(self.problem.optimizer.states) + len(self._update_cells(False))
        self.width = 1 + max(count if self.joined else apart, update)

    @property
    def loss(self) -> Ref:
        return self.totals[-1]

    @property
    def gradients(self) -> list[Ref]:
        return [self.totals[i] for i in range(len(self.problem.weights))]

    @property
    def count(self) -> Node:
        """How many rows the batch has."""
        return total(self.counts.down) if self.counts else lift(self.size)

    def lay(self) -> Block:
        self.heading()
        self.lay_weights()
        if self.joined:
            self._tables([*self._forward, *self._backward])
        else:
            self.lay_forward()
            self.lay_backward()
        self.lay_update()
        return self

    def heading(self) -> None:
        page, row, batches = self.page, self.row, self.problem.batches
        page.put(row, 1, self.words("block.step"), "heading")
        self.step = page.put(row, 2, self.start.step, "heading", digits="whole", align="left")
        used = 2
        if not batches.whole:
            page.put(row, 3, self.words("block.epoch"), "heading", align="right")
            page.put(row, used := 4, batches.epoch(self.step), "heading", digits="whole", align="left")
        if used < self.width:
            page.put(row, used + 1, None, "heading", span=self.width - used)
        self.row += 1

    def lay_weights(self, label: str = "block.weights", role: Role = "weight") -> None:
        page, names = self.page, self.problem.weights
        across = _evenly(len(names), self.width - 1) if self.wraps else len(names)
        for first in range(0, len(names), across):
            page.along(self.row, 2, names[first : first + across], "header")
            page.put(self.row + 1, 1, self.words(label), "label")
            self.weights += page.along(
                self.row + 1, 2, self.start.weights[first : first + across], role, **self.style
            )
            self.row += 2
        self.cells |= dict(zip(map(weight, names), self.weights, strict=True))
        self.row += 1

    def lay_forward(self) -> None:
        self._tables(self._forward)

    def lay_backward(self, recap: bool = False) -> None:
        """With `recap`, the few cells that the gradients are made of are shown again beside them."""
        read = walk([each.expr for each in self._backward], self.cells)
        again = [each for each in self._forward if each.key in read]
        fits = recap and len(again) + len(self._backward) <= 6
        copies = [_Column(c.header, "", self.cells[c.key], c.role, c.key) for c in again if c.key and fits]
        self._tables([*copies, *self._backward])

    def _forward_columns(self) -> list[_Column]:
        data, words, unrolled = self.problem.data, self.words, self.problem.unrolled
        columns = [
            _Column(name, words("block.scaled") * (name in data.scaled), column(name), "data", column(name))
            for name in data.columns
        ]
        for node in unrolled.forward:
            share_of = -1 if node is unrolled.loss else None
            rule = loss_maths(self.problem, words) if node is unrolled.loss else meaning(node, words)
            columns.append(_Column(cell_name(node, words), rule, node.args[0], "forward", node, share_of))
        return columns

    def _backward_columns(self) -> list[_Column]:
        words, unrolled = self.words, self.problem.unrolled
        columns = [
            _Column(cell_name(n, words), meaning(n, words), n.args[0], "backward", n)
            for n in unrolled.backward
        ]
        for i, (name, slope) in enumerate(zip(self.problem.weights, unrolled.gradients, strict=True)):
            columns.append(
                _Column(words("cell.slope", weight=name), maths(slope, words), slope, "backward", share_of=i)
            )
        return columns

    def _tables(self, columns: Sequence[_Column]) -> None:
        across = _evenly(len(columns), WRAP - self.ragged) if self.wraps else len(columns)
        for first in range(0, len(columns), across):
            self._table(columns[first : first + across])

    def _row_numbers(self, table: Columns) -> None:
        batches, words = self.problem.batches, self.words
        places = np.arange(1, self.size + 1)[None]
        numbers: Content = places if self.start.rows is None else self.start.rows[None] + 1
        if self.dealt:
            deck = self.givens.deck and self.givens.deck.down
            numbers = self.numbers or batches.row(self.step, Numbers(places), deck)
        if not self.problem.has_data:
            table.column += 1
            return
        made = table.add(words("block.row"), "", numbers, "data", digits="whole", align="center")
        self.numbers = self.numbers or made
        if self.ragged:
            inside = choose(at_most(batches.position(self.step, Numbers(places)), batches.count), 1, 0)
            made = table.add(words("block.counts"), words("block.counts_note"), self.counts or inside, "data")
            self.counts = self.counts or made
            last = int(made.rows.max())
            self.page.highlight(
                Area(made.sheet, made.row, 1, last, self.width),
                'AND({0}&""="0",ISNUMBER($A' + f"{made.row}))",
                "muted",
                made,
            )

    def _given(self, node: Node) -> Node:
        """A column's values in this batch."""
        strip = self.givens.cells[node]
        if self.dealt and self.numbers:
            return index(strip.down, self.numbers)
        return strip[slice(self.size) if self.start.rows is None else self.start.rows]

    def _table(self, columns: Sequence[_Column]) -> None:
        totalled = any(each.share_of is not None for each in columns)
        lines = self._total_lines() if totalled else []
        above = self.size > _TALL
        table = Columns(self.page, self.row, self.size, gap=len(lines) * above)
        self._row_numbers(table)
        row = table.top + 2 if above else table.bottom + 1
        for offset, line in enumerate(lines):
            self.page.put(row + offset, 1, self.words(f"block.{line}"), "label", total=line != "penalty")
        for each in columns:
            if each.expr in self.givens.cells and each.expr not in self.cells:
                cells = table.add(each.header, each.maths, self._given(each.expr), each.role)
            else:
                cells = table.add(
                    each.header,
                    each.maths,
                    each.expr,
                    each.role,
                    scope=self.cells,
                    **self.style,
                )
            if each.key:
                self.cells[each.key] = cells
            if each.share_of is not None:
                self.row_gradients += [cells] * (each.share_of >= 0)
                self._totals(row, cells, each.share_of, each.role, lines)
        self.page.sheet.together.append((table.top, table.bottom + len(lines) * (not above)))
        self.row = table.bottom + 2 + len(lines) * (not above)
        if self.folds and above:
            self.page.sheet.folded.append((table.first + _UNFOLDED, table.bottom))
            note = self.words("block.folded", count=f"{self.size - _UNFOLDED:,}")
            self.page.put(table.bottom + 1, 1, note, "note", span=min(self.width, WRAP))
            self.row += 1

    def _total_lines(self) -> list[str]:
        lines = ["sum" if self.problem.model.loss.summed else "mean"] * (self.size > 1)
        if self.start.recorded:
            return [*lines, "recorded"]
        return lines + ["penalty", "total"] * (self.problem.penalty is not ZERO and not self.givens.window)

    def _known(self, share_of: int) -> np.ndarray | None:
        if self.start.known is None:
            return None
        return (self.start.known[0] if share_of < 0 else self.start.known[1][:, share_of])[:, None]

    def over_rows(self, per_row: Node) -> Node:
        """The batch's sum or mean of an expression over ranges."""
        if self.size == 1:
            return per_row
        if self.counts:
            return self.problem.from_sum(total(per_row * self.counts.down), self.count)
        return total(per_row) if self.problem.model.loss.summed else mean(per_row)

    def _totals(self, row: int, cells: Ref, share_of: int, role: Role, lines: Sequence[str]) -> None:
        problem, result = self.problem, cells
        self.sums[share_of] = penalty = cells
        for offset, line in enumerate(lines):
            content: Node
            if line == "recorded" and self.start.recorded:
                content = self.start.recorded[0] if share_of < 0 else self.start.recorded[1][share_of]
            elif line == "penalty" and share_of < 0:
                content = problem.share(self.count) * self.givens.penalty(self.weights)
            elif line == "penalty":
                slope = substitute(problem.penalty_slope, self.cells | {WEIGHT: self.weights[share_of]})
                content = problem.share(self.count) * slope * (ONE if problem.penalized[share_of] else ZERO)
            else:
                content = self.sums[share_of] + penalty if line == "total" else self.over_rows(cells.down)
            known = self._known(share_of) if line == lines[-1] else None
            look: Role = "recorded" if line == "recorded" else role
            result = self.page.put(
                row + offset, cells.column, content, look, values=known, total=line != "penalty", **self.style
            )
            if line in ("sum", "mean"):
                self.sums[share_of] = result
            penalty = result
        self.totals[share_of] = result

    def _update_cells(self, shared: bool) -> list[Node]:
        optimizer = self.problem.optimizer
        return [n for n in cells_under([optimizer.new_weight]) if (n in optimizer.shared.values()) == shared]

    def lay_update(self, show_rate: bool = False) -> None:
        """The settings that all weights share, then a row for each weight. Frozen ones come last."""
        problem, optimizer, words, page, top = (
            self.problem,
            self.problem.optimizer,
            self.words,
            self.page,
            self.row,
        )
        scope = self.cells | {RATE: self.givens.rate(self.step)}
        if show_rate or problem.schedule or optimizer.shared:
            table = Columns(page, self.row, 1, left=2)
            if show_rate or problem.schedule:
                note = maths(problem.schedule, words) if problem.schedule else words("block.rate_note")
                scope[RATE] = table.add(words("cell.rate"), note, scope[RATE], "data", **self.style)
            self._states(table, scope, {name: self.start.states[name] for name in optimizer.shared}, True)
            self.row = table.bottom + 2

        free, frozen = np.flatnonzero(problem.free).tolist(), np.flatnonzero(~problem.free).tolist()
        table = Columns(page, self.row, len(free))
        table.add("", "", [problem.weights[i] for i in free], "label")
        scope[WEIGHT] = table.add_each(
            words("cell.weight"), "", [self.weights[i] for i in free], "weight", **self.style
        )
        scope[GRADIENT] = table.add_each(
            words("cell.gradient"), "", [self.totals[i] for i in free], "backward", **self.style
        )
        self._states(
            table,
            scope,
            {name: [self.start.states[name][i] for i in free] for name in optimizer.states},
            False,
        )
        rule = optimizer.new_weight
        new = table.add(
            words("cell.new_weight"), maths(rule, words), rule, "update", scope=scope, **self.style
        )
        found = {i: new[place] for place, i in enumerate(free)}
        for row, i in enumerate(frozen, table.bottom + 1):
            page.put(row, 1, problem.weights[i], "label")
            page.put(row, 3, words("block.frozen"), "note", align="right")
            found[i] = page.put(row, new.column, page.put(row, 2, self.weights[i], "weight"), "update")
        self.new_weights = [found[i] for i in range(len(problem.weights))]
        self.row = table.bottom + len(frozen) + 2
        page.sheet.together.append((top, self.row - 2))

    def _states(
        self, table: Columns, scope: dict[Node, Node], old: Mapping[str, Sequence[Content]], shared: bool
    ) -> None:
        words = self.words
        for name, values in old.items():
            self.old_states[name] = table.add_each(
                words("cell.old", name=name), "", values, "data", digits=self.style.get("digits", "auto")
            )
            scope[symbol("state", name)] = self.old_states[name]
        for node in self._update_cells(shared):
            scope[node] = made = table.add(
                cell_name(node, words),
                meaning(node, words),
                node.args[0],
                "update",
                scope=scope,
                **self.style,
            )
            if node.op is NAMED and node.data.subjects[0] in old:
                self.new_states[node.data.subjects[0]] = made

    def state_cells(self, states: Mapping[str, Ref]) -> dict[str, list[Ref | None]]:
        """`old_states` or `new_states` by weight, as `Start` takes them. A frozen weight has none."""
        places = np.cumsum(self.problem.free) - 1
        return {
            name: [cells[0]] if name in self.problem.optimizer.shared
            else [cells[int(place)] if free else None for place, free in zip(places, self.problem.free, strict=True)]
            for name, cells in states.items()
        }  # fmt: skip
