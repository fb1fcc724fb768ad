"""From a user's module to its sites, the hooks behind them, and a line on each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Literal

import torch
from torch import nn

from canviz.adapters.discovery import summary
from canviz.adapters.discovery.attention import find_attention, with_readers
from canviz.adapters.discovery.chains import CHOICES, sources, weighing
from canviz.adapters.discovery.gates import (
    Gate,
    find_gate,
    find_routers,
    gate_candidates,
    gated_columns,
)
from canviz.adapters.discovery.graph import Graph, Node, Use
from canviz.adapters.discovery.lab import Lab
from canviz.adapters.discovery.layers import find_lookup, is_hidden_layer, table_of
from canviz.adapters.feeder import Feeder
from canviz.adapters.fused import FUSED
from canviz.adapters.hooks import AttentionHook, LookupHook
from canviz.adapters.inputs import PaddedBatch
from canviz.adapters.runner import Runner, Wiring
from canviz.adapters.tracer import Hooks
from canviz.capabilities import (
    UNLABELLED,
    AnySite,
    AttentionSite,
    EmbeddingSite,
    GateSite,
    HiddenSite,
    SelfAttentionSite,
)
from canviz.errors import InputError

MANY_STEPS = 8  # more than a stack of layers that share their weights is likely to have
Chosen = Mapping[int | None, Sequence[str]] | None
"""The submodules that the user named: for one history, or for any. None leaves it to canviz."""


@dataclass(frozen=True)
class Wishes:
    """What the user said of the sites."""

    gates: Chosen = None
    attention: Chosen = None
    heads: int | None = None
    gate_fields: Mapping[str, int] | None = None
    gate_logits: bool = False
    attention_names: Sequence[str] = ()


@dataclass(frozen=True)
class Findings:
    """A module's sites."""

    sites: tuple[AnySite, ...] = ()
    hooks: Hooks = field(default_factory=Hooks)
    lines: tuple[str, ...] = ()
    parts: Mapping[str, str] = field(default_factory=dict)  # "gates" or "attention", by submodule


def record(
    runner: Runner, wiring: Wiring, padded: PaddedBatch, named: Sequence[str] = ()
) -> tuple[Graph, dict[str, Node]]:
    """The graph of one pass, with the outputs of the `named` submodules marked, and the node that
    each of the model's outputs is, or is a column of."""
    tensors = chain(runner.module.named_parameters(), runner.module.named_buffers())
    graph = Graph(runner.places(), {id(tensor): name for name, tensor in tensors})
    handles = [
        runner.module.get_submodule(name).register_forward_hook(partial(graph.note_output, name))
        for name in named
    ]
    try:
        outputs = runner.outputs(wiring, padded, mode=graph, whole=True)
    finally:
        for handle in handles:
            handle.remove()
    return graph, {name: graph.node(tensor) for name, tensor in outputs.items()}


