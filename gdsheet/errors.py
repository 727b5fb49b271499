"""The one exception that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the place, the problem and the remedy."""


def nearest(name: str, options: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The option that `name` most likely misspells, whatever the letter case."""
    folded = {option.casefold(): option for option in options}
    found = get_close_matches(name.casefold(), folded, n=1, cutoff=cutoff)
    return folded[found[0]] if found else None


def suggest(name: str, options: Iterable[str]) -> str:
    """A sentence that offers the nearest option, or else lists them."""
    options = list(options)
    if found := nearest(name, options):
        return f"Did you mean '{found}'?"
    more = f" and {len(options) - 12} more" if len(options) > 12 else ""
    return f"Choose from: {', '.join(options[:12])}{more}."
