"""The judges catch planted faults."""

import pytest
from check_books import FIRST_SHEET, doubling, tamper, write
from judges import assert_opens_in_gnumeric, assert_sound, assert_valid, need, presence
from xlsxwriter import Workbook

BOOK = "xl/workbook.xml"
CHART = "xl/charts/chart1.xml"


@pytest.fixture
def sound(tmp_path):
    with Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet("My run")
        book.add_worksheet("Other")
        sheet.write_row("A1", [1, 2, "word"])
        sheet.write_formula("A2", "=SUM(A1:B1)*lr", None, 3)
        sheet.merge_range("D4:E4", "", book.add_format())
        sheet.repeat_rows(0)
        sheet.conditional_format("A1", {"type": "formula", "criteria": "=A1>5"})
        book.define_name("lr", "='My run'!$A$1")
        book.define_name("w_1", "='My run'!$B$1")
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "='My run'!$A$1:$B$1"})
        sheet.insert_chart("G1", chart)
    return tmp_path / "a.xlsx"


def test_a_good_workbook_passes_every_judge(sound, tmp_path):
    assert_sound(sound)
    assert_sound(doubling(tmp_path / "shared.xlsx"))
    assert_opens_in_gnumeric(sound)
    assert_valid(write(tmp_path / "plain.xlsx", {"S": {"A1": ("=1+1", 2)}}))


def test_the_validator_and_gnumeric_object_to_an_unknown_element(sound):
    tamper(sound, "<sheetData>", "<planted/><sheetData>")
    with pytest.raises(AssertionError, match="planted"):
        assert_opens_in_gnumeric(sound)
    with pytest.raises(AssertionError, match="planted"):
        assert_valid(sound)


FORMULA_FAULTS = {
    "SUM(A1:B1": "bad syntax",
    "A1+*B1": "bad syntax",
    "A1 B1 2": "bad syntax",
    "+".join(["A1"] * 3000): "8,192 characters",
    "ABS(" * 65 + "1" + ")" * 65: "64 levels",
    f"SUM({','.join('1' * 256)})": "255 arguments",
    f'LEN("{"x" * 256}")': "string of more than 255",
    "STDEV.P(A1:B1)": "not a listed Excel 2007 function",
    "_xlfn.IFNA(A1,0)": "not a listed Excel 2007 function",
    "OFFSET(A1,0,1)": "volatile",
    "SUM(A1:A3)": "circular",
    "Gone!A1": "missing sheet",
    "XFE1": "beyond the edge",
    "#REF!": "broken reference",
    "LR": "undefined name",
}
FAULTS = [
    *((FIRST_SHEET, "SUM(A1:B1)", new, message) for new, message in FORMULA_FAULTS.items()),
    *((BOOK, '"w_1"', f'"{name}"', "illegal defined name") for name in ("w1", "rc", "r2_score", "a b", "1x")),
    *((BOOK, '"Other"', f'"{name}"', "illegal sheet name") for name in ("History", "a/b", "x'", "x" * 32)),
    (BOOK, '"w_1"', '"LR"', "duplicate defined name"),
    (BOOK, '"Other"', '"MY RUN"', "duplicate sheet name"),
    (BOOK, "'My run'!$B$1", "Gone!$B$1", "missing sheet"),
    (CHART, "'My run'!", "Gone!", "missing sheet"),
    (FIRST_SHEET, "A1&gt;5", "A1&gt;", "bad syntax"),
    (FIRST_SHEET, "<f>SUM(A1:B1)*lr</f>", '<f t="shared" si="0"/>', "orphaned"),
    (FIRST_SHEET, "<f>", '<f t="shared" si="0" ref="B2:B3">', "orphaned"),
    (FIRST_SHEET, "<v>3</v>", "<v>nan</v>", "not a finite number"),
    (FIRST_SHEET, "<v>3</v>", "<v>#N/A</v>", 'without t="e"'),
    (FIRST_SHEET, "<v>3</v>", "", "no stored value"),
    (FIRST_SHEET, 'r="B1"', 'r="A1"', "duplicate or out of order"),
    (FIRST_SHEET, '<row r="4"', '<row r="1"', "row 1 is out of order"),
    (FIRST_SHEET, 'r="C1"', 'r="XFE1"', "beyond the edge"),
    (FIRST_SHEET, "</mergeCells>", '<mergeCell ref="E4:F5"/></mergeCells>', "merges overlap"),
    ("xl/sharedStrings.xml", "word", "x" * 32_768, "overlong text"),
]


@pytest.mark.parametrize(("part", "old", "new", "message"), FAULTS, ids=lambda text: text[-16:])
def test_planted_faults_are_unsound(sound, part, old, new, message):
    with pytest.raises(AssertionError, match=message):
        assert_sound(tamper(sound, old, new, part))


@pytest.mark.parametrize(("required", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)])
def test_a_missing_judge_skips_unless_required(monkeypatch, required, outcome):
    monkeypatch.setenv("GDSHEET_REQUIRE_JUDGES", required)
    monkeypatch.setattr(presence.shutil, "which", lambda name: None)
    with pytest.raises(outcome, match="gnumeric"):
        need("gnumeric")
