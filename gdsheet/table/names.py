"""Column names: tidying, matching and recognising them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from gdsheet.errors import InputError

_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")
_ID = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid))"  # id, house_id, Student ID
    r"|.*[a-z\d](Id|ID)"  # PassengerId, but not acid or HUMID
    r"|(?i:id[\W_].*|identifier|index|idx|#|no\.|nr\.?|(row|serial|record)[\W_]?(id|no\.?|num|number))"
    r"|(?i:(user|customer|student|passenger|patient|house|order|sample)id)"
)
_COUNTER = re.compile(
    r"(?i:row[\W_]?names?|rows?|no|num|obs|observation|case|s\.?[\W_]?no\.?|(first|last|full)?[\W_]?name"
    r"|(user|customer|student|passenger|patient|house|order|sample|case|roll)[\W_]?(name|no\.?|nr\.?|num|number))"
)


def match_name(name: str, names: Iterable[str]) -> str | None:
    """`name` if it is among `names`, else the one that matches it apart from case and spaces."""
    names = tuple(names)
    if name in names:
        return name
    wanted = _fold(name)
    found = list(dict.fromkeys(other for other in names if _fold(other) == wanted))
    if len(found) > 1:
        listed = " or ".join(f"'{other}'" for other in found)
        raise InputError(f"'{name}' could mean column {listed}. Write the name exactly as the header has it.")
    return found[0] if found else None


@lru_cache(maxsize=1 << 16)
def _fold(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def tidy_name(text: str) -> str:
    """A header cell as a name: on one line, with single spaces."""
    return " ".join(text.split())


def default_names(count: int) -> list[str]:
    """Names for columns that have none: x1, x2 and so on, and y for the last."""
    return [f"x{i}" if i < count else "y" for i in range(1, count + 1)]


def is_index_name(name: str) -> bool:
    """Whether pandas gave this name to an index that it had saved and then read back."""
    return _PANDAS_INDEX.fullmatch(name) is not None


def is_id_name(name: str) -> bool:
    return _ID.fullmatch(name) is not None


def is_counter_name(name: str) -> bool:
    """A name such as `row` or `Student number`, which a measurement could have too."""
    return _COUNTER.fullmatch(name) is not None
