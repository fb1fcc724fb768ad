"""Finding the gates and routers of a user's module."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from canviz.adapters.axes import RowAxis, Tokens
from canviz.adapters.discovery.attention import softmax_axes
from canviz.adapters.discovery.chains import CHOICES, Source, sources, weighing
from canviz.adapters.discovery.graph import CONTRACTIONS, LOOKUPS, VIEWS, Node, Use
from canviz.adapters.discovery.lab import Lab, Values, noise_like
from canviz.adapters.hooks import GateHook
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
        return self.hook.sequence


def gate_candidates(uses: Iterable[Use], named: Collection[str]) -> dict[Node, tuple[Source, Use]]:
    """The bounded values that multiply something else, each with its plainest use."""
    found: dict[Node, tuple[Source, Use]] = {}
    activations = set()
    for use in uses:
        for source in sources(use.factor, named):
            node, is_named = source.node, bool(source.node.comes_from(named))
            is_wider = use.other.shape.numel() > node.shape.numel()
            is_relu = source.span is None and not (is_wider and use.product.op == "mul")
            contracts = use.product.op in CONTRACTIONS - {"einsum"} and not is_wider
            if not is_named and (source.reach[0] < 0 or is_relu or contracts):
                continue  # a layer's activation
            # Dice and SiLU multiply a value by a function of itself alone.
            before = set(node.since_layer())
            if not is_named and use.other.shape == node.shape and before >= set(use.other.roots()):
                activations.add(node)
            if node not in found or found[node][0].scale < 0:
                found[node] = source, use
    return {node: entry for node, entry in found.items() if node not in activations}


def find_gates(lab: Lab, source: Source, use: Use) -> Iterator[Gate]:
    """The gates at the `source`, if they are laid out by row, and changing them moves a score."""
    node = source.node
    rows = lab.row_axis(node.place)
    if rows is None or max(use.other.shape.numel(), use.factor.shape.numel()) <= lab.rows:
        return  # one probability times another is an output
    value = lab.unfolded(node.place, rows)
    tokens = _tokens(lab, source.squashing, rows, value)
    if tokens is None and weighing(use.other):
        return  # these are the experts' own predictions
    sizes = [n for a, n in enumerate(value.shape) if a and n > 1 and a != (tokens and tokens.axis)]
    span = source.span or (0, float(value.max()) or 1.0)
    scale, shift = (source.scale, source.shift) if source.scale > 0 else (1, 0)
    limits = round(shift + scale * span[0], 6), round(shift + scale * span[1], 6)
    heads, bounded = sizes[0] if len(sizes) > 1 else 1, source.span is not None
    hook = GateHook(node.place, rows, tokens, torch.Size(sizes).numel(), span)
    for verified, tasks in _verified(lab, hook):
        yield Gate(verified, node, use, tasks, limits, bounded, heads, source.joined)


def find_routers(lab: Lab, node: Node, uses: Collection[Use]) -> list[Gate]:
    """The routers that the `node` holds, or that it is a scaled or dispatched part of."""
    chain, before = weighing(node), set(node.ancestors())
    layers = [step for step in node.since_layer() if step.is_layer]
    # Attention among fields scores the very vectors that it weighs, one at a time.
    scores_all = any(layer.shape == node.shape and layer.shape[-1] > 1 for layer in layers)
    mixing = [
        use
        for use in uses
        if not all(r.op in LOOKUPS or (r in before and not scores_all) for r in use.other.roots())
    ]
    if not mixing or not any(p.constant for layer in layers for p in layer.parents):
        return []
    for number, step in enumerate(chain):
        is_scaling = step.op == "mul" and step.numbers
        if step.op not in VIEWS and not is_scaling:
            found = [
                Gate(verified, node, mixing[0], tasks, heads=hook.width)
                for hook in _router_hooks(lab, chain[number:])
                for verified, tasks in _verified(lab, hook)
            ]
            if found:
                return found
    return []


def _router_hooks(lab: Lab, chain: list[Node]) -> Iterator[GateHook]:
    """For the weights that the first of the `chain` gives."""
    node, choice = chain[0], next((step for step in chain if step.op in CHOICES), None)
    if choice and choice.parents[0].shape.numel() == node.shape.numel():
        choice = None  # the weights were spread over all the experts again
    whole = choice.parents[0] if choice else node
    if (rows := lab.row_axis(whole.place)) is None or lab.row_axis(node.place) is None:
        return
    value = lab.unfolded(whole.place, rows)
    axes = [] if choice else softmax_axes(lab, node, rows)
    if not axes and any(step.op in CHOICES for step in chain):
        axes = [value.ndim - 1]
    if not axes or any(lab.tokens_by_padding(value, n, axes[-1]) for n in lab.sequences):
        return
    tokens, experts = _tokens(lab, whole, rows, value, axes[-1]), value.shape[axes[-1]]
    routers = value[0].numel() // experts // (tokens.size if tokens else 1)
    picking = choice.place if choice else None
    for part in range(routers if routers <= MAX_ROUTERS_IN_ONE else 0):
        yield GateHook(node.place, rows, tokens, experts, (0, 1), axes[-1], part, picking)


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
    if place not in lab.values or node.shape.numel() != value.numel():
        return None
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


def _verified(lab: Lab, hook: GateHook) -> Iterator[tuple[GateHook, list[str]]]:
    """The `hook` if it moves any outputs, with those. An extra token, such as the candidate, has
    gates of its own, and may be the only one whose gates reach the score."""
    extra = []
    if tokens := hook.tokens:
        index = tokens.index(lab.masks[tokens.sequence], tokens.size)
        extra = [end for end in (0, -1) if not (index == end % tokens.size).any()]
    for trial in (hook, *(replace(hook, token=token) for token in extra)):
        # A token that matters in only a few rows is padding in the others.
        share = 0.0 if trial.token is None else 0.5
        if tasks := lab.outputs_moved(partial(_disturb, trial), share):
            yield trial, tasks


def _disturb(hook: GateHook, inputs: FeedBatch, amplitude: float) -> Handlers:
    return hook.handlers(inputs, lambda seen: seen.value + amplitude * noise_like(seen.value))
