"""PyTorch judges the optimizers, losses and presets."""

import numpy as np
import pytest
from judges import need
from lessons import random_table

import gdsheet

DATA = random_table(1, 23)
X = np.column_stack([DATA["x"], DATA["u"]])


@pytest.fixture(scope="module")
def torch():
    need("torch")
    import torch

    return torch


@pytest.mark.parametrize(
    ("optimizer", "judge", "ours", "theirs"),
    [
        ("gd", "SGD", {}, {}),
        ("gd", "SGD", {"weight_decay": 0.1}, {"weight_decay": 0.1}),
        ("momentum", "SGD", {}, {"momentum": 0.9}),
        ("nesterov", "SGD", {"weight_decay": 0.1}, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("adagrad", "Adagrad", {}, {}),
        ("rmsprop", "RMSprop", {}, {}),
        ("rmsprop", "RMSprop", {"eps": 0.1, "momentum": 0.5}, {"eps": 0.1, "momentum": 0.5}),
        ("adam", "Adam", {}, {}),
        (
            "adam",
            "Adam",
            {"beta1": 0.5, "eps": 0.01, "weight_decay": 1},
            {"betas": (0.5, 0.999), "eps": 0.01, "weight_decay": 1},
        ),
        ("adamw", "AdamW", {}, {}),
    ],
)
@pytest.mark.parametrize(("hidden", "batch"), [(1, 2), (6, 23)], ids=["floats", "arrays"])
def test_optimizers_match_over_200_steps(torch, optimizer, judge, ours, theirs, hidden, batch):
    run = gdsheet.trace(
        DATA, model="mlp", hidden=hidden, features=["x", "u"], scale="none", loss="mse", batch=batch,
        optimizer=optimizer, rate=0.002, schedule="rate / (1 + 0.01*step)", steps=200, **ours,
    )  # fmt: skip
    net = torch.nn.Sequential(
        torch.nn.Linear(2, hidden), torch.nn.Tanh(), torch.nn.Linear(hidden, 1)
    ).double()
    torch.nn.utils.vector_to_parameters(torch.tensor(run.problem.start), net.parameters())
    update = getattr(torch.optim, judge)(net.parameters(), lr=0.002, **theirs)
    schedule = torch.optim.lr_scheduler.LambdaLR(update, lambda step: 1 / (1 + 0.01 * step))
    batches = list(zip(torch.tensor(X).split(batch), torch.tensor(DATA["y"]).split(batch), strict=True))
    for step in range(200):
        x, y = batches[step % len(batches)]
        update.zero_grad()
        torch.nn.functional.mse_loss(net(x)[:, 0], y).backward()
        update.step()
        schedule.step()
    expected = torch.nn.utils.parameters_to_vector(net.parameters()).detach()
    np.testing.assert_allclose(list(run.weights.values()), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("size", [1, 800], ids=["mild", "saturated"])
@pytest.mark.parametrize(
    ("settings", "judge"),
    [
        ({"loss": "sse"}, lambda f, z, y: f.mse_loss(z[:, 0], y, reduction="sum")),
        ({"loss": "half-mse"}, lambda f, z, y: f.mse_loss(z[:, 0], y) / 2),
        ({"loss": "mae"}, lambda f, z, y: f.l1_loss(z[:, 0], y)),
        ({"loss": "huber", "huber_delta": 1.5}, lambda f, z, y: f.huber_loss(z[:, 0], y, delta=1.5)),
        ({"loss": "abs(prediction - actual)^3"}, lambda f, z, y: ((z[:, 0] - y).abs() ** 3).mean()),
        (
            {"model": "logistic", "target": "flag"},
            lambda f, z, y: f.binary_cross_entropy_with_logits(z[:, 0], y),
        ),
        ({"model": "softmax", "target": "colour"}, lambda f, z, y: f.cross_entropy(z, y.long())),
    ],
)
def test_losses_and_penalties_match(torch, settings, judge, size):
    settings = settings | {
        "features": ["x", "u"],
        "scale": "none",
        "steps": 0,
        "rate": 0.1,
        "l1": 0.2,
        "l2": 0.3,
    }
    start = {name: size * value for name, value in gdsheet.trace(DATA, **settings).weights.items()}
    ours = gdsheet.trace(DATA, start=start, **settings).to_frame().iloc[0]

    flat = torch.tensor(list(start.values()), dtype=torch.float64, requires_grad=True)
    biases, weights = flat[: len(flat) // 3], flat[len(flat) // 3 :].reshape(-1, 2)
    labels = DATA[settings.get("target", "y")]
    y = torch.tensor([sorted(set(labels)).index(c) for c in labels] if isinstance(labels, list) else labels)
    loss = judge(torch.nn.functional, torch.tensor(X) @ weights.T + biases, y)
    loss = loss + 0.2 * weights.abs().sum() + 0.15 * (weights**2).sum()
    loss.backward()
    assert ours["loss"] == pytest.approx(loss.item(), rel=1e-12)
    np.testing.assert_allclose([ours[f"grad_{name}"] for name in start], flat.grad, rtol=1e-11, atol=1e-13)
