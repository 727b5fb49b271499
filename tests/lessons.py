"""Seeded random lessons, and what tests need to compare a workbook with a run."""

import random

import numpy as np

OPTIMIZERS = ["gd", "sign", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "adamw"]
REGRESSION_LOSSES = ["half-sse", "sse", "mse", "half-mse", "mae", "huber", "ln(1 + (prediction - actual)^2)"]
LAYOUTS = ["full", "compact", "replay"]

# Each keeps its operand where the function is defined.
_WRAPPERS = [
    "exp(tanh({}))", "ln(1 + ({})^2)", "sqrt(2 + sin({}))", "abs({})", "sigmoid({})", "tanh({})", "relu({})",
    "sin({})", "cos({})", "(-({}))", "({})^2", "tanh({})^3", "(1.5 + cos({}))^1.7", "2^sin({})", "0.8^tanh({})",
]  # fmt: skip
_PAIRS = [
    "({} + {})",
    "({} - {})",
    "{} * {}",
    "{} / (2 + cos({}))",
    "min({}, {} + 0.137)",
    "max({}, {} - 0.291)",
]


def random_formula(draw, leaves, depth):
    if depth == 0 or draw.random() < 0.15:
        return draw.choice(leaves)
    if draw.random() < 0.45:
        return draw.choice(_WRAPPERS).format(random_formula(draw, leaves, depth - 1))
    return draw.choice(_PAIRS).format(*(random_formula(draw, leaves, depth - 1) for _ in range(2)))


def random_table(seed, rows):
    numbers = np.random.default_rng(seed)
    x, u = numbers.normal(size=(2, rows)).round(3) + np.array([[0.0004], [1.0002]])
    return {
        "x": x,
        "u": u,
        "colour": [("red", "green", "blue")[i % 3] for i in numbers.permutation(rows)],
        "flag": (numbers.permutation(rows) % 2).astype(float),
        "v": (x * u + numbers.normal(size=rows)).round(3),
        "y": (1 + 2 * x - u + numbers.normal(size=rows) / 3).round(3),
    }


def _random_model(draw):
    def formula(*extra):
        return f"a*x + b*{random_formula(draw, ['x', 'u', 'a', 'c', 'c*u', '0.3', *extra], 3)}"

    regression = {"loss": draw.choice(REGRESSION_LOSSES)}
    network = {
        "model": "mlp",
        "hidden": draw.choice([[2], [3], [5], [3, 2], [6, 6, 5]]),
        "activation": draw.choice(["sigmoid", "tanh", "relu"]),
        "features": ["x", "u"],
    }
    return draw.choice(
        [
            {"model": formula(), "scale": draw.choice(["none", "zscore"]), **regression},
            {"model": formula(), "scale": "minmax", "scale_target": True, **regression},
            {
                "let": {"k": "x*u + 1", "h": f"tanh(d*k + {formula()})"},
                "model": f"e*h + {formula('h')}",
                **regression,
            },
            {"model": [formula(), "c + a*u"], "target": ["y", "v"], **regression},
            {"model": f"sigmoid({formula()})", "target": "flag", "loss": draw.choice(["log-loss", "mse"])},
            {"model": f"0.5 + 0.4*sin({formula()})", "target": "flag", "loss": "log-loss"},
            {"model": [formula(), "c*u", "d*x"], "target": "colour", "loss": "cross-entropy"},
            {"features": ["x", "u", "colour", "v"], "scale": "zscore-sample", **regression},
            {"features": ["x"], "target": ["y", "v"], **regression},
            {"model": "logistic", "features": ["x", "u"], "target": "flag"},
            {
                "model": "softmax",
                "features": ["x", "u"],
                "target": "colour",
                "loss": draw.choice([None, "mse"]),
            },
            network | regression,
            network | {"target": draw.choice(["colour", "flag"])},
        ]
    )


def random_lesson(seed):
    """Keywords for `gdsheet.trace`."""
    draw = random.Random(seed)
    lesson = {"optimizer": draw.choice(OPTIMIZERS), "rate": draw.choice([0.001, 0.003]), "seed": seed}
    lesson["steps"] = draw.choice([0, 1, 7, 13, 24])
    if draw.random() < 0.1:
        lesson["objective"] = f"(a - 1)^2 + b*b + {random_formula(draw, ['a', 'b', 'c', '0.3'], 3)}"
    else:
        lesson |= _random_model(draw) | {"data": random_table(seed, draw.choice([9, 12, 31]))}
        if draw.random() < 0.6:
            lesson |= {"batch": draw.choice([1, 2, 5]), "shuffle": draw.random() < 0.5}
        if draw.random() < 0.3:
            lesson["test"] = 0.25
    optional = {"l1": 0.03, "l2": 0.1, "weight_decay": 0.05, "schedule": "rate * 0.9^epoch / (1 + step/10)"}
    lesson |= {key: value for key, value in optional.items() if draw.random() < 0.25}
    if "a*x" in str(lesson.get("model")) and draw.random() < 0.3:
        lesson["freeze"] = ["a"]
    return lesson


def texts(book, sheet=None):
    """All the text in a workbook's cells, or one sheet's."""
    sheets = [book.sheets[sheet]] if sheet else book.sheets.values()
    return "\n".join(value for each in sheets for value in each.values.values() if isinstance(value, str))


def errors_in(book):
    from gdsheet.checking import CellError

    return [
        (name, place)
        for name, sheet in book.sheets.items()
        for place, value in sheet.values.items()
        if isinstance(value, CellError)
    ]


def assert_close(found, expected, scale=0.0):
    """To a part in 1e9 of the largest number expected, since engines add in different orders."""
    expected = np.asarray(expected, float)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9 * max(scale, np.abs(expected).max()))


def assert_results_match(book, run):
    assert_close([book[f"final_{name}"] for name in run.weights], list(run.weights.values()))
    assert_close(book["final_loss"], run.loss)


def assert_inspects(book, run, step):
    """Inspect shows the run's own weights and gradients at `step`, and the gradient check passes there."""
    row = run.to_frame().iloc[step]
    assert_close([book[f"inspect_{name}"] for name in run.weights], [row[name] for name in run.weights])
    gradients = [row[f"grad_{name}"] for name in run.weights]
    assert_close([book[f"inspect_gradient_{name}"] for name in run.weights], gradients, scale=1e-3)
    assert book["gradient_check"].startswith("PASS")
