"""The Overview sheet: the problem, its inputs and results, predictions, and how to read the rest."""

from collections.abc import Sequence

from ..graph.functions import all_of, below, choose, equal, text
from ..graph.node import Node, substitute
from ..problem.formulas import weight
from ..problem.linear import in_original_units, lines_of, original_weights
from ..problem.optimizers import setting
from ..tracer.stopping import WINDOW, at_rest, far_above, settled
from ..version import __version__
from .data import Examples, with_unit
from .draft import ORDER, TOP, Draft
from .exact import can_spell, least_squares_cells, spelled_out
from .functions import index, is_error
from .judging import Judging
from .model import Allowed, Role
from .page import Columns, Content, Page
from .refs import Ref, across, stacked
from .run_table import RunTable
from .summary import as_toml, problem_in_words, reproducing_settings

SPAN = 6  # columns of text and tables; the charts stand to their right
_BELOW_ONE = ("momentum", "beta1", "beta2", "alpha", "tolerance")
_LEGEND: tuple[Role, ...] = ("input", "weight", "forward", "backward", "update", "recorded")
_MOST_TERMS = 120  # the intercept in original units has a term for each input
_LONGEST_SETTINGS = 1_500


def input_numbers(draft: Draft) -> dict[str, float]:
    """The settings that have an input cell."""
    history = draft.history
    numbers = {"rate": history.rate, **draft.problem.numbers}
    if history.length.tolerance is not None:
        numbers["tolerance"] = history.length.tolerance
    return numbers


def put_input(draft: Draft, page: Page, row: int, column: int, name: str, value: float) -> None:
    words, cell = draft.words, page.put(row, column, value, "input")
    draft.cells[setting(name)] = draft.define("learning_rate" if name == "rate" else f"setting_{name}", cell)
    high = 1 if name in _BELOW_ONE else None
    page.sheet.allowed.append(Allowed(cell.area, words("input.share" if high else "input.number"), 0, high))
    draft.watched.append((words("overview.rate") if name == "rate" else name, cell, None))


def lay_inputs(draft: Draft, top: int, page: Page) -> int:
    """A labelled input cell for the rate and each other number. Returns the next free row."""
    words, numbers = draft.words, input_numbers(draft)
    for row, (name, value) in enumerate(numbers.items(), top):
        page.put(row, 1, words("overview.rate") if name == "rate" else name, "label")
        put_input(draft, page, row, 2, name, value)
        found = name == "rate" and "rate" not in draft.problem.settings
        page.put(row, 3, words("input.found" if found else f"input.{name}"), "note", span=SPAN - 2, wrap=True)
    return top + len(numbers)


def lay_starts(draft: Draft, table: Columns) -> None:
    """The names of the weights, and an input cell for each start value."""
    words, names = draft.words, draft.problem.weights
    table.add(words("cell.weight"), "", list(names), "label")
    cells = table.add(words("overview.start"), "", draft.problem.start, "input")
    draft.starts = [draft.define(f"start_{name}", cells[i]) for i, name in enumerate(names)]
    draft.watched += [(name, cell, None) for name, cell in zip(names, draft.starts, strict=True)]


def live_status(draft: Draft, run: RunTable) -> Node:
    """Why the run stopped, in a sentence that follows every edit."""
    words, history, whole = draft.words, draft.history, run.whole
    steps = f"{history.steps:,}"
    said = {
        key: text(words(f"verdict.{key}", steps=steps, window=WINDOW))
        for key in ("converged", "finished", "exact", "diverged", "unknown")
    }
    exact = history.length.tolerance is None
    as_traced = said["exact" if exact and history.status == "finished" else history.status]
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
        verdict = choose(
            all_of(calm, still, below(0, draft.cells[setting("rate")])), said["converged"], verdict
        )
    verdict = choose(
        is_error(whole[-1]),
        said["diverged"],
        choose(far_above(whole[0], whole[-1]), said["diverged"], verdict),
    )
    # The step that broke is not in the workbook, so only the record knows of it.
    return choose(equal(draft.changed, 0), as_traced, verdict) if history.broke else verdict


