"""A run in a few lines of text, for a terminal or a notebook."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .graph.node import lift, substitute
from .graph.printing import array_lengths, show
from .problem.formulas import weight
from .sheets.summary import listed, model_in_words
from .tracer.stopping import WINDOW
from .words import load_words

if TYPE_CHECKING:
    from .run import Run

_SHOWN = 12


def short(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.6g}"


def _assignments(values: Mapping[str, Any]) -> str:
    return listed([f"{name} = {v if isinstance(v, str) else short(v)}" for name, v in values.items()], _SHOWN)


def _stop(run: Run) -> str:
    steps = f"{run.steps:,} step{'s' * (run.steps != 1)}"
    if run.status == "converged":
        return f"converged after {steps}: the loss held still for {WINDOW} epochs"
    if run.status == "finished":
        exact = run.history.length.tolerance is None
        return (
            f"finished the {steps} asked for"
            if exact
            else f"finished after {steps} (max_steps); the loss had not settled"
        )
    end = (
        "the next would be undefined or past 1e100"
        if run.history.broke
        else "the loss is far above its start"
    )
    rate = run.suggested_rate
    remedy = (
        f"Try --rate {rate:g}, which works."
        if rate
        else "No lower rate helped; try scaling or another start."
    )
    return f"diverged from step {run.history.turning_step:,}; after {steps} {end}. {remedy}"


def _fitted(run: Run) -> str | None:
    """A short model with its numbers in it, in original units."""
    problem, weights = run.problem, run.weights_original
    predictions = problem.unrolled.predictions
    if weights is None or len(predictions) != 1 or len(weights) > 6:
        return None
    numbers = {weight(name): lift(float(f"{value:.6g}")) for name, value in weights.items()}

    if array_lengths(predictions, lambda leaf: 8)[0] > 400:
        return None
    text = show(substitute(predictions[0], numbers), "maths", lambda leaf: str(leaf.data[1]))
    text = re.sub(r"\+ \(−([\d.e+−]+)\)(?![²³⁴^])", r"− \1", text).replace("+ −", "− ")
    return f"{problem.data.targets[0]} = {text}"


def _scores(scores: Mapping[str, Any]) -> str:
    if "accuracy" in scores:
        return f"accuracy {scores['accuracy']:.1%}"
    return f"RMSE {short(scores['rmse'])}, R² {scores['r2']:.4g}"


def facts(run: Run) -> dict[str, str]:
    """Labelled lines: the model with its numbers, the loss, why it stopped, and what was left out."""
    problem, data = run.problem, run.problem.data
    found = {"Model": model_in_words(problem, load_words("en")).replace("\n", "; ")}
    found["Weights"] = _assignments(run.weights) + " (on scaled columns)" * bool(data.scaled)
    if fitted := _fitted(run):
        found["Fitted"] = fitted
    elif data.scaled and run.weights_original:
        found["Unscaled"] = _assignments(run.weights_original)
    found["Loss"] = (
        f"{short(run.start_loss)} at the start, {short(run.loss)} at the end ({problem.model.loss.name})"
    )
    found["Rate"] = f"{run.rate:g} with {problem.optimizer.name}" + ", found by trial" * (
        "rate" not in problem.settings
    )
    found["Stopped"] = _stop(run)
    for label, scores in (("Training", run.train), ("Test", run.test)):
        if scores:
            found[label] = f"{scores['rows']:,} row{'s' * (scores['rows'] != 1)}: {_scores(scores)}"
    if run.folds:
        keys: list[str] = [key for key in ("accuracy", "rmse", "r2") if key in run.folds[0]]
        means = {key: sum(fold[key] for fold in run.folds) / len(run.folds) for key in keys}
        found["Folds"] = f"mean of {len(run.folds)}: {_scores(means)}"
    gaps = [
        f"{len(rows.left_out):,} incomplete in {rows.source} (line {listed([str(line) for line, _ in rows.left_out])})"
        for rows in (data.train, data.test)
        if rows and rows.left_out
    ]
    if gaps:
        found["Left out"] = "; ".join(gaps)
    if problem.ignored:
        found["Not used"] = (
            f"{listed(problem.ignored)} (looks like an id or a note; name it in features to use it)"
        )
    if data.new:
        asked = [
            {name: values[i] for name, values in data.new.values.items() if name in data.read}
            for i in range(len(data.new))
        ]
        pairs = [
            f"{_assignments(given)} gives {_assignments(answer)}"
            for given, answer in zip(asked, run.predict(), strict=True)
        ]
        found["Predicted"] = "; ".join(pairs[:3]) + "; …" * (len(pairs) > 3)
    return found


def step_facts(run: Run, step: int) -> dict[str, str]:
    """One step's weights and totals."""
    history, names = run.history, run.problem.weights
    losses, gradients = history.at(np.array([step]))
    rows = {"Weights": history.weights[step], "Gradient": gradients[0]}
    rows |= {"New weights": history.weights[step + 1]} if step < run.steps else {}
    found = {label: _assignments(dict(zip(names, values, strict=True))) for label, values in rows.items()}
    return {"Loss": short(losses[0]), **found}
