"""`grade`: from returned workbooks to marks, marked copies and a class summary."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .. import xlsx
from ..errors import InputError
from ..files import AnyPath, atomic
from ..tracer import Progress
from .folder import put, staged
from .gradebook import Row, check_gradebook, to_csv
from .marked import marked_copy, read_form
from .marking import Marks, mark
from .missed import Missed, most_missed, summary_book
from .scheme import Scheme, read_scheme
from .submissions import Foreign, Reader, Submission, gather

_MARKED, _SUMMARY = "marked", "summary.xlsx"


@dataclass(frozen=True)
class Grades:
    """The rows of the gradebook, every blank from the most missed down, and the files that were written."""

    title: str
    rows: list[Row]
    missed: list[Missed]
    file: Path
    marked: dict[str, Path]
    summary: Path

    def to_json(self) -> dict[str, Any]:
        tables = {"rows": list(map(asdict, self.rows)), "missed": list(map(asdict, self.missed))}
        marked = {id: str(path) for id, path in self.marked.items()}
        return tables | {"file": str(self.file), "marked": marked, "summary": str(self.summary)}


def grade(
    folder: AnyPath,
    files: AnyPath | Iterable[AnyPath],
    output: AnyPath | None = None,
    *,
    force: bool = False,
    progress: Progress | None = None,
) -> Grades:
    """Mark returned workbooks, or folders of them, against the handout in `folder`.

    The marks go to `output`, by default marks.csv in `folder`. Marked copies and the summary go in `folder`.
    """
    folder = Path(folder)
    scheme, form = read_scheme(folder), read_form(folder)
    output, paths = Path(output or folder / "marks.csv"), gather(files)
    check_gradebook(output, force)
    report = progress or (lambda done, total: None)
    chosen, others = _read_all(scheme, paths, report)
    names = {each.student: Path(_MARKED, f"{scheme.students[each.student].stem}.xlsx") for each in chosen}
    _check_targets([output, *(folder / name for name in (Path(_SUMMARY), *names.values()))], paths, force)
    marks: dict[int, Marks] = {}
    with atomic(output) as gradebook, staged(folder) as stage:
        for each in mark(scheme, chosen):
            marks[each.student] = each
            put(stage / names[each.student], marked_copy(form, scheme, each))
            report(2 * len(paths) - len(chosen) + len(marks), 2 * len(paths))
        missed = most_missed(scheme, list(marks.values()))
        put(stage / _SUMMARY, xlsx.to_bytes(summary_book(scheme, missed, len(marks))))
        rows = [_row(scheme, number, marks.get(number)) for number in range(len(scheme.students))] + others
        gradebook.write_bytes(to_csv(rows))
    copies = {scheme.students[number].id: folder / name for number, name in names.items()}
    return Grades(scheme.title, rows, missed, output, copies, folder / _SUMMARY)


def _read_all(scheme: Scheme, paths: Sequence[Path], report: Progress) -> tuple[list[Submission], list[Row]]:
    """One submission for each student who has any, and a row for every other file."""
    reader, others = Reader(scheme), []
    handed: dict[int, list[Submission]] = {}
    for done, path in enumerate(paths, 1):
        try:
            found = reader.read(path)
            handed.setdefault(found.student, []).append(found)
        except InputError as error:
            status = "foreign" if isinstance(error, Foreign) else "unreadable"
            others.append(Row(status=status, reason=str(error), file=str(path)))
        report(done, 2 * len(paths))
    chosen = []
    for number, several in handed.items():
        # An untouched copy handed in beside the real one must not take its place.
        chosen.append(fullest := max(several, key=lambda each: each.filled))
        for each in several:
            if each is not fullest:
                reason = f"It is a second sheet of {scheme.students[number].id}. {fullest.path} was marked."
                others.append(Row(status="duplicate", reason=reason, file=str(each.path)))
                fullest.notes.append(f"The same sheet was also handed in as {each.path}.")
    return chosen, others


def _check_targets(targets: Sequence[Path], submissions: Sequence[Path], force: bool) -> None:
    handed_in = set(map(os.path.realpath, submissions))
    for path in filter(os.path.exists, targets):
        if os.path.realpath(path) in handed_in:
            raise InputError(
                f"{path} is among the files to mark, and would be replaced. Move it, or leave it out."
            )
        if path.suffix == ".xlsx":
            xlsx.check_output(path, force=force)


def _row(scheme: Scheme, number: int, marks: Marks | None) -> Row:
    student, blanks = scheme.students[number], scheme.working.blanks
    if marks is None:
        reason = "No readable file is this student's sheet."
        return Row(student.id, student.name, None, len(blanks), status="missing", reason=reason)
    first, submission = marks.first_wrong, marks.submission
    reason = " ".join(filter(None, (marks.remark, *submission.notes)))
    return Row(
        student.id,
        student.name,
        marks.score,
        len(blanks),
        "" if first is None else f"{scheme.sheet}!{scheme.spots[blanks[first]].address}",
        "" if first is None else marks.answers[first].comment,
        marks.followed,
        len(submission.formulas),
        "flagged" if reason else "marked",
        reason,
        str(submission.path),
    )
