"""Finding the embedding lookups and the hidden units of a user's module."""

from collections.abc import Mapping

from canviz.adapters.discovery.graph import LOOKUPS, Node
from canviz.adapters.discovery.lab import Lab, Values
from canviz.adapters.hooks import LookupHook


def table_of(node: Node) -> str | None:
    """The name of the table that the `node` was looked up in, if it was."""
    indexed = node.op == "getitem" and not node.constant and len(node.parents) == 1
    if (node.op in LOOKUPS or indexed) and node.parents and node.parents[0].op == "weight":
        return node.parents[0].place.module.removesuffix(".weight")
    return None


def find_lookup(lab: Lab, node: Node, moved: Mapping[str, Values]) -> LookupHook | None:
    """The hook of a lookup by the rows' columns. One of positions belongs to the model instead."""
    if (rows := lab.row_axis(node.place)) is None:
        return None
    value = lab.unfolded(node.place, rows)
    owners: list[str | None] = [None] * value.shape[1:-1].numel()
    for column, changes in moved.items():
        if node.place in changes:
            changed = rows.unfold(changes[node.place], lab.rows).flatten(1, -2).any(2).any(0)
            for number in changed.nonzero().flatten().tolist():
                owners[number] = owners[number] or column
    if not any(owners):
        return None
    found = (
        lab.tokens(node.place, rows, sequence, axis)
        for sequence in lab.sequences
        for axis in range(1, value.ndim - 1)
        if value.shape[axis] == len(owners)
    )
    return LookupHook(node.place, rows, next(filter(None, found), None), tuple(owners))


def is_hidden_layer(node: Node) -> bool:
    """Whether the `node` is a ReLU of a linear layer, with its units along the last axis."""
    if node.op not in ("relu", "relu6") or len(node.shape) < 2 or node.shape[-1] < 2:
        return False
    layers = [step for step in node.since_layer() if step.is_layer]
    return len(layers) == 1 and layers[0].op == "linear" and layers[0].shape[-1] == node.shape[-1]
