"""Which answers earn their mark, for a whole class at once. Arrays are (spots, submissions)."""

from dataclasses import dataclass

import numpy as np

from .working import Working


@dataclass(frozen=True)
class Verdicts:
    """An answer is `right`, or else `follows` from the student's earlier slips, or else earns nothing.

    `own` is the sheet as the student had it, gaps worked out, and `expected` what each blank should hold given
    that, to within `allowed`. `constant` says that a sheet has one number in every blank.
    """

    right: np.ndarray
    follows: np.ndarray
    own: np.ndarray
    expected: np.ndarray
    allowed: np.ndarray
    constant: np.ndarray


def judge(working: Working, key: np.ndarray, answers: np.ndarray, changed: np.ndarray) -> Verdicts:
    """`answers` is NaN where there is no number. A sheet whose givens were `changed` gets no follow-through."""
    # In `mended` every slip is put right, so it differs from the key only by the student's own rounding.
    own, mended, expected, allowed = key.copy(), key.copy(), key.copy(), np.zeros(key.shape)
    right, follows = np.zeros(key.shape, bool), np.zeros(key.shape, bool)
    blanks, shown = working.blanks, working.shown
    # A student may use a number as written or with more digits, and may have redone the worked step, rounding.
    loose = np.array([[working.half_unit(i)] for i in range(len(key))]) + np.zeros(key.shape)
    loose[shown] += np.nan_to_num(
        np.abs(working.solve(key[working.givens], rounded=True) - key)[shown], posinf=0
    )
    with np.errstate(all="ignore"):
        for i in blanks:
            answer = answers[i]
            centre, near = working.expect(i, mended, loose)
            right[i] = (np.abs(answer - centre) <= near) | (
                np.abs(answer - key[i]) <= 1.01 * working.half_unit(i)
            )
            mended[i] = np.where(right[i], answer, centre)
            expected[i], allowed[i] = working.expect(i, own, loose)
            follows[i] = ~right[i] & np.isfinite(expected[i]) & (np.abs(answer - expected[i]) <= allowed[i])
            own[i] = np.where(np.isnan(answer), expected[i], answer)
        constant = (answers[blanks] == answers[blanks[0]]).all(0) & ~right[blanks].all(0) & (len(blanks) > 1)
    right[:, constant] = follows[:, constant | changed] = False
    for column in np.flatnonzero(follows.any(0)):
        written = answers[:, column]
        follows[:, column] &= ~np.isin(written, _fillers(written[~(right[:, column] | follows[:, column])]))
    return Verdicts(right, follows, own, expected, allowed, constant)


def _fillers(slips: np.ndarray) -> np.ndarray:
    """Numbers that are wrong in several places were not worked out, even where one happens to follow from another."""
    numbers, counts = np.unique(slips[~np.isnan(slips)], return_counts=True)
    return numbers[counts > 1]
