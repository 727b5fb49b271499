"""Who gets a sheet, and what each one's files are called."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import InputError
from ..table import read_table
from .options import MAX_STUDENTS, whole

ALONE = "worksheet"
_LONGEST = 200
_LONGEST_STEM = 120  # bytes, well within any file system's 255
# What some system refuses in a file's name, hides, or takes for a device or for Excel's lock file.
_UNSAFE = re.compile(
    r'[\\/:*?"<>|\x00-\x1f\x7f]|^[.~ ]+|[. ]+$|^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)', re.IGNORECASE
)


@dataclass(frozen=True)
class Student:
    id: str
    name: str = ""


def read_class(roster: object, variants: int | None) -> list[Student]:
    """The students of a roster (a file, a table or a list of ids), or so many numbered ones."""
    if roster is not None and variants is not None:
        raise InputError("'roster' and 'variants' both say who gets a sheet. Keep one.")
    if variants is not None:
        return [Student(str(n + 1)) for n in range(whole("variants", variants, 1, MAX_STUDENTS))]
    if roster is None:
        return [Student(ALONE)]
    listed = isinstance(roster, list | tuple)
    table = read_table({"id": roster} if listed else roster, name="the roster")
    if not 0 < len(table) <= MAX_STUDENTS:
        raise InputError(f"{table.source} has {len(table):,} students. List from 1 to {MAX_STUDENTS:,}.")
    ids = table.texts("id", keep_na=True)
    names = table.texts("name", keep_na=True) if table.find("name") else [None] * len(ids)
    found: dict[str, Student] = {}
    for line, id, name in zip(table.lines, ids, names, strict=True):
        where = f"Row {line} of {table.source}"
        if not id:
            raise InputError(f"{where} has no id. Fill it in, or remove the row.")
        if id in found:
            raise InputError(f"{where} repeats the id '{id}'. Give each student their own.")
        if max(len(id), len(name or "")) > _LONGEST:
            raise InputError(f"{where} has an id or name of over {_LONGEST} characters. Shorten it.")
        found[id] = Student(id, name or "")
    return list(found.values())


def _folded(stem: str) -> str:
    return unicodedata.normalize("NFKC", stem).casefold()


def file_stems(ids: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """Each id as a file's name. One that is unsafe, or that some system would confuse with another, gets a tag."""
    safe = {id: _UNSAFE.sub("_", id).encode()[:_LONGEST_STEM].decode(errors="ignore") for id in ids}
    uses = Counter(map(_folded, [*taken, *(id for id, stem in safe.items() if stem == id)]))
    return {
        id: id
        if stem == id and uses[_folded(id)] == 1
        else f"{stem}-{hashlib.sha256(id.encode()).hexdigest()[:8]}"
        for id, stem in safe.items()
    }