class Survey:
    """One search. Nothing is kept that could not be read by row, and changed to some effect."""

    def __init__(
        self, runner: Runner, wiring: Wiring, feeder: Feeder, probe: PaddedBatch, wishes: Wishes
    ) -> None:
        self._module, self._wishes, self._tasks = runner.module, wishes, wiring.outputs
        self._scopes = [sequence.name for sequence in feeder.data.schema.sequences]
        self._named_gates, self._named_attention = _all(wishes.gates), _all(wishes.attention)
        if both := set(self._named_gates) & set(self._named_attention):
            raise InputError(f"{both.pop()!r} is named both as gates and as attention.")
        named = [*self._named_gates, *self._named_attention]
        self._graph = graph = record(runner, wiring, probe, named)[0]
        runner.precision = max(runner.precision, graph.precision)  # `feed` may use autocast
        self._order = {node: number for number, node in enumerate(graph.nodes)}
        longest = [int(mask.sum(1).max()) for mask in probe.masks if mask.any()]
        looped, uses = graph.in_loops(min([*longest, MANY_STEPS])), list(graph.uses())
        fused = {node.place: node for node in graph.nodes if node.op in FUSED}
        self._weights: dict[Node, list[Use]] = {node: [] for node in fused.values()}
        for use in uses:
            for root in use.factor.roots():
                if (
                    root.learned
                    and not root.constant
                    and root not in looped
                    and root.op not in FUSED
                ):
                    self._weights.setdefault(root, []).append(use)
        bounded = gate_candidates(uses, () if wishes.gate_logits else self._named_gates)
        self._bounded = {node: entry for node, entry in bounded.items() if node not in looped}
        self._lookups = [node for node in graph.nodes if table_of(node) and not node.constant]
        self._hidden = [n for n in graph.nodes if is_hidden_layer(n) and n not in looped]
        steps = [step for node in self._weights for step in weighing(node)]
        gating = [*self._bounded, *(s for s in steps if s.op in ("softmax", *CHOICES))]
        read = [*self._weights, *steps, *self._lookups, *self._hidden, *gating]
        read += [parent for node in gating for parent in node.parents[:1]]
        read += [use.other for _, use in self._bounded.values()]
        self._lab = Lab(runner, wiring, feeder, {node.place for node in read if node.place.code})
        self._left_out: list[str] = []

    def findings(self) -> Findings:
        """Raises InputError if a submodule that the user named gives nothing."""
        attention = self._attention()
        gates = self._gates({node for node, _ in attention})
        attention = [(node, hook) for node, hook in attention if self._wanted(node, hook)]
        self._require_named(attention, gates)
        watched = [node.place for node in (*self._lookups, *(gate.use.other for gate in gates))]
        moved = self._lab.moved_by_each_column([p for p in watched if p in self._lab.values])

        attention_sites, by_history = self._attention_sites(attention)
        gate_sites = self._gate_sites(gates, partial(gated_columns, self._lab, moved=moved))
        lookups: dict[str, tuple[LookupHook, ...]] = {}
        for node in self._lookups:
            if (hook := find_lookup(self._lab, node, moved)) and (table := table_of(node)):
                lookups[table] = (*lookups.get(table, ()), hook)
        taken = {gate.node for gate in gates}
        layers = [n for n in self._hidden if n not in taken and self._lab.row_axis(n.place)]
        hidden = {
            HiddenSite(name, "layer", width=node.shape[-1]): node.place
            for node, name in zip(layers, _distinct([_last_layer(n) for n in layers]), strict=True)
        }
        tables = [EmbeddingSite(table, "embeddings") for table in lookups]
        hooks = Hooks(
            by_history,
            {site.name: tuple(gate.hook for gate in parts) for site, parts in gate_sites.items()},
            {site.name: place for site, place in hidden.items()},
            lookups,
        )
        origins = {site: self._origin(parts[0].node) for site, parts in gate_sites.items()}
        lines = summary.lines(self._scopes, by_history, origins, tables, list(hidden))
        parts = {self._holder(node): "attention" for node, _ in attention}
        parts |= {self._origin(gate.node): "gates" for gate in gates}
        parts |= dict.fromkeys(self._named_attention, "attention")
        parts |= dict.fromkeys(self._named_gates, "gates")
        sites = (*attention_sites, *gate_sites, *tables, *hidden)
        return Findings(sites, hooks, (*lines, *dict.fromkeys(self._left_out)), parts)

    def _attention(self) -> list[tuple[Node, AttentionHook]]:
        found: list[tuple[Node, AttentionHook]] = []
        for node in sorted(self._weights, key=self._order.__getitem__):
            before = set(node.ancestors()) if found else set()
            earlier = [
                hook for source, hook in found if any(n.place == source.place for n in before)
            ]
            hooks = find_attention(self._lab, node, self._weights[node], earlier)
            found += [(node, hook) for hook in hooks]
        surely = {hook.tokens.sequence for node, hook in found if not self._could_be_gate(node)}
        return [
            (node, hook)
            for node, hook in found
            if node.comes_from(self._named_attention)
            or not self._could_be_gate(node)
            or not (
                hook.tokens.sequence in surely
                or node.comes_from(self._named_gates)
                or "gate" in self._origin(node).lower()
                or not self._lab.follows_candidate(node.place)
            )
        ]

    def _could_be_gate(self, node: Node) -> bool:
        """One sigmoid for each behaviour is a gate, unless there is no other attention."""
        return any(source.span and source.node in self._bounded for source in sources(node))

    def _wanted(self, node: Node, hook: AttentionHook) -> bool:
        return _is_chosen(node, hook.tokens.sequence, self._wishes.attention)

    def _gates(self, attention: set[Node]) -> list[Gate]:
        weights = {source.node for node in attention for source in sources(node)}
        found = [
            gate
            for node, (source, use) in self._bounded.items()
            if node not in weights and (gate := find_gate(self._lab, source, use))
        ]
        for node, uses in self._weights.items():
            if node not in attention and (weighing(node) or node.op in FUSED):
                routers = list(find_routers(self._lab, node, uses))
                found += routers
                if not routers:
                    self._left_out.append(summary.left_out(self._holder(node)))
        return [
            gate
            for gate in sorted(found, key=lambda gate: self._order[gate.node])
            if _is_chosen(gate.node, _sequence(gate), self._wishes.gates)
        ]

    def _require_named(
        self, attention: list[tuple[Node, AttentionHook]], gates: list[Gate]
    ) -> None:
        for option, names, nodes in (
            ("gates", self._named_gates, [gate.node for gate in gates]),
            ("attention", self._named_attention, [node for node, _ in attention]),
        ):
            for name in (n for n in names if not any(node.comes_from([n]) for node in nodes)):
                ran = any(node.comes_from([name]) for node in self._graph.nodes)
                raise InputError(summary.not_found(option, name, ran))
        for gate in gates:
            name = gate.node.comes_from(self._named_gates) or ""
            value = self._lab.values[gate.node.place]
            if name and self._wishes.gate_logits and name in gate.node.outputs:
                raise InputError(
                    f"The submodule {name!r} ends in a sigmoid: leave gate_logits out."
                )
            low, high = gate.hook.span
            if name and gate.bounded and not low <= value.min() <= value.max() <= high:
                raise InputError(
                    f"The submodule {name!r} gives {float(value.min()):.3g} to "
                    f"{float(value.max()):.3g}, and gates lie between 0 and 1."
                )

    def _attention_sites(
        self, found: list[tuple[Node, AttentionHook]]
    ) -> tuple[list[AnySite], dict[str, tuple[AttentionHook, ...]]]:
        """Every history gets a site if any has attention. One with none is taken as averaged."""
        by_history = []
        for number in range(len(self._scopes)) if found else ():
            nodes = [node for node, hook in found if hook.tokens.sequence == number]
            hooks = with_readers(self._lab, [h for _, h in found if h.tokens.sequence == number])
            origins = _distinct([self._holder(node) for node in nodes])
            if len({self._holder(node) for node in nodes}) < len(nodes):
                origins = _distinct([self._origin(node) for node in nodes])
            layers = iter(range(1, len(hooks) + 1))
            by_history.append(
                [
                    replace(h, name=f"layer {next(layers)}" if h.is_layer else name, origin=name)
                    for h, name in zip(hooks, origins, strict=True)
                ]
            )
        maps = max(
            ([h.name for h in hooks if not h.is_layer] for hooks in by_history), key=len, default=[]
        )
        if len(self._wishes.attention_names) == len(maps):
            maps = list(self._wishes.attention_names)
        sites: list[AnySite] = []
        for number, (scope, hooks) in enumerate(zip(self._scopes, by_history, strict=False)):
            sites += [_layer_site(scope, number, hook) for hook in hooks if hook.is_layer]
            sites.append(
                AttentionSite(
                    scope,
                    "attention",
                    number,
                    maps=tuple(maps) if len(maps) > 1 else (),
                    normalised=all(hook.normalised for hook in hooks),
                    of_layers=bool(hooks) and all(hook.is_layer for hook in hooks),
                )
            )
        pools = [site.name for site in sites if isinstance(site, AttentionSite)]
        return sites, dict(zip(pools, map(tuple, by_history), strict=True))

    def _gate_sites(
        self, gates: list[Gate], columns: partial[tuple[str, ...]]
    ) -> dict[GateSite, list[Gate]]:
        """Gates that are joined side by side, or that the user named for one history, are one site.
        Each history's first comes first, under the history's name."""
        groups: dict[object, list[Gate]] = {}
        for gate in gates:
            together: object = gate.joined or id(gate)
            if _sequence(gate) is not None and gate.node.comes_from(self._named_gates):
                together = "named"
            key = id(gate) if gate.hook.expert_axis else (together, _sequence(gate), gate.limits)
            groups.setdefault(key, []).append(gate)
        firsts: dict[int, list[Gate]] = {}
        for parts in groups.values():
            if (number := _sequence(parts[0])) is not None and parts[0].hook.expert_axis is None:
                firsts.setdefault(number, parts)
        rest = [parts for parts in groups.values() if all(parts is not f for f in firsts.values())]
        ordered = [*(firsts[number] for number in sorted(firsts)), *rest]
        names = [self._scopes[n] for n in sorted(firsts)] + [self._origin(p[0].node) for p in rest]
        sites = {}
        for number, (name, parts) in enumerate(zip(_distinct(names), ordered, strict=True)):
            gate, widths = parts[0], [part.hook.width for part in parts]
            heads = sum(part.heads for part in parts) if len(set(widths)) == 1 else 1
            fields = tuple(f"expert {expert}" for expert in range(sum(widths)))
            if gate.hook.expert_axis is None:
                fields = columns(gate, sum(widths))
                if number < len(firsts) or (not firsts and len(ordered) == 1):
                    heads, fields = self._as_told(heads, fields)
                if gate.hook.tokens is None and heads == 1:
                    heads = _runs(fields)
            reached = {task for part in parts for task in part.tasks}
            site = GateSite(
                name,
                "gates",
                _sequence(gate),
                fields=fields,
                heads=heads,
                limits=gate.limits,
                bounded=gate.bounded,
                experts=gate.hook.expert_axis is not None,
                tasks=tuple(
                    n for t, n in self._tasks.items() if t in reached and len(self._tasks) > 1
                ),
            )
            sites[site] = parts
        return sites

    def _as_told(self, heads: int, fields: tuple[str, ...]) -> tuple[int, tuple[str, ...]]:
        heads, width = self._wishes.heads or heads, len(fields)
        if heads < 1 or width % heads:
            raise InputError(f"{heads} heads do not divide {width} gates.")
        if self._wishes.gate_fields:
            fields = tuple(Counter(self._wishes.gate_fields).elements())
        if len(fields) != width:
            raise InputError(f"gate_fields= labels {len(fields)} gates, and there are {width}.")
        return heads, fields

    def _origin(self, node: Node) -> str:
        """The submodule that works the `node` out: its last layer, or a wrapper of that."""
        return self._outermost(_last_layer(node)) or node.place.module or "forward"

    def _holder(self, node: Node) -> str:
        """The submodule whose `forward` makes the `node`, unless that is the whole model's."""
        name, origin = node.place.module, self._origin(node)
        if node.op not in FUSED and type(_part(self._module, name)).__module__.startswith("torch."):
            name = origin if node.is_layer else name.rpartition(".")[0]
        is_table = isinstance(_part(self._module, origin), nn.Embedding)
        return name or ("forward" if is_table else origin)

    def _outermost(self, name: str) -> str:
        while (outer := name.rpartition(".")[0]) and _only_wraps(_part(self._module, outer)):
            name = outer
        return name


