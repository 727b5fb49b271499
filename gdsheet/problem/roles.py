"""What each column is for, and what kind of problem the target makes: a number, two classes or several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..table import Table
from .columns import Columns, behind, label_text
from .losses import LOSSES, Loss, find_loss


def _is_aside(table: Table, name: str) -> bool:
    return table.is_identifier(name) or table.is_margin_note(name)


def default_target(table: Table) -> list[str]:
    return [next((name for name in reversed(table.names) if not _is_aside(table, name)), table.names[-1])]


def default_features(
    columns: Columns, names: Sequence[str], lets: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Every other column, except ids, margin notes and those that the target is made from. Also the ids."""
    sources = behind(names, columns.derived)
    others = [name for name in columns.table.names if name not in sources]
    ids = [name for name in others if _is_aside(columns.table, name)]
    return [name for name in [*others, *lets] if name not in ids and name not in sources], ids


def choose_loss(settings: Mapping[str, Any], kind: str, columns: Columns, names: Sequence[str]) -> Loss:
    if "loss" in settings:
        loss = find_loss(settings["loss"])
        if kind == "linear" and loss.classifies:
            raise InputError(
                f"{loss.name} needs probabilities, which a line is not. Use the model logistic or softmax."
            )
        # Cross-entropy over two classes goes by both names.
        one_output = kind == "logistic" or (kind == "formula" and len(settings["model"]) == 1)
        if loss.name == "cross-entropy" and one_output:
            return LOSSES["log-loss"]
        many = (
            kind == "mlp"
            and len(names) == 1
            and columns.is_text(names[0])
            and len(columns.classes(names[0])) > 2
        )
        return LOSSES["cross-entropy"] if loss.name == "log-loss" and (kind == "softmax" or many) else loss
    if kind == "mlp" and len(names) == 1 and columns.is_text(names[0]):
        kind = "logistic" if len(columns.classes(names[0])) == 2 else "softmax"
    elif kind == "mlp" and is_zeros_and_ones(columns, names):
        one_hot = (
            len(names) > 1
            and (np.sum([columns.read[name] for name in names], 0)[columns.complete] == 1).all()
        )
        kind = "softmax" if one_hot else "logistic"
    elif kind == "formula" and len(settings["model"]) > len(names) and columns.is_text(names[0]):
        kind = "softmax"
    return LOSSES[{"logistic": "log-loss", "softmax": "cross-entropy"}.get(kind, "half-sse")]


def encode_targets(columns: Columns, names: Sequence[str], many_classes: bool) -> tuple[list[str], list[str]]:
    """The number columns that outputs are compared with, and the class labels if the target has them."""
    if many_classes and len(names) == 1:
        labels = columns.classes(names[0])
        return [columns.indicator(names[0], label) for label in labels], list(map(label_text, labels))
    for name in names:
        if columns.is_text(name) and len(columns.classes(name)) > 2:
            raise InputError(
                f"The target '{name}' has {len(columns.classes(name))} classes, and this model and loss tell "
                "only two apart. Use the model softmax or mlp, with the loss cross-entropy."
            )
    targets = [columns.as_numbers(name)[0] for name in names]
    return targets, list(names) if many_classes else list(columns.levels.get(names[0], ()))


def choose_kind(settings: Mapping[str, Any], kind: str, columns: Columns, target: str) -> str:
    """With no model named, a text target gets a classifier."""
    if kind != "linear" or not columns.is_text(target):
        return kind
    if "model" in settings:
        raise InputError(
            f"The target '{target}' is text. Use the model logistic, softmax or mlp for classes."
        )
    return "logistic" if len(columns.classes(target)) == 2 else "softmax"


def encode_inputs(columns: Columns, features: Sequence[str], targets: Sequence[str]) -> list[str]:
    """The number columns that the model reads."""
    inputs, table = [each for name in features for each in columns.as_numbers(name)], columns.table
    if both := sorted(behind(inputs, columns.derived).intersection(targets)):
        raise InputError(
            f"'{both[0]}' is both an input and the target. Name another with target, or copy the column in the file."
        )
    if not inputs:
        hint = f"Its columns are {', '.join(table.names[:12])}, and the target is '{targets[0]}'."
        raise InputError(f"The model reads no column of {table.source}. {hint} Name one as an input.")
    return inputs


def is_zeros_and_ones(columns: Columns, names: Sequence[str]) -> bool:
    if not all(name in columns.read for name in names):
        return False
    return {value for name in names for value in set(columns.read[name][columns.complete].tolist())} == {0, 1}
