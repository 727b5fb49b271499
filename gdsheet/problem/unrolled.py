"""A model with its layers unrolled: one plain expression for each cell of a row."""

from dataclasses import dataclass
from functools import cached_property

from ..graph.functions import NAMED, named
from ..graph.layers import DOT, unroll
from ..graph.node import Node, reached, rebuild, walk
from ..graph.printing import leaf_count
from .model import Model

# Past either, part of a formula moves to a helper cell: well within Excel's limits, and still readable.
_MOST_REFERENCES = 60
_MOST_DEPTH = 16


@dataclass(frozen=True)
class Unrolled:
    """`gradients` has one row's share for each weight."""

    predictions: tuple[Node, ...]
    errors: tuple[Node, ...]
    loss: Node
    gradients: tuple[Node, ...]

    @cached_property
    def forward(self) -> list[Node]:
        """The named cells from the inputs to the loss."""
        return cells_under([*self.errors, self.loss])

    @cached_property
    def backward(self) -> list[Node]:
        """The named cells that only the gradients need."""
        known = set(self.forward)
        return [node for node in cells_under(list(self.gradients)) if node not in known]

    def touched_by(self, weight: Node) -> set[Node]:
        return reached(self._order, {weight})

    @cached_property
    def _order(self) -> list[Node]:
        return walk([self.loss])


def cells_under(roots: list[Node]) -> list[Node]:
    """Named nodes in reading order: a whole layer comes before anything that uses it."""
    order = walk(roots)
    depth: dict[Node, int] = {}
    for node in order:
        depth[node] = (node.op is NAMED) + max((depth[arg] for arg in node.args), default=0)
    return sorted((node for node in order if node.op is NAMED), key=depth.__getitem__)


def _with_helpers(roots: list[Node]) -> list[Node]:
    new: dict[Node, Node] = {}
    size: dict[Node, int] = {}
    depth: dict[Node, int] = {}
    helpers: dict[Node, Node] = {}

    def measure(node: Node) -> Node:
        cell = node.op is NAMED or not node.args
        # A layer's sum prints as SUMPRODUCT, or is bounded by the limit on a layer's size.
        size[node] = 1 if cell else min(leaf_count(node, size, array=False), 30 if node.op is DOT else 10**9)
        depth[node] = (
            0 if cell else (len(node.op.sheet) > 14) + max(depth[arg] for arg in node.args) + _nests(node)
        )
        return node

    for old in walk(roots):
        node = measure(rebuild(old, [new[arg] for arg in old.args]))
        if size[node] > _MOST_REFERENCES or depth[node] > _MOST_DEPTH:
            for arg in node.args:
                if (
                    size[arg] > _MOST_REFERENCES // 4 or depth[arg] > _MOST_DEPTH // 2
                ) and arg not in helpers:
                    helpers[arg] = measure(named(arg, "helper", str(len(helpers) + 1)))
            node = measure(rebuild(node, [helpers.get(arg, arg) for arg in node.args]))
        new[old] = node
    return [new[root] for root in roots]


def _nests(node: Node) -> bool:
    """A chain of sums adds no brackets; anything else may."""
    return not node.op.sheet.startswith("{0:1}")


def unroll_model(model: Model) -> Unrolled:
    predictions, errors = [out.prediction for out in model.outputs], [out.error for out in model.outputs]
    roots = [*predictions, *errors, model.row_loss, *model.gradients]
    flat = unroll(roots)
    nodes = _with_helpers([node for root in roots for node in flat[root]])
    count = sum(len(flat[node]) for node in predictions)
    return Unrolled(
        tuple(nodes[:count]), tuple(nodes[count : 2 * count]), nodes[2 * count], tuple(nodes[2 * count + 1 :])
    )
