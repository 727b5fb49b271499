"""Which points a chart shows, and on what scale."""

from collections.abc import Sequence

import numpy as np

from .draft import Draft
from .refs import Ref

_POINTS = 400


def thinned(draft: Draft, strips: Sequence[tuple[str, Ref]], early: bool = True) -> list[Ref]:
    """The strips themselves, or a few hundred of their cells. A run moves fastest `early`, so keep more there."""
    count = strips[0][1].rows.size
    if count <= _POINTS:
        return [cells for _, cells in strips]
    spread = np.linspace(0, 1, _POINTS) ** (2 if early else 1)
    keep = np.array(list(dict.fromkeys(np.round(spread * (count - 1)).astype(int).tolist())))
    table = draft.workings(draft.words("chart.points"), len(keep))
    return [table.add(name, "", cells[keep], "data") for name, cells in strips]


def is_log_worthy(values: np.ndarray) -> bool:
    return bool(values.min() > 0 and values.max() > 200 * values.min())


def round_limits(low: float, high: float) -> tuple[float, float, float]:
    """Round numbers a little outside a range, and a distance between ticks that meets both."""
    unit = float(10.0 ** np.floor(np.log10(high - low)))
    unit /= 5 if high - low < 1.5 * unit else 2 if high - low < 4 * unit else 1
    return float(np.floor(low / unit - 0.05) * unit), float(np.ceil(high / unit + 0.05) * unit), unit
