"""Which layout a run gets. The budgets keep a full recalculation in LibreOffice to a few seconds."""

from dataclasses import dataclass

from ..errors import InputError
from ..graph.printing import formula_size
from ..problem import Problem
from ..problem.dataset import Rows
from ..tracer import History

LIVE_CELLS = 200_000  # formulas on Steps or Run, for a layout to be chosen
ARRAY_WORK = 50_000_000  # references that array formulas read in all
ARRAY_SIZE = 250  # references in one array formula; Excel allows 8,192 characters
BLOCK_CELLS = 100_000  # one block; past this, sheets show a window of rows
TABLE_CELLS = 300_000  # Data or Test; likewise
WINDOW_ROWS, WINDOW_CELLS = 500, 30_000
REPLAY_CELLS = 1_000_000  # checkpoints and replay together; past this, Inspect shows checkpoints only
CHECKPOINT_CELLS = 250_000
FORCED_CELLS = 5_000_000  # when a layout is asked for by name
SHEET_ROWS = 1_048_000


@dataclass(frozen=True)
class Plan:
    """`stride` is the steps between rows of Run, and `blocks` how many are on Steps.

    With a `window`, only that many rows are shown, totals are recorded, and nothing is replayed.
    """

    layout: str
    stride: int
    blocks: int
    window: int | None = None
    test_window: int | None = None
    replays: bool = False

    @property
    def live(self) -> bool:
        return self.layout != "replay"


def _block_columns(problem: Problem) -> int:
    unrolled = problem.unrolled
    return (
        1 + len(problem.data.columns) + len(unrolled.forward) + len(unrolled.backward) + len(problem.weights)
    )


def _table_columns(problem: Problem) -> int:
    data = problem.data
    return 1 + len(data.read) + len(data.derived) + len(data.scaled) + len(problem.unrolled.forward)


def _run_columns(problem: Problem) -> int:
    return 4 + len(problem.weights) * (2 + 2 * len(problem.optimizer.states))


def block_cells(problem: Problem) -> int:
    return problem.batches.size * _block_columns(problem) + 2 * _run_columns(problem)


def loss_fits(problem: Problem, times: int, rows: Rows) -> bool:
    """Whether the loss over `rows` can be one formula, written `times` times."""
    size = formula_size([problem.unrolled.loss])[0]
    return size <= ARRAY_SIZE and size * times * len(rows) <= ARRAY_WORK // 2


def _strides(history: History) -> list[int]:
    """Round numbers of steps and of epochs."""
    ladder = [first * 10**power for power in range(8) for first in (1, 2, 5)]
    per_epoch = history.problem.batches.per_epoch
    return sorted({n for rung in ladder for n in (rung, rung * per_epoch) if n <= max(history.steps, 1)})


def _replay(history: History, window: int | None, test_window: int | None) -> Plan:
    problem = history.problem
    block, columns = block_cells(problem), _run_columns(problem) // 2

    def recorded(stride: int) -> int:
        return (history.steps // stride + 2) * columns

    def cost(stride: int) -> float:
        """A formula costs more than a recorded number, and a row for each epoch is worth paying for."""
        return (recorded(stride) + 3 * stride * block) / (1 if stride % problem.batches.per_epoch else 3)

    stride = min(_strides(history), key=cost)
    if window is None and recorded(stride) + stride * block <= REPLAY_CELLS:
        return Plan("replay", stride, stride, None, test_window, replays=True)
    stride = next((n for n in _strides(history) if recorded(n) <= CHECKPOINT_CELLS // 2), history.steps)
    return Plan("replay", stride, 1, window, test_window)


def plan_for(history: History) -> Plan:
    problem, count = history.problem, history.steps + 1
    data, batches, asked = problem.data, problem.batches, problem.settings.get("layout")
    block, wide = block_cells(problem), _table_columns(problem)
    shown = max(2, min(WINDOW_ROWS, WINDOW_CELLS // _block_columns(problem)))
    test_window = shown if data.test and len(data.test) * wide > TABLE_CELLS else None
    large = len(data.train) > shown and (block > BLOCK_CELLS or len(data.train) * wide > TABLE_CELLS)
    budget = FORCED_CELLS if asked else LIVE_CELLS

    def allowed(layout: str, fits: bool, why: str) -> bool:
        if asked == layout and not fits:
            raise InputError(f"The layout {layout} cannot hold this run: {why}. Remove the layout setting.")
        return fits and (asked == layout or not (asked or large))

    cells = count * block + len(data.train) * wide * bool(asked)
    rows = count * (
        2 * batches.size + len(problem.weights) + 20
        if batches.size <= 12 < block // 12
        else batches.size + len(problem.weights) + 12
    )
    why = f"it would take {cells:,} cells in about {rows:,} rows, and the limits are {budget:,} and {SHEET_ROWS:,}"
    if allowed("full", cells <= budget and rows <= SHEET_ROWS, why):
        return Plan("full", 1, count, None, test_window)

    sizes = formula_size([problem.unrolled.loss, *problem.unrolled.gradients])
    dealt = count * batches.size * (batches.seed is not None)  # shuffled batches are written out
    cells = count * _run_columns(problem) + dealt * (1 + len(data.columns)) + block * bool(asked)
    fits = (
        cells <= budget
        and max(count, dealt) <= SHEET_ROWS
        and (asked or sum(sizes) * count * batches.size <= ARRAY_WORK)
    )
    why = "its formulas would be too long" if max(sizes) > ARRAY_SIZE else f"it would take {cells:,} cells"
    if allowed("compact", bool(fits) and max(sizes) <= ARRAY_SIZE, why):
        return Plan("compact", 1, max(1, min(3, count, WINDOW_CELLS // block)), None, test_window)
    return _replay(history, shown if large else None, test_window)