def _all(chosen: Chosen) -> list[str]:
    return list(dict.fromkeys(name for names in (chosen or {}).values() for name in names))


def _is_chosen(node: Node, sequence: int | None, chosen: Chosen) -> bool:
    if chosen is None:
        return True
    return bool(node.comes_from([*chosen.get(sequence, ()), *chosen.get(None, ())]))


def _sequence(gate: Gate) -> int | None:
    return gate.hook.tokens.sequence if gate.hook.tokens else None


def _part(module: nn.Module, name: str) -> nn.Module | None:
    return dict(module.named_modules()).get(name)


def _only_wraps(module: nn.Module | None) -> bool:
    if module is None or isinstance(module, nn.ModuleList | nn.ModuleDict):
        return False
    weighted = [child for child in module.children() if next(child.parameters(), None) is not None]
    return isinstance(module, nn.Sequential) or len(weighted) < 2


def _last_layer(node: Node) -> str:
    """The submodule, or the bare weight, of the last layer before the `node`."""
    for step in node.since_layer():
        weights = [root for p in step.parents if p.constant for root in p.roots()]
        if step.is_layer and weights and weights[0].op == "weight" and step.op not in FUSED:
            return weights[0].place.module.removesuffix(".weight")
    return ""


def _distinct(names: list[str]) -> list[str]:
    """Those that are alike are numbered."""
    totals, turns, distinct = Counter(names), Counter[str](), []
    for name in names:
        turns[name] += 1
        distinct.append(f"{name} ({turns[name]})" if totals[name] > 1 else name)
    return distinct


def _runs(fields: tuple[str, ...]) -> int:
    """How many fields the gates run through, if each has as many gates. Else 1."""
    codes = torch.tensor([fields.index(name) for name in fields])
    lengths = codes.unique_consecutive(return_counts=True)[1]
    return len(lengths) if len(lengths.unique()) == 1 and UNLABELLED not in fields else 1


def _layer_site(scope: str, sequence: int, hook: AttentionHook) -> SelfAttentionSite:
    reader: Literal["summary token", "newest behaviour"] | None = None
    if hook.reader == "newest":
        reader = "newest behaviour"
    elif hook.has_last_token and not hook.sees_candidate:
        reader = "summary token"
    return SelfAttentionSite(
        scope, hook.name, sequence, heads=hook.heads, candidate=hook.has_last_token, reader=reader
    )
