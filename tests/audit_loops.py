"""Training loops written by hand in NumPy, as a user would write them, each with a switch for every fault.

They share no code with gdsheet.
"""

from itertools import pairwise

import numpy as np
import pandas as pd

_random = np.random.default_rng(5)
X = _random.normal(size=(12, 2)) * [3, 0.5] + [10, -1]
Z = (X - X.mean(0)) / X.std(0)
Y = Z @ [1.0, -0.7] + 0.5 + _random.normal(size=12) * 0.4
LABELS = (np.median(Y) < Y + _random.normal(size=12)) * 1.0

ACTIVATIONS = {
    "tanh": (np.tanh, lambda z, a: 1 - a * a),
    "sigmoid": (lambda z: 1 / (1 + np.exp(-z)), lambda z, a: a * (1 - a)),
    "relu": (lambda z: np.maximum(z, 0), lambda z, a: z > 0),
}
# The lesson for each model: its settings, hidden layers and activation.
MODELS = {
    "formula": ({"model": "a*u + b*v + c", "scale": "zscore", "loss": "half-sse", "rate": 0.02}, [], None),
    "linear": ({"model": "linear", "loss": "mse", "rate": 0.05}, [], None),
    "logistic": ({"model": "logistic", "rate": 0.3}, [], None),
    **{
        name: (
            {"model": "mlp", "hidden": hidden, "activation": activation, "loss": "mse", "rate": 0.05}
            | {"scale_target": False},
            hidden,
            activation,
        )
        for name, hidden, activation in (
            ("tanh", [3], "tanh"),
            ("sigmoid", [2], "sigmoid"),
            ("relu", [4], "relu"),
            ("deep", [3, 3], "relu"),
        )
    },
}


def lesson(model, **more):
    """Keywords for `audit`."""
    data = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "y": LABELS if model == "logistic" else Y})
    return {"data": data, **MODELS[model][0], **more}


def names(model):
    if not MODELS[model][1]:
        return ["a", "b", "c"] if model == "formula" else ["w_u", "w_v", "bias"]
    sizes, found = [2, *MODELS[model][1], 1], []
    for n in range(1, len(sizes)):
        found += [f"w{n}_{i + 1}_{j + 1}" for i in range(sizes[n]) for j in range(sizes[n - 1])]
        found += [f"b{n}_{i + 1}" for i in range(sizes[n])]
    return found


def backprop(model, flat, fault="", rate=0.0, l2=0.0, rows=slice(None)):
    """The loss and the gradient at the weights `flat`, which lie in the order of `names`."""
    _, hidden, activation = MODELS[model]
    x = {"unscaled": X, "minmax": (X - X.min(0)) / np.ptp(X, axis=0), "sample": Z * (11 / 12) ** 0.5}.get(
        fault, Z
    )
    x, y = x[rows].astype(flat.dtype), (LABELS if model == "logistic" else Y)[rows].astype(flat.dtype)
    sizes, layers, at = [2, *hidden, 1], [], 0
    for inputs, units in pairwise(sizes):
        layers.append(
            (flat[at : (at := at + units * inputs)].reshape(units, -1), flat[at : (at := at + units)])
        )
    signals, sums = [x], []
    for w, b in layers:
        sums.append(signals[-1] @ w.T + b)
        active = len(sums) < len(layers) and fault != "no activation"
        signals.append(ACTIVATIONS[activation][0](sums[-1]) if active else sums[-1])
    out = 1 / (1 + np.exp(-sums[-1])) if model == "logistic" else sums[-1]
    error = out - (y if fault == "broadcast" else y[:, None])
    if model == "logistic":
        loss, slope = (
            -np.mean(y[:, None] * np.log(out) + (1 - y[:, None]) * np.log(1 - out)),
            error / error.size,
        )
    elif model == "formula":
        loss, slope = 0.5 * np.sum(error**2), error
    else:
        loss, slope = np.mean(error**2), 2 * error / error.size
    if fault == "squared error":
        slope = slope * out * (1 - out)
    count = len(y) if model != "formula" else 1 / len(y)
    delta = slope.sum(1, keepdims=True) * {"sign": -1, "twice": 2, "half": 0.5, "count": count}.get(fault, 1)
    parts = []
    for n in reversed(range(len(layers))):
        w, b = layers[n]
        no_input = fault == "input" or (fault == "first input" and not n)
        dw, db = delta.T @ (np.ones_like(signals[n]) if no_input else signals[n]), delta.sum(0)
        if fault == "square transposed" and len(set(dw.shape)) == 1:
            dw = dw.T
        if l2:
            loss += l2 / 2 * (np.sum(w**2) + np.sum(b**2) * (fault == "bias"))
            dw, db = dw + l2 * w * (fault != "penalty"), db + l2 * b * (fault == "bias")
        parts[:0] = [(dw.T if fault == "transposed" else dw).ravel(), db]
        if n:
            delta = delta @ (w - rate * dw if fault == "updated" else w)
            if fault not in ("derivative", "no activation"):
                delta = delta * ACTIVATIONS[activation][1](sums[n - 1], signals[n])
    gradient = np.concatenate(parts)
    if fault == "swapped":
        gradient[[0, 1]] = gradient[[1, 0]]
    if fault == "unheard of":
        gradient += 0.1 * np.cos(7 * flat)
    return loss, gradient


@np.errstate(all="ignore")
def train(model, fault="", steps=25, adam=False, l2=0.0, rate=None, dtype=np.float64):
    """A log with the loss and gradients."""
    rate = (rate or MODELS[model][0]["rate"]) * (3 if fault == "rate" else 1)
    w = np.random.default_rng(1).normal(size=len(names(model))).astype(dtype) * 0.6
    w = np.trunc(w * 5) if fault == "integers" else w
    log, m, v, total = [], 0, 0, 0
    for step in range(steps):
        loss, g = backprop(model, w, fault, rate, l2)
        if fault == "in turn":
            moving = w.copy()
            for i in range(len(w)):
                g[i] = backprop(model, moving)[1][i]
                moving[i] -= rate * g[i]
        if fault == "accumulates":
            g = total = total + g
        log.append([step, *w, loss, *g])
        if adam:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            c1, c2 = (1, 1) if fault == "correction" else (1 - 0.9 ** (step + 1), 1 - 0.999 ** (step + 1))
            g = m / c1 / (np.sqrt(v / c2) + 1e-8)
        w = np.trunc(w - rate * g) if fault == "integers" else w - rate * g
    columns = ["step", *names(model), "loss", *(f"grad_{name}" for name in names(model))]
    return pd.DataFrame(np.array(log, float), columns=columns)


def weights_only(log):
    return log[[name for name in log if name != "loss" and not name.startswith("grad_")]]
