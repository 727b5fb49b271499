"""Whole layers: one matrix product in numpy, and a weighted sum per cell once unrolled.

Values have the shape (..., units, rows). A layer's weights are (..., units, inputs), as in `torch.nn.Linear`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

from .functions import NAMED, SLOPED, maximum
from .node import SUM, Node, Op, add_up, make, walk

STACK = Op(
    "np.concatenate(np.broadcast_arrays(*np.atleast_2d({all})),-2)",
    back=lambda d, out, *parts: [pick(d, unit) for unit in range(len(parts))],
)
MATRIX = Op()  # a leaf in effect: its value is always given whole
PICK = Op("{0}[...,int({1}):int({1})+1,:]")
LAYER = Op(
    "{0}@{1}+{2}",
    back=lambda d, out, w, x, b: (make(OUTER, d, x), make(BACKWARD, w, d, units=x.units), d),
)
BACKWARD: Op = Op("{0}.mT@{1}")
OUTER: Op = Op()  # a gradient per row and weight, which numpy only ever needs added up
OUTER_TOTAL = Op("{0}@{1}.mT")
UNIT_SUM = Op("np.add.reduce({0},-2,keepdims=True)", back=lambda d, out, x: (d,))
UNIT_MAX = Op("np.maximum.reduce({0},-2,keepdims=True)")  # a shift that cancels, so nothing flows back

# The unrolled forms. DOT's operands are all the weights, then all the inputs.
DOT = Op(back=lambda d, out, *x: [d * x[i - len(x) // 2] for i in range(len(x))], binds=SUM)
LARGEST = Op("reduce(np.maximum,({all},))", "MAX({all})", "max({all})", scalar="max({all})")


def stack(parts: Sequence[Node]) -> Node:
    return make(STACK, *parts, units=len(parts))


def matrix(rows: Sequence[Sequence[Node]]) -> Node:
    return make(MATRIX, *map(stack, rows), units=len(rows))


def pick(node: Node, unit: int) -> Node:
    return make(PICK, node, unit, units=0) if node.units else node


def layer(weights: Node, inputs: Node, biases: Node) -> Node:
    return make(LAYER, weights, inputs, biases, units=weights.units)


def unit_sum(node: Node) -> Node:
    return make(UNIT_SUM, node, units=0) if node.units else node


def unit_max(node: Node) -> Node:
    return make(UNIT_MAX, node, units=0)


def products(dot: Node) -> list[Node]:
    half = len(dot.args) // 2
    return [w * x for w, x in zip(dot.args[:half], dot.args[half:], strict=True)]


def pairwise_largest(node: Node) -> Node:
    return reduce(maximum, node.args)


def unroll(roots: Iterable[Node]) -> dict[Node, list[Node]]:
    """For every node under `roots`, one plain expression per unit (per weight, for a matrix)."""
    flat: dict[Node, list[Node]] = {}
    for node in walk(roots):
        flat[node] = _units(node, [flat[arg] for arg in node.args])
    return flat


def _dot(weights: Sequence[Node], inputs: Sequence[Node]) -> Node:
    return weights[0] * inputs[0] if len(weights) == 1 else make(DOT, *weights, *inputs)


def _units(node: Node, args: list[list[Node]]) -> list[Node]:
    op, count = node.op, max(node.units, 1)
    if not args:
        return [node]
    if op in (STACK, MATRIX):
        return [part for parts in args for part in parts]
    if op is PICK:
        return [args[0][int(node.args[1].value)]]
    if op is LAYER:
        w, x, b = args
        return [b[unit] + _dot(w[unit * len(x) : (unit + 1) * len(x)], x) for unit in range(count)]
    if op is BACKWARD:
        return [_dot(args[1], args[0][unit::count]) for unit in range(count)]
    if op is OUTER:
        return [delta * x for delta in args[0] for x in args[1]]
    if op is UNIT_SUM:
        return [add_up(args[0])]
    if op is UNIT_MAX:
        return [make(LARGEST, *args[0])]
    if op is SLOPED:
        return args[0]
    if op is NAMED:
        pairs = zip(args[0], node.data.subjects, strict=True)
        return [make(NAMED, body, data=replace(node.data, subjects=(subject,))) for body, subject in pairs]
    return [make(op, *(arg[unit % len(arg)] for arg in args), data=node.data) for unit in range(count)]
