"""How good predictions are, in original units. The same expressions fill the cells and the results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.evaluate import evaluate, evaluate_all
from ..graph.functions import DEVIATION, absolute, at_most, choose, equal, mean, sqrt, square
from ..graph.node import Node, Op, make, symbol
from .dataset import Rows
from .problem import Problem

# Which cell of a range is the largest, counted from 1.
LARGEST_AT = Op("np.argmax({0},-1,keepdims=True)+1.0", "MATCH(MAX({0}),{0},0)")


def regression_scores(prediction: Node, actual: Node) -> dict[str, Node]:
    """`mean_relative_error` is |error| over the prediction."""
    error = prediction - actual
    mse = mean(square(error))
    return {
        "mse": mse,
        "rmse": sqrt(mse),
        "mae": mean(absolute(error)),
        "r2": 1 - mse / square(make(DEVIATION, actual)),
        "mean_relative_error": mean(absolute(error / prediction)),
    }


def class_number(chances: Node, several: bool) -> Node:
    """Which class, from 1, a range of probabilities picks; or which of two a single one does."""
    return make(LARGEST_AT, chances) if several else choose(at_most(0.5, chances), 2, 1)


def accuracy(predicted: Node, actual: Node) -> Node:
    return mean(choose(equal(predicted, actual), 1, 0))


def classes_of(chances: np.ndarray) -> np.ndarray:
    """Class numbers from (outputs, rows)."""
    node = symbol("score", "chances")
    return np.ravel(evaluate(class_number(node, len(chances) > 1), {node: chances.T})).astype(int)


def _numbers(nodes: Sequence[Node], given: dict[Node, Any]) -> list[float]:
    return [float(np.ravel(value)[0]) for value in evaluate_all(nodes, given)]


def score(problem: Problem, weights: np.ndarray, rows: Rows) -> dict[str, Any]:
    """Scores on `rows`. Several targets each have theirs under "targets", and their means stand for all."""
    data, p, y = problem.data, symbol("score", "prediction"), symbol("score", "actual")
    predicted, actual = problem.predictions(weights, rows), np.array([rows.values[t] for t in data.targets])
    found: dict[str, Any] = {"rows": len(rows), "loss": float(problem.losses(weights[None], rows)[0])}
    if data.classes:
        picked, truth = classes_of(predicted), classes_of(actual)
        confusion = np.zeros((len(data.classes),) * 2, int)
        np.add.at(confusion, (truth - 1, picked - 1), 1)
        found["accuracy"] = _numbers([accuracy(p, y)], {p: picked, y: truth})[0]
        found |= {"classes": list(data.classes), "confusion": confusion.tolist()}
    if not problem.model.outputs[0].softmax:
        nodes = regression_scores(p, y)
        each = [_numbers(list(nodes.values()), {p: a, y: b}) for a, b in zip(predicted, actual, strict=True)]
        found |= {key: sum(values) / len(each) for key, *values in zip(nodes, *each, strict=True)}
        if len(each) > 1:
            found["targets"] = {
                t: dict(zip(nodes, v, strict=True)) for t, v in zip(data.targets, each, strict=True)
            }
    return found
