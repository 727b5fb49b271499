from functools import cache
from pathlib import Path

import pytest

import gdsheet
from gdsheet.checking import check
from gdsheet.lesson import load_lesson
from gdsheet.tracer.sensitivity import is_sensitive

ROOT = Path(__file__).parent.parent
NAMES = list(gdsheet.templates())
SMALL = [name for name in NAMES if name != "house-size"]  # which makes over a million steps
traced, compared = cache(gdsheet.trace), cache(gdsheet.compare)


@pytest.mark.parametrize("name", NAMES)
def test_each_is_in_the_gallery_with_its_data_credited(name):
    assert f"(images/templates/{name}.png)" in (ROOT / "docs" / "templates.md").read_text("utf-8")
    assert (ROOT / "docs" / "images" / "templates" / f"{name}.png").stat().st_size < 150_000
    credits = (ROOT / "samples" / "README.md").read_text("utf-8")
    assert all(f"`{file.name}`" in credits for file in load_lesson(name, {}).files[1:])


@pytest.mark.parametrize("name", SMALL)
def test_each_learns_and_is_live(name):
    run = traced(name)
    assert run.status != "diverged" and run.loss < 0.4 * run.start_loss and run.plan.live


@pytest.mark.parametrize("name", SMALL)
def test_a_copy_of_each_gives_a_workbook_that_recalculates(name, tmp_path):
    lesson = gdsheet.new(name, tmp_path)[0]
    make = gdsheet.compare if load_lesson(lesson, {}).vary else gdsheet.trace
    assert check(make(lesson, steps=1).save(tmp_path / "run.xlsx")).first == ()


@pytest.mark.parametrize("name", NAMES)
def test_none_has_a_run_that_rounding_decides(name):
    runs = [traced(name), *(compared(name).runs if load_lesson(name, {}).vary else ())]
    assert not any(is_sensitive(run.history) for run in runs)


def test_the_classifiers_classify():
    assert traced("penguins-logistic").test["accuracy"] > 0.8
    assert traced("penguins-softmax").test["accuracy"] > 0.9
    assert traced("xor").train["accuracy"] == 1
    assert gdsheet.trace("xor", model="logistic").train["accuracy"] < 1


def test_the_curve_fits():
    assert traced("curve-fit").train["r2"] > 0.99


def test_the_comparisons_show_what_they_promise():
    low, right, high = compared("three-rates").runs
    assert right.loss * 1.5 < low.loss < low.start_loss and high.status == "diverged"
    raw, scaled = compared("scaling").runs
    assert raw.loss > 2 * scaled.loss and gdsheet.trace("scaling", rate=0.08).status == "diverged"
    plain, *others = compared("rosenbrock").runs
    assert all(run.loss < plain.loss / 3 for run in others)
