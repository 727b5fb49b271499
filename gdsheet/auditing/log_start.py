"""The start of a log that begins after its first update. An optimizer's state depends on it."""

from dataclasses import replace

import numpy as np

from ..problem import Problem
from .ball import Ball
from .evidence import Evidence, Picks
from .judge import judge, stated_update
from .maths import Maths, measure
from .updates import moves

_ROUNDS = 60
_PROOF = slice(12)


def with_first_step(problem: Problem, evidence: Evidence) -> list[Evidence]:
    """The evidence with a step 0 put before it, if the lesson states one or one can be worked out."""
    whole = _from(Ball.exact(problem.start), problem, evidence)
    if len(problem.settings.get("start", ())) == len(problem.weights):
        return [whole]
    if "rate" not in problem.settings:
        return []
    whole = _from(_start_before(problem, whole[:1]), problem, evidence)
    whole.following.value[0] = np.nan  # the start was made to fit this update, so it proves nothing
    return [] if judge(problem, whole[_PROOF]).failures else [whole]


def _from(start: Ball, problem: Problem, evidence: Evidence) -> Evidence:
    whole = evidence[np.append(0, np.arange(len(evidence)))]
    whole.steps[0] = 0
    whole.following[0], whole.weights[0] = evidence.weights[0], start
    whole.losses.value[0] = whole.gradients.value[0] = np.nan
    whole.following.value[~np.logical_and.accumulate(whole.following.given)] = np.nan
    return replace(whole, picks=Picks.of_lesson(problem, whole.steps))


def _start_before(problem: Problem, first: Evidence) -> Ball:
    """Weights whose update lands on `first.following`: step back from there until the guess settles."""
    start = landed = first.following
    for _ in range(_ROUNDS):
        guess = replace(first, weights=Ball(start.value, landed.radius))
        move = moves(stated_update(problem), guess, measure(Maths(problem), guess)[1], {})[0]
        last, start = start, landed + move * -1
        if (np.abs(start.value - last.value) <= landed.radius).all():
            # A bound on one step back, doubled for those that would follow.
            return Ball(start.value, 2 * start.radius)[0]
    return landed[0]
