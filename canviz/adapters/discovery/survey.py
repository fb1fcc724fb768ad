"""From a user's module to its sites, the hooks behind them, and a line on each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from canviz.adapters.discovery import summary
from canviz.adapters.discovery.attention import find_attention
from canviz.adapters.discovery.chains import CHOICES, sources, weighing
from canviz.adapters.discovery.gates import (
    Gate,
    find_gates,
    find_routers,
    gate_candidates,
)
from canviz.adapters.discovery.graph import Graph, Node, Use
from canviz.adapters.discovery.lab import Lab
from canviz.adapters.discovery.layers import find_lookup, is_hidden_layer, table_of
from canviz.adapters.discovery.naming import Namer, distinct, last_layer
from canviz.adapters.discovery.sites import attention_sites, gate_sites
from canviz.adapters.discovery.wishes import Wishes, all_named, is_chosen
from canviz.adapters.feeder import Feeder
from canviz.adapters.fused import FUSED
from canviz.adapters.hooks import AttentionHook, LookupHook
from canviz.adapters.inputs import PaddedBatch
from canviz.adapters.runner import Runner, Wiring
from canviz.adapters.tracer import Hooks
from canviz.capabilities import (
    AnySite,
    EmbeddingSite,
    HiddenSite,
)
from canviz.errors import InputError

MANY_STEPS = 8  # more than a stack of layers that share their weights is likely to have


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
        self._namer, self._wishes = Namer(runner.module), wishes
        self._named_gates, self._named_attention = (
            all_named(wishes.gates),
            all_named(wishes.attention),
        )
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
        self._bounded = {
            node: entry for node, entry in bounded.items() if entry[0].squashing not in looped
        }
        self._lookups = [node for node in graph.nodes if table_of(node) and not node.constant]
        self._hidden = [n for n in graph.nodes if is_hidden_layer(n) and n not in looped]
        steps = [step for node in self._weights for step in weighing(node)]
        gating = [
            *self._bounded,
            *(source.squashing for source, _ in self._bounded.values()),
            *(s for s in steps if s.op in ("softmax", *CHOICES)),
        ]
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

        of_attention, by_history = attention_sites(self._lab, attention, self._namer, self._wishes)
        of_gates = gate_sites(self._lab, gates, moved, self._namer, self._wishes)
        lookups: dict[str, tuple[LookupHook, ...]] = {}
        for node in self._lookups:
            if (hook := find_lookup(self._lab, node, moved)) and (table := table_of(node)):
                lookups[table] = (*lookups.get(table, ()), hook)
        taken = {gate.node for gate in gates}
        layers = [n for n in self._hidden if n not in taken and self._lab.row_axis(n.place)]
        hidden = {
            HiddenSite(name, "layer", width=node.shape[-1]): node.place
            for node, name in zip(layers, distinct([last_layer(n) for n in layers]), strict=True)
        }
        tables = [EmbeddingSite(table, "embeddings") for table in lookups]
        hooks = Hooks(
            by_history,
            {site.name: tuple(gate.hook for gate in parts) for site, parts in of_gates.items()},
            {site.name: place for site, place in hidden.items()},
            lookups,
        )
        origins = {site: self._namer.origin(parts[0].node) for site, parts in of_gates.items()}
        lines = summary.lines(self._lab.histories, by_history, origins, tables, list(hidden))
        parts = {self._namer.holder(node): "attention" for node, _ in attention}
        parts |= {self._namer.origin(gate.node): "gates" for gate in gates}
        parts |= dict.fromkeys(self._named_attention, "attention")
        parts |= dict.fromkeys(self._named_gates, "gates")
        sites = (*of_attention, *of_gates, *tables, *hidden)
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
                or "gate" in self._namer.origin(node).lower()
                or not self._lab.follows_candidate(node.place)
            )
        ]

    def _could_be_gate(self, node: Node) -> bool:
        """One sigmoid for each behaviour is a gate, unless there is no other attention."""
        return any(source.span and source.node in self._bounded for source in sources(node))

    def _wanted(self, node: Node, hook: AttentionHook) -> bool:
        return is_chosen(node, hook.tokens.sequence, self._wishes.attention)

    def _gates(self, attention: set[Node]) -> list[Gate]:
        weights = {source.node for node in attention for source in sources(node)}
        found = [
            gate
            for node, (source, use) in self._bounded.items()
            if node not in weights
            for gate in find_gates(self._lab, source, use)
        ]
        for node, uses in self._weights.items():
            if node not in attention and (weighing(node) or node.op in FUSED):
                routers = find_routers(self._lab, node, uses)
                known = {gate.hook for gate in found}  # several products may share one router
                found += [router for router in routers if router.hook not in known]
                if not routers:
                    self._left_out.append(summary.left_out(self._namer.holder(node)))
        return [
            gate
            for gate in sorted(found, key=lambda gate: self._order[gate.node])
            if is_chosen(gate.node, gate.sequence, self._wishes.gates)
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
            value = self._lab.values[gate.hook.place]
            if name and self._wishes.gate_logits and name in gate.node.outputs:
                raise InputError(
                    f"The submodule {name!r} ends in a sigmoid: leave gate_logits out."
                )
            low, high = gate.hook.span
            if (
                name
                and gate.bounded
                and gate.hook.expert_axis is None
                and not low <= value.min() <= value.max() <= high
            ):
                raise InputError(
                    f"The submodule {name!r} gives {float(value.min()):.3g} to "
                    f"{float(value.max()):.3g}, and gates lie between 0 and 1."
                )
