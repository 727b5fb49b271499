"""Reverse-mode differentiation. A derivative is a graph too, so it becomes a formula like any other."""

from collections.abc import Container, Sequence

from .functions import NAMED, Label
from .layers import PICK, unit_sum
from .node import CONST, ONE, ZERO, Node, make, reached, split_factor, walk


def backpropagate(loss: Node, weights: Sequence[Node], deltas: Container[Node] = ()) -> list[Node]:
    """The derivative of `loss` with respect to each of `weights`.

    The derivative at each named node in `deltas` gets a name, and so a cell, that earlier layers refer to.
    """
    leaves = set(weights)
    order = walk([loss], leaves)
    live = reached(order, leaves)
    # tanh's derivative uses tanh's result, and should read it from the cell that already has it.
    cell_of = {node.args[0]: node for node in order if node.op is NAMED}
    adjoints = {loss: ONE}
    for node in reversed(order):
        if node not in adjoints or node in leaves or node.op.back is None:
            continue
        adjoint = adjoints[node]
        if node in deltas and split_factor(adjoint)[1].op not in (NAMED, PICK, CONST):
            adjoint = make(NAMED, adjoint, data=Label("delta", node.data.subjects, node.data.kind))
        for arg, share in zip(
            node.args, node.op.back(adjoint, cell_of.get(node, node), *node.args), strict=True
        ):
            if share is not None and arg in live:
                adjoints[arg] = adjoints.get(arg, ZERO) + (share if arg.units else unit_sum(share))
    return [adjoints.get(weight, ZERO) for weight in weights]
