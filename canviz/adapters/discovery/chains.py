"""What a factor of a product is, read from the calls that made it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from canviz.adapters.discovery.graph import JOINS, MASKINGS, VIEWS, Node

CHOICES = ("topk", "max", "gather", "take_along_dim")
_RANGES = {"sigmoid": (0, 1), "hardsigmoid": (0, 1), "relu6": (0, 6), "tanh": (-1, 1)}


@dataclass(frozen=True)
class Source:
    """The last call that shapes a bounded factor, which is `scale` times it, plus `shift`."""

    node: Node
    squashing: Node  # the call that bounds it: the same, unless a threshold or a mask follows
    span: tuple[float, float] | None  # None if it is bounded only below, by zero
    scale: float = 1.0
    shift: float = 0.0
    joined: Node | None = None  # where it is set side by side with others

    @property
    def reach(self) -> tuple[float, float]:
        """The least and the most that the factor can be."""
        one, other = (self.shift + self.scale * end for end in self.span or (0, math.inf))
        return min(one, other), max(one, other)


def sources(node: Node, named: Collection[str] = ()) -> list[Source]:
    """The bounded calls that the `node` comes from by views, masks and constants alone.

    What one of the `named` submodules returned counts as bounded, if nothing before it is.
    """
    varying = [parent for parent in node.parents if parent.data and not parent.constant]
    numbers = [*node.numbers, *(n for p in node.parents if p.constant for n in p.numbers)]
    found: list[Source] = []
    if node.op in _RANGES or node.op == "relu":
        found = [Source(node, node, _RANGES.get(node.op))]
    elif node.op in JOINS:
        found = [replace(s, joined=node) for part in varying for s in sources(part, named)]
    elif node.op in ("clamp", "hardtanh") and varying:
        found = _clamped(node, sources(varying[0], named), numbers)
    elif varying and _is_threshold(node, varying, numbers):
        inner = sources(varying[-1], named)
        found = [
            Source(node, s.squashing, s.span and (0, s.reach[1])) for s in inner if s.scale > 0
        ]
        found = found if len(inner) == 1 else inner
    elif len(varying) == 1 and (step := _affine(node, varying[0], numbers)):
        found = [
            replace(s, scale=step[0] * s.scale, shift=step[0] * s.shift + step[1])
            for s in sources(varying[0], named)
        ]
    if not found and node.outputs & set(named):
        return [Source(node, node, (0, 1))]
    return found


def _clamped(node: Node, inner: list[Source], limits: list[float]) -> list[Source]:
    if len(limits) != 2:  # a guard against rounding
        return inner
    if len(inner) != 1 or inner[0].span is None:
        return [Source(node, node, (0, limits[1]))] if limits[0] == 0 else []
    low, high = inner[0].reach
    return [Source(node, inner[0].squashing, (max(low, limits[0]), min(high, limits[1])))]


def _is_threshold(node: Node, varying: list[Node], numbers: list[float]) -> bool:
    """Whether the call zeroes or rounds some entries of a gate, as a straight-through one does."""
    if any(parent.shape != node.shape for parent in varying):
        return False
    if node.op == "add" and len(varying) == 2:
        return bool({*varying[1].roots()} & {*varying[0].since_layer()}) and varying[0].op == "sub"
    by_mask = node.op == "mul" and not numbers and not any(p.constant for p in node.parents)
    return len(varying) == 1 and (by_mask or node.op in MASKINGS)


def _affine(node: Node, parent: Node, numbers: list[float]) -> tuple[float, float] | None:
    """The scale and shift by which the `node` comes from its one `parent` that varies."""
    first = parent is node.parents[0]
    match node.op, numbers:
        case op, _ if op in VIEWS or op in MASKINGS:
            return 1, 0
        case "mul", [factor]:
            return factor, 0
        case "mul", _:  # by a wider mask, or by a weight for each entry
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
    elif node.op in ("add", "sub"):  # a floor under each weight, or a straight-through choice
        varying = varying if all(p.shape == node.shape and weighing(p) for p in varying) else []
    elif node.op not in VIEWS | MASKINGS | {"mul", "scatter", "clamp", *CHOICES}:
        return []
    for parent in varying:
        if before := weighing(parent):
            return [node, *before]
    picks_scores = node.op == "gather" and any(s.span for p in varying for s in sources(p))
    return [node] if node.op == "topk" or picks_scores else []
