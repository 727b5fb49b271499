"""Python source for expressions, from which the tracer builds its inner loop."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .evaluate import fill
from .functions import NAMED, SIGN, SLOPED
from .node import CONST, MULTIPLY, Node, Op, make, rebuild, split_factor, walk

_LONGEST_INLINE = 200  # keeps clear of the compiler's limits on nesting
_TIMES_SIGN = Op("{0}*np.sign({1})", scalar="{0} if {1}>0.0 else -{0} if {1}<0.0 else {0}*{1}")


def _cheaper(node: Node) -> Node:
    """The same number for less work. A sign ignores a positive factor, and multiplying by it only chooses."""
    if node.op is not MULTIPLY or node.args[1].op is not SIGN:
        return node
    size, (signed,) = node.args[0], node.args[1].args
    factor, rest = split_factor(signed)
    return make(_TIMES_SIGN, size, rest if factor >= 1 else signed)


def _bare(roots: Sequence[Node], names: dict[Node, str]) -> list[Node]:
    """The same expressions without the wrappers that only matter to sheets and derivatives."""
    new: dict[Node, Node] = {}
    for node in walk(roots, names):
        if node in names:
            new[node] = node
        elif node.op in (NAMED, SLOPED):
            new[node] = new[node.args[0]]
        else:
            new[node] = _cheaper(rebuild(node, [new[arg] for arg in node.args]))
    return [new[root] for root in roots]


def write_source(
    roots: Sequence[Node], names: dict[Node, str], fresh: Iterator[str], scalar: bool
) -> tuple[list[str], list[str]]:
    """Statements to run first, and then an expression for each root.

    `names` gives the variables that hold the leaves. Anything used twice is worked out once, in a variable
    named from `fresh`. `scalar` asks for plain floats in place of numpy arrays.
    """
    roots = _bare(roots, names)
    order = walk(roots, names)
    templates = {node: (scalar and node.op.scalar) or node.op.code for node in order}
    uses = Counter(roots)
    for node in order:
        for i, arg in enumerate(() if node in names else node.args):
            uses[arg] += max(1, templates[node].count(f"{{{i}}}"))
    lines: list[str] = []
    source = dict(names)
    for node in order:
        if node in names:
            continue
        if node.op is CONST:
            source[node] = f"({node.value!r})"
            continue
        code = fill(node.op, [source[arg] for arg in node.args], templates[node])
        if uses[node] > 1 or len(code) > _LONGEST_INLINE:
            source[node] = next(fresh)
            lines.append(f"{source[node]} = {code}")
        else:
            source[node] = f"({code})"
    return lines, [source[root] for root in roots]
