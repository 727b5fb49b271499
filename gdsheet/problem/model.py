"""A model with its loss: the expressions for one row of data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..errors import InputError, nearest
from ..graph.derive import backpropagate
from ..graph.functions import ACTIVATIONS, NAMED, named, sigmoid
from ..graph.layers import stack, unit_sum
from ..graph.node import Node, add_up, symbols, walk
from ..lesson.settings import PRESETS
from ..table import Table
from . import presets
from .columns import Columns, behind, column, label_text
from .dataset import Dataset, assemble, no_data
from .formulas import Formulas, weight, with_pre_activation
from .losses import LOSSES, Loss, Output, find_loss, logit_of, softmax
from .usage import preset_of, scale_of


@dataclass(frozen=True)
class Model:
    """`groups` are the weights as numpy holds them (one, a layer's biases or its matrix), each with the size
    of its random start. `kind` is a preset's name, "formula" or "objective".
    """

    kind: str
    groups: Mapping[Node, float]
    outputs: tuple[Output, ...]
    loss: Loss
    row_loss: Node

    @cached_property
    def weights(self) -> tuple[str, ...]:
        return tuple(symbols(self.groups, "weight"))

    @cached_property
    def gradients(self) -> list[Node]:
        """One row's gradient for each group."""
        cells = [node for node in walk([self.row_loss], self.groups) if node.op is NAMED]
        # An activation's delta belongs to its pre-activation.
        deltas = {
            node
            for node in cells
            if node.data.kind in ("z", "let", "prediction") and node.args[0].op not in ACTIVATIONS.values()
        }
        return backpropagate(self.row_loss, list(self.groups), deltas)


def _formula_groups(formulas: Formulas, roots: Sequence[Node], what: str) -> dict[Node, float]:
    present = set(symbols(roots, "weight"))
    if not present:
        raise InputError(f"The {what} has no weight to learn. Add one, as a and b are in a + b*x.")
    order = dict.fromkeys([*formulas.start, *formulas.weights])
    return {weight(name): 1.0 for name in order if name in present}


def objective_model(settings: Mapping[str, Any], formulas: Formulas) -> tuple[Model, Dataset]:
    cost = formulas.parse(settings["objective"], "the objective")
    loss = Loss("objective", lambda out: cost, summed=True)
    groups = _formula_groups(formulas, [cost], "objective")
    return Model("objective", groups, (), loss, named(cost, "loss")), no_data()


def _is_aside(table: Table, name: str) -> bool:
    return table.is_identifier(name) or table.is_margin_note(name)


def _default_target(table: Table) -> list[str]:
    return [next((name for name in reversed(table.names) if not _is_aside(table, name)), table.names[-1])]


def _default_features(
    columns: Columns, names: Sequence[str], lets: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Every other column, except ids, margin notes and those that the target is made from. Also the ids."""
    sources = behind(names, columns.derived)
    others = [name for name in columns.table.names if name not in sources]
    ids = [name for name in others if _is_aside(columns.table, name)]
    return [name for name in [*others, *lets] if name not in ids and name not in sources], ids


def _choose_loss(settings: Mapping[str, Any], kind: str, columns: Columns, names: Sequence[str]) -> Loss:
    if "loss" in settings:
        loss = find_loss(settings["loss"])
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
    elif kind == "mlp" and all(name in columns.read for name in names):
        seen = {value for name in names for value in set(columns.read[name][columns.complete].tolist())}
        kind = "logistic" if seen == {0, 1} else kind
    elif kind == "formula" and len(settings["model"]) > len(names) and columns.is_text(names[0]):
        kind = "softmax"
    return LOSSES[{"logistic": "log-loss", "softmax": "cross-entropy"}.get(kind, "half-sse")]


def _encode_targets(
    columns: Columns, names: Sequence[str], many_classes: bool
) -> tuple[list[str], list[str]]:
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


def _output(value: Node, actual: Node, subjects: tuple[str, ...], many_classes: bool) -> Output:
    parts = softmax(value, subjects) if many_classes else None
    prediction = named(parts.shares if parts else value, "prediction", *subjects)
    return Output(prediction, actual, named(prediction - actual, "error", *subjects), parts)


def _parse_model(settings: Mapping[str, Any], formulas: Formulas) -> list[Node]:
    texts = settings["model"]
    if (
        len(texts) == 1
        and texts[0].isalpha()
        and (likely := nearest(texts[0], PRESETS))
        and not formulas.lets
    ):
        raise InputError(f"There is no model '{texts[0]}'. Did you mean '{likely}'?")
    return [formulas.parse(text, "the model") for text in texts]


def data_model(
    settings: Mapping[str, Any], formulas: Formulas, columns: Columns
) -> tuple[Model, Dataset, list[str]]:
    """The model, its data, and any id columns that were passed over."""
    table, lets = columns.table, [name for name in formulas.lets if name in columns.derived]
    names = columns.require(settings["target"] if "target" in settings else _default_target(table), "target")
    kind, ids = preset_of(settings) or "formula", list[str]()
    if kind == "formula":
        values = _parse_model(settings, formulas)
        features = symbols(values, "column")
    elif "features" in settings:
        features = columns.require(settings["features"], "features")
    else:
        features, ids = _default_features(columns, names, lets)
    for name in [*features, *names]:
        columns.use(name)
    formulas.used.update(features, names)
    if "model" not in settings and columns.is_text(names[0]):
        kind = "logistic" if len(columns.classes(names[0])) == 2 else "softmax"
    elif kind == "linear" and columns.is_text(names[0]):
        raise InputError(
            f"The target '{names[0]}' is text. Use the model logistic, softmax or mlp for classes."
        )

    loss = _choose_loss(settings, kind, columns, names)
    if kind == "linear" and loss.classifies:
        raise InputError(
            f"{loss.name} needs probabilities, which a line is not. Use the model logistic or softmax."
        )
    many_classes = kind == "softmax" or loss.name == "cross-entropy"
    targets, classes = _encode_targets(columns, names, many_classes)
    inputs = [each for name in features for each in columns.as_numbers(name)]
    if both := sorted(behind(inputs, columns.derived) & {*names, *targets}):
        raise InputError(
            f"'{both[0]}' is both an input and the target. Name the column to predict with target."
        )
    if not inputs:
        hint = f"Its columns are {', '.join(table.names[:12])}, and the target is '{names[0]}'."
        raise InputError(f"The model reads no column of {table.source}. {hint} Name one as an input.")
    subjects = ("",) if len(targets) == 1 else tuple(classes if many_classes else names)
    actual = [column(name) for name in targets]

    if kind == "formula":
        if len(values) != len(targets):
            raise InputError(
                f"The model has {len(values)} formula(s) for {len(targets)} target(s) or classes. Give one for "
                "each, and write decimals with a point."
            )
        groups = _formula_groups(formulas, values, "model")
        if many_classes:
            logits = stack(
                [named(value, "z", subject) for value, subject in zip(values, subjects, strict=True)]
            )
            outputs = [_output(logits, stack(actual), subjects, True)]
        else:
            parts = zip(values, actual, subjects, strict=True)
            outputs = [_output(with_pre_activation(v, s), y, (s,), False) for v, y, s in parts]
    else:
        if kind == "mlp":
            hidden, activation = settings.get("hidden", [3]), settings.get("activation", "tanh")
            network = presets.network(inputs, hidden, activation, len(targets))
        else:
            network = presets.one_layer(inputs, subjects)
        groups, value = network.groups, network.output
        if many_classes:
            value = named(value, "z", *subjects)
        elif kind == "logistic" or loss.classifies or classes:
            value = sigmoid(named(value, "z", *subjects))
        outputs = [_output(value, stack(actual), subjects, many_classes)]

    probability = loss.classifies or kind == "logistic"
    if len(targets) > 1 and not many_classes:
        classes = []
    elif not classes and (probability or _zeros_and_ones(columns, names[0], outputs[0])):
        classes = ["0", "1"]
    if settings.get("scale_target") and (probability or classes):
        raise InputError("scale_target is not used by a classifier, whose target is 0 or 1. Remove it.")
    scale_target = settings.get("scale_target", kind == "mlp" and not (probability or classes))
    dataset = assemble(columns, inputs, targets, names, classes, scale_of(settings), scale_target)
    row_loss = named(add_up(unit_sum(loss.cost(out)) for out in outputs), "loss")
    return Model(kind, groups, tuple(outputs), loss, row_loss), dataset, ids


def _zeros_and_ones(columns: Columns, name: str, output: Output) -> bool:
    """A sigmoid trained on 0s and 1s is a classifier under any loss."""
    if logit_of(output.prediction) is None or name not in columns.read:
        return False
    return set(columns.read[name][columns.complete].tolist()) == {0, 1}
