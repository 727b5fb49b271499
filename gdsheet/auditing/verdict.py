"""From evidence to a report: choose the fairest reading, judge it, and explain what fails."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..problem import Problem
from ..words import Words
from .ball import SINGLE, Ball
from .causes import Diagnosis, diagnose
from .evidence import OFF_THE_RUN, Evidence, Picks
from .judge import Comparison, Judgement, judge
from .report import Difference, Finding

_OPENING = slice(12)


def fairest(problem: Problem, readings: Sequence[Evidence], words: Words) -> Judgement:
    """The judgement of the reading that fits best, after the allowances that are no fault of theirs."""
    if len(readings) > 1:
        readings = [min(readings, key=lambda each: judge(problem, each[_OPENING]).wrong)]
    evidence = readings[0]
    opening = judge(problem, evidence[_OPENING])
    if any(each.stage == "loss" for each in opening.failures) and _is_whole_loss(problem, evidence):
        evidence = replace(evidence, losses=Ball.missing(len(evidence), 1)).noting(
            words("audit_note.whole_loss")
        )
        opening = judge(problem, evidence[_OPENING])
    # Float64 numbers may come from float32 data, or from a log(p + 1e-9). Such noise is there from the start.
    if opening.failures and evidence.eps < SINGLE and all(_throughout(each) for each in opening.failures[:1]):
        coarse = replace(evidence, eps=SINGLE).noting(words("audit_note.coarse"))
        if not judge(problem, coarse[_OPENING]).failures:
            evidence = coarse
    return judge(problem, evidence)


def explained(
    judgement: Judgement, readings: Sequence[Evidence], words: Words
) -> tuple[Judgement, list[Diagnosis]]:
    """A diagnosis of each failure. A fault can make every reading equally wrong, so where it has no known
    cause under the chosen one, another under which it has is taken.
    """
    found = [diagnose(judgement, each, words) for each in judgement.failures]
    for reading in () if all(each.complete for each in found) else readings:
        if reading.picks is not judgement.evidence.picks or reading.origin != judgement.evidence.origin:
            other = fairest(judgement.reference.problem, [reading], words)
            causes = [diagnose(other, each, words) for each in other.failures]
            if causes and all(each.complete and not each.sometimes for each in causes):
                return other, causes
    return judgement, found


def _throughout(comparison: Comparison) -> bool:
    return comparison.first <= 2 and 2 * len(comparison.bad_points) * comparison.span >= comparison.judged


def _is_whole_loss(problem: Problem, evidence: Evidence) -> bool:
    """Whether a run in batches logs its loss over all rows, as many do."""
    if (evidence.picks.sizes == problem.batches.count).all():
        return False
    whole = replace(problem, settings={**problem.settings, "batch": problem.batches.count})
    nothing = Ball.missing(*evidence.weights.value.shape)
    losses = replace(
        evidence, picks=Picks.of_lesson(whole, evidence.steps), gradients=nothing, following=nothing
    )
    return not (judge(whole, losses[_OPENING]).failures or judge(whole, losses).failures)


def finding_of(comparison: Comparison, evidence: Evidence, names: Sequence[str], why: Diagnosis) -> Finding:
    point, stage = comparison.first, comparison.stage
    row, weights = point // comparison.span, evidence.weights.value[point]
    theirs, ours = comparison.theirs[row], comparison.ours[row]
    base = weights if stage == "update" else np.zeros(len(weights))
    differences = tuple(
        Difference(
            "loss" if stage == "loss" else names[i],
            float(base[i] + theirs.value[i]),
            float(base[i] + ours.value[i]),
            float(theirs.radius[i] + ours.radius[i]),
        )
        for i in np.flatnonzero(comparison.bad[row]).tolist()
    )
    return Finding(
        stage,
        None if evidence.steps[point] == OFF_THE_RUN else int(evidence.steps[point]),
        dict(zip(names, weights.tolist(), strict=True)),
        differences,
        len(comparison.bad_points) * comparison.span,
        why.sentences if why.complete else (),
        why.either,
        comparison.span,
    )


def partial_notes(diagnoses: Sequence[Diagnosis], words: Words) -> list[str]:
    """What explains some of the wrong weights is a clue, though not yet a cause."""
    clues = [sentence for each in diagnoses if not each.complete for sentence in each.sentences]
    return [words("audit_note.clue", cause=sentence) for sentence in clues]