class Overview:
    """Made in two goes: the inputs, which every other sheet reads, and later the results."""

    def __init__(self, draft: Draft, title: str) -> None:
        self.draft, self.words, problem = draft, draft.words, draft.problem
        words, self.row = draft.words, TOP
        self.page = page = draft.open(
            "overview", title, problem.settings.get("about", words("overview.about")), SPAN
        )
        page.sheet.widths, page.sheet.frozen = {1: 20, SPAN + 1: 3}, (1, 0)
        page.sheet.portrait = True
        self._heading("problem")
        for label, paragraph in problem_in_words(problem, words).items():
            self._paragraph(label, paragraph)
        self.lines = lines_of(problem)
        self.spelled = (
            self.lines if can_spell(self.lines, original_weights(problem, draft.history.weights[-1])) else []
        )

        self.result_row = self._heading("result")
        self.row += 4 + (draft.history.status == "diverged") + len(self.spelled)
        self._heading("inputs")
        self.row = lay_inputs(draft, self.row, page)
        self.predict_row = 0
        if problem.has_data:
            data = problem.data
            self.new = data.new or data.train.take(slice(1))
            self.asked = [name for name in data.needs(data.inputs) if name in data.read]
            self.predict_row = self._heading("predict")
            self.answers = len(data.targets) + bool(data.classes)
            self.row += -(-len(self.new) // (SPAN - 1)) * (len(self.asked) + self.answers + 1) - 1
        self._heading("weights")
        self.table = Columns(page, self.row, len(problem.weights))
        lay_starts(draft, self.table)
        self.row = self.table.bottom + 1

    def _heading(self, key: str) -> int:
        """Open a section, and return the row under its heading."""
        self.row += self.row > TOP
        self.page.put(self.row, 1, self.words(f"overview.{key}"), "heading", span=SPAN)
        self.row += 1
        return self.row

    def _paragraph(self, label: str, paragraph: Content, role: Role = "text") -> None:
        self.page.put(self.row, 1, label, "label")
        self.page.put(self.row, 2, paragraph, role, span=SPAN - 1, wrap=True)
        self.row += 1

    def lay_results(self, run: RunTable, judging: Judging | None, suggested_rate: float | None) -> None:
        draft, words, page, row, history = (
            self.draft,
            self.words,
            self.page,
            self.result_row,
            self.draft.history,
        )
        draft.define(
            "status", page.put(row, 1, live_status(draft, run), "result", span=SPAN, wrap=True, align="left")
        )
        if history.status == "diverged":
            advice = words("verdict.from", step=f"{history.turning_step:,}") + " "
            advice += (
                words("verdict.try", rate=f"{suggested_rate:g}")
                if suggested_rate
                else words("verdict.no_rate")
            )
            page.put(
                row := row + 1,
                1,
                choose(equal(draft.changed, 0), text(advice), text("")),
                "alert",
                span=SPAN,
                wrap=True,
            )
        table = Columns(page, row + 1 + len(self.spelled), 1)
        kept = words("common.recorded") * (not run.whole_is_live)
        role: Role = "recorded" if kept else "result"
        table.add(words("overview.steps"), "", run.step[-1], "result", digits="whole")
        table.add(words("overview.start_loss"), kept, run.whole[0], role)
        draft.define(
            "final_loss",
            table.add(
                words("overview.final_loss"),
                kept,
                run.final_loss or run.whole[-1],
                "result" if run.final_loss else role,
            )[0],
        )
        for which, key in (
            ("train", "accuracy"),
            ("test", "accuracy"),
            ("train", "r2"),
            ("test", "r2"),
            ("test", "rmse"),
        ):
            if judging and (cell := judging.scores.get((which, key))) and not isinstance(cell.item, str):
                digits = "percent" if key == "accuracy" else "auto"
                note = words(f"test.{which}") + f", {judging.targets[0]}" * (len(judging.targets) > 1)
                table.add(
                    words(f"score.{key}"),
                    note,
                    cell,
                    "recorded" if which in judging.recorded else "result",
                    digits=digits,
                )
        page.sheet.together.append((self.result_row - 1, table.bottom))
        originals = self._weights(run)
        for offset, line in enumerate(self.spelled, 1):
            spelled = spelled_out(draft, line, originals)
            page.put(row + offset, 1, spelled, "result", span=SPAN, wrap=True, align="left")
        if self.predict_row:
            self._predictions(run.final_weights)

    def _weights(self, run: RunTable) -> dict[str, Ref]:
        """Final weights beside the exact answer. Returns their cells in original units."""
        draft, words, table, names = self.draft, self.words, self.table, self.draft.problem.weights
        scaled = words("block.scaled") * bool(draft.scaling)
        kept = not draft.plan.live
        final = table.add_each(
            words("common.final"),
            words("common.recorded") if kept else scaled,
            run.final_weights,
            "recorded" if kept else "weight",
        )
        for i, name in enumerate(names):
            draft.define(f"final_{name}", final[i])
        columns = {words("common.final"): final}
        if exact := least_squares_cells(draft, self.lines):
            contents, values, live = exact
            place = table.head(
                words("overview.least_squares"), words("overview.exact") if live else words("common.recorded")
            )
            cells = [self.page.put(table.first + i, place, content, "result" if live else "recorded", values=value)
                     for i, (content, value) in enumerate(zip(contents, values, strict=True))]  # fmt: skip
            columns[words("overview.least_squares")] = stacked(cells)
        short = draft.scaling and all(len(line.terms) <= _MOST_TERMS for line in self.lines)
        formulas = in_original_units(draft.problem, self.lines, draft.scaling) if short else None
        found = []
        for header, strip in columns.items() if formulas else ():
            scope = {weight(name): strip[i] for i, name in enumerate(names)}
            originals = [substitute(formula, scope) for formula in (formulas or {}).values()]
            found.append(table.add_each(header, words("overview.original"), originals, "result"))
        self.page.sheet.together.append((table.top - 1, table.bottom))
        return {name: (found or [final])[0][i] for i, name in enumerate(names)}

    def _predictions(self, weights: Sequence[Ref]) -> None:
        """Inputs here, the forward pass on Workings, and the answers here again."""
        draft, words, page, data = self.draft, self.words, self.page, self.draft.problem.data
        height = len(self.asked) + self.answers + 1
        places = [
            (self.predict_row + i // (SPAN - 1) * height, 2 + i % (SPAN - 1)) for i in range(len(self.new))
        ]
        typed = {
            name: [
                page.put(top + offset, place, value, "input")
                for (top, place), value in zip(places, self.new.values[name], strict=True)
            ]
            for offset, name in enumerate(self.asked)
        }
        labels = {
            name: draft.workings(name, len(data.levels[name])).add(name, "", list(data.levels[name]), "label")
            for name in self.asked
            if name in data.levels
        }
        for name, cells in typed.items():
            draft.define(f"predict_{name}", cells[0][0])
            for cell in cells if name in labels else ():
                page.sheet.allowed.append(
                    Allowed(cell.area, words("input.choice"), choices=labels[name].area)
                )
        classes = data.classes and draft.workings(words("data.picked"), len(data.classes)).add(
            words("data.picked"), "", list(data.classes), "label"
        )
        examples = Examples(draft, draft.workings(words("overview.predict"), len(self.new)))
        examples.read({name: list[Node](cells) for name, cells in typed.items()}, "data", data.inputs)
        examples.scale(data.inputs)
        examples.predict(weights, words("common.final"))

        names = data.classes[-len(data.targets) :] if data.classes else data.targets
        answers = [
            words("overview.chance", name=name)
            if data.classes
            else words("data.predicted", name=with_unit(draft, name))
            for name in names
        ]
        labelled = [
            *(with_unit(draft, name) for name in self.asked),
            *answers,
            *[words("data.picked")] * bool(data.classes),
        ]
        for top in dict(places):
            page.put(top, 1, labelled, "label", height=len(labelled), wrap=True)
        for i, (top, place) in enumerate(places):
            results = page.each(
                top + len(self.asked),
                place,
                [cells[i] for cells in examples.predictions],
                "result",
                digits="percent" if data.classes else "auto",
            )
            if i == 0:
                draft.define("predicted", results[0])
            if classes and examples.picked:
                page.put(top + height - 2, place, index(classes.down, examples.picked[i]), "result")
        page.sheet.together.append((self.predict_row - 1, self.predict_row + height - 2))

    def lay_guide(self, sensitive: bool) -> None:
        """The legend, the sheets, the layout, and how to make the run again."""
        draft, words, page, plan = self.draft, self.words, self.page, self.draft.plan
        top = self._heading("legend")
        for role in _LEGEND:
            page.put(self.row, 1, words(f"legend.{role}"), role, align="left")
            page.put(self.row, 2, words(f"legend.{role}_note"), "note", span=SPAN - 1, wrap=True)
            self.row += 1
        page.sheet.together.append((top - 1, self.row - 1))
        top = self._heading("sheets")
        for key in ORDER[1:]:
            if key in draft.pages:
                self._paragraph(draft.sheet_name(key), words(f"guide.{key}"), "note")
        page.sheet.together.append((top - 1, self.row - 1))
        top = self._heading("record")
        kind = "window" if plan.window else "checkpoints" if not (plan.live or plan.replays) else plan.layout
        self._paragraph(
            words("overview.layout"),
            f"{plan.layout}: " + words(f"layout.{kind}", stride=f"{plan.stride:,}"),
            "note",
        )
        if sensitive:
            self._paragraph(words("overview.sensitive"), words("overview.sensitive_note"), "note")
        self._paragraph(words("overview.made_by"), f"gdsheet {__version__}", "note")
        settings = reproducing_settings(draft.history)
        lines = [
            f"{key} = {as_toml(value)}" for key, value in settings.items() if key not in ("title", "about")
        ]
        for i, line in enumerate(_paragraphs(lines)):
            self._paragraph(words("overview.settings") * (i == 0), line, "note")
        page.sheet.together.append((top - 1, self.row - 1))


def _paragraphs(lines: Sequence[str]) -> list[str]:
    """Lines in groups small enough for a row's height, which has a limit."""
    pieces = [
        line[at : at + _LONGEST_SETTINGS] for line in lines for at in range(0, len(line), _LONGEST_SETTINGS)
    ]
    groups = [""]
    for piece in pieces:
        if len(groups[-1]) + len(piece) > _LONGEST_SETTINGS or groups[-1].count("\n") > 12:
            groups.append("")
        groups[-1] += "\n" * bool(groups[-1]) + piece
    return [group for group in groups if group]
