"""What a factor of a product is, read from the calls that made it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from canviz.adapters.discovery.graph import JOINS, MASKINGS, VIEWS, Node

CHOICES = ("topk", "max", "gather", "take_along_dim")
_RANGES = {"sigmoid": (0, 1), "hardsigmoid": (0, 1), "relu6": (0, 6), "tanh": (-1, 1)}


@dataclass(frozen=True)
class Source:
    """The call that bounds a factor, which is `scale` times its value, plus `shift`."""

    node: Node
    span: tuple[float, float] | None  # None if it is bounded only below, by zero
    scale: float = 1.0
    shift: float = 0.0
    joined: Node | None = None  # where it is set side by side with others


def sources(
    node: Node,
    named: Collection[str] = (),
    scale: float = 1.0,
    shift: float = 0.0,
    joined: Node | None = None,
) -> Iterator[Source]:
    """The bounded calls that the `node` comes from by views, masks and constants alone.

    What one of the `named` submodules returned counts as bounded, if nothing before it is.
    """
    varying = [parent for parent in node.parents if parent.data and not parent.constant]
    numbers = [*node.numbers, *(n for p in node.parents if p.constant for n in p.numbers)]
    found: list[Source] = []
    if node.op in _RANGES:
        found = [Source(node, _RANGES[node.op], scale, shift, joined)]
    elif node.op == "relu":
        found = [Source(node, None, scale, shift, joined)]
    elif node.op in JOINS:
        found = [s for part in varying for s in sources(part, named, scale, shift, joined or node)]
    elif len(varying) == 1 and (step := _affine(node, varying[0], numbers)):
        found = list(sources(varying[0], named, scale * step[0], shift + scale * step[1], joined))
    if not found and node.op in ("clamp", "hardtanh") and len(numbers) == 2:
        found = [Source(node, (numbers[0], numbers[1]), scale, shift, joined)] * (numbers[0] == 0)
    if not found and node.outputs & set(named):
        found = [Source(node, (0, 1), scale, shift, joined)]
    yield from found


def _affine(node: Node, parent: Node, numbers: list[float]) -> tuple[float, float] | None:
    """The scale and shift by which the `node` comes from its one `parent` that varies."""
    first = parent is node.parents[0]
    match node.op, numbers:
        case op, _ if op in VIEWS or op in MASKINGS or op == "clamp":
            return 1, 0
        case "mul", [factor]:
            return factor, 0
        case "mul", _:  # by a mask, or by a weight for each entry
            return 1, 0
        case "div", [divisor] if first and divisor:
            return 1 / divisor, 0
        case "add", [term]:
            return 1, term
        case "sub", [term] if first:
            return 1, -term
        case "sub" | "rsub", [term]:
            return -1, term
    return None


def weighing(node: Node) -> list[Node]:
    """The `node`, and the calls before it back to a softmax or a choice of the top few, if it comes
    from one by masking, scaling and normalising alone. Else nothing."""
    if node.op == "softmax":
        return [node, *(chain[0] if (chain := [weighing(p) for p in node.parents]) else [])]
    varying = [parent for parent in node.parents if parent.data and not parent.constant]
    if node.op == "div":
        varying = varying[:1]
    elif node.op == "mul" and len(varying) == 2:  # by a gate; any other is what it weighs
        gates = [parent for parent in varying if any(s.span for s in sources(parent))]
        varying = [p for p in varying if p not in gates and p.shape == node.shape] * bool(gates)
    elif node.op not in VIEWS | MASKINGS | {"mul", "scatter", "clamp", *CHOICES}:
        return []
    for parent in varying:
        if before := weighing(parent):
            return [node, *before]
    return [node] if node.op == "topk" else []
