"""How a run ended, as formulas that follow edits."""

from ..graph.functions import all_of, below, choose, equal, text
from ..graph.node import Node
from ..problem.optimizers import setting
from ..tracer.stopping import WINDOW, at_rest, far_above, settled
from .draft import Draft
from .functions import is_error
from .refs import across
from .run_table import RunTable


def live_status(draft: Draft, run: RunTable) -> Node:
    """Why the run stopped, in a sentence that follows every edit."""
    words, history, whole = draft.words, draft.history, run.whole
    steps = f"{history.steps:,}"
    said = {
        key: text(words(f"verdict.{key}", steps=steps, window=WINDOW))
        for key in ("converged", "finished", "exact", "diverged", "stalled", "unknown", "undefined")
    }
    exact = history.length.tolerance is None
    at_the_end = "exact" if exact else "finished" if history.lower is None else "stalled"
    as_traced = said[at_the_end if history.status == "finished" else history.status]
    if not run.whole_is_live:
        return choose(equal(draft.changed, 0), as_traced, said["unknown"])
    verdict = said["exact" if exact else "finished"]
    if not exact and len(run.marks) > WINDOW:
        tolerance = draft.cells[setting("tolerance")]
        calm = settled(whole[0], whole[-WINDOW - 1 :].down, whole[-WINDOW - 1], whole[-1], tolerance)
        origin, before, now = (
            across([cells[int(k)] for cells in run.weights]) for k in run.marks[[0, -2, -1]]
        )
        still = at_rest(origin, before, now, tolerance)
        # Formulas cannot tell a plateau from the bottom, so a run that met one never claims the bottom.
        level = said["converged" if history.lower is None else "stalled"]
        verdict = choose(all_of(calm, still, below(0, draft.cells[setting("rate")])), level, verdict)
    verdict = choose(
        is_error(whole[-1]),
        said["diverged"],
        choose(far_above(whole[0], whole[-1]), said["diverged"], verdict),
    )
    verdict = choose(is_error(whole[0]), said["undefined"], verdict)
    if draft.gaps:
        verdict = choose(draft.gaps, text(words("verdict.gaps", data=draft.sheet_name("data"))), verdict)
    # The step that broke is not in the workbook, so only the record knows of it.
    return choose(equal(draft.changed, 0), as_traced, verdict) if history.broke else verdict


def advice(draft: Draft, suggested_rate: float | None) -> Node:
    """For a run that diverged: from where, and what would work. It holds only for the inputs as traced."""
    words = draft.words
    since = words("verdict.from", step=f"{draft.history.turning_step:,}")
    remedy = words("verdict.try", rate=f"{suggested_rate:g}") if suggested_rate else words("verdict.no_rate")
    return choose(equal(draft.changed, 0), text(f"{since} {remedy}"), text(""))
