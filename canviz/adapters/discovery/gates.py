"""Finding the gates and routers of a user's module."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from canviz.adapters.axes import RowAxis, Tokens
from canviz.adapters.discovery.attention import softmax_axes
from canviz.adapters.discovery.chains import CHOICES, Source, sources, weighing
from canviz.adapters.discovery.graph import CONTRACTIONS, LOOKUPS, Node, Use
from canviz.adapters.discovery.lab import Lab, Values, noise_like
from canviz.adapters.hooks import GateHook, Gating
from canviz.adapters.inputs import FeedBatch
from canviz.adapters.watcher import Handlers
from canviz.capabilities import UNLABELLED

MAX_ROUTERS_IN_ONE = 16


@dataclass(frozen=True)
class Gate:
    """Gates that were found, and whose change moves the `tasks`."""

    hook: GateHook
    node: Node
    use: Use
    tasks: list[str]
    limits: tuple[float, float] = (0, 1)
    bounded: bool = True
    heads: int = 1
    joined: Node | None = None

    @property
    def sequence(self) -> int | None:
        """The history whose behaviours they are on, if any."""
        return self.hook.tokens.sequence if self.hook.tokens else None


def gate_candidates(uses: Iterable[Use], named: Collection[str]) -> dict[Node, tuple[Source, Use]]:
    """The bounded values that multiply something else, each with its plainest use."""
    found: dict[Node, tuple[Source, Use]] = {}
    activations = set()
    for use in uses:
        for source in sources(use.factor, named):
            node, is_named = source.node, bool(source.node.comes_from(named))
            low = source.shift + source.scale * (source.span or (0, 0))[source.scale < 0]
            broadcasts = use.product.op == "mul" and node.shape.numel() < use.other.shape.numel()
            if not is_named and (low < 0 or (source.span is None and not broadcasts)):
                continue  # a tanh or a ReLU that is only a layer's activation
            contracts = use.product.op in CONTRACTIONS - {"einsum"}
            if not is_named and contracts and node.shape.numel() >= use.other.shape.numel():
                continue
            # Dice and SiLU multiply a value by a function of itself alone.
            before = set(node.since_layer())
            if not is_named and use.other.shape == node.shape and before >= set(use.other.roots()):
                activations.add(node)
            if node not in found or found[node][0].scale < 0:
                found[node] = source, use
    return {node: entry for node, entry in found.items() if node not in activations}


def find_gate(lab: Lab, source: Source, use: Use) -> Gate | None:
    """The gates at the `source`, if they are laid out by row, and changing them moves a score."""
    node = source.node
    rows = lab.row_axis(node.place)
    if rows is None or max(use.other.shape.numel(), use.factor.shape.numel()) <= lab.rows:
        return None  # one probability times another is an output
    value = lab.unfolded(node.place, rows)
    tokens = _tokens(lab, node, rows, value)
    sizes = [n for a, n in enumerate(value.shape) if a and n > 1 and a != (tokens and tokens.axis)]
    span = source.span or (0, float(value.max()) or 1.0)
    hook = GateHook(node.place, rows, tokens, torch.Size(sizes).numel(), span)
    scale, shift = (source.scale, source.shift) if source.scale > 0 else (1, 0)
    limits = round(shift + scale * span[0], 6), round(shift + scale * span[1], 6)
    heads = sizes[0] if len(sizes) > 1 else 1
    tasks = _moved(lab, hook)
    bounded = source.span is not None
    return Gate(hook, node, use, tasks, limits, bounded, heads, source.joined) if tasks else None


def find_routers(lab: Lab, node: Node, uses: Collection[Use]) -> Iterator[Gate]:
    """The routers that the `node` holds: weights over experts that were not made from them."""
    chain, before = weighing(node), set(node.ancestors())
    mixing = [
        use
        for use in uses
        if not all(root in before or root.op in LOOKUPS for root in use.other.roots())
    ]
    layers = [step for step in node.since_layer() if step.is_layer]
    if not mixing or not any(p.constant for layer in layers for p in layer.parents):
        return  # attention among fields
    choice = next((step for step in chain if step.op in CHOICES), None)
    if choice and choice.parents[0].shape.numel() == node.shape.numel():
        choice = None  # the weights were spread over all the experts again
    whole = choice.parents[0] if choice else node
    if (rows := lab.row_axis(whole.place)) is None:
        return
    value = lab.unfolded(whole.place, rows)
    axes = [value.ndim - 1] if choice else softmax_axes(lab, node, rows)
    if not axes and any(step.op == "topk" for step in chain):
        axes = [value.ndim - 1]
    if not axes or any(lab.tokens_by_padding(value, n, axes[-1]) for n in lab.sequences):
        return
    tokens, experts = _tokens(lab, whole, rows, value, axes[-1]), value.shape[axes[-1]]
    routers = value[0].numel() // experts // (tokens.size if tokens else 1)
    for part in range(routers if routers <= MAX_ROUTERS_IN_ONE else 0):
        hook = GateHook(
            node.place,
            rows,
            tokens,
            experts,
            (0, 1),
            axes[-1],
            part,
            choice.place if choice else None,
        )
        if tasks := _moved(lab, hook):
            yield Gate(hook, node, mixing[0], tasks, heads=experts)


def gated_columns(lab: Lab, gate: Gate, width: int, moved: Mapping[str, Values]) -> tuple[str, ...]:
    """For each of the `width` gates of a use, the one column that what it multiplies comes from."""
    factor, other, hook = gate.use.factor.shape, gate.use.other, gate.hook
    lead = (lab.rows, hook.tokens.size) if hook.tokens else (lab.rows,)
    while len(factor) > len(lead) and factor[-1] == 1:
        factor = factor[:-1]
    lined_up = factor[: len(lead)] == lead and other.shape[: len(factor)] == factor
    if gate.use.product.op != "mul" or not lined_up or factor[len(lead) :].numel() != width:
        return (UNLABELLED,) * width
    owners: list[list[str]] = [[] for _ in range(width)]
    for column, changes in moved.items():
        if (changed := changes.get(other.place)) is not None and changed.shape == other.shape:
            by_gate = changed.reshape(torch.Size(lead).numel(), width, -1).any(2).any(0)
            for number in by_gate.nonzero().flatten().tolist():
                owners[number].append(column)
    return tuple(columns[0] if len(columns) == 1 else UNLABELLED for columns in owners)


def _tokens(
    lab: Lab, node: Node, rows: RowAxis, value: Tensor, but: int | None = None
) -> Tokens | None:
    """A saturated gate does not move, so the evidence is what went into it, where that is known."""
    before = [p for p in node.parents[:1] if p.shape == node.shape and p.place in lab.values]
    place = (before or [node])[0].place
    axes = [axis for axis in range(1, value.ndim) if axis != but]
    for sequence in lab.sequences:
        for axis in axes:
            if tokens := lab.tokens(place, rows, sequence, axis):
                return tokens
    evidence = lab.unfolded(place, rows)
    for sequence in lab.sequences if (evidence == evidence[:1]).all() else ():
        slots = lab.feeder.slots[sequence]  # the same in every row, so only its shape can tell
        for axis in axes[:-1]:
            if value.shape[axis] == slots.count:
                return Tokens(sequence, axis, "slot", 0, slots.count, slots.pads_left)
    return None


def _moved(lab: Lab, hook: GateHook) -> list[str] | None:
    def disturb(inputs: FeedBatch, amplitude: float) -> Handlers:
        def change(gating: Gating) -> Tensor:
            return gating.value + amplitude * noise_like(gating.value)

        return hook.handlers(inputs, change)

    return lab.outputs_moved(disturb)
