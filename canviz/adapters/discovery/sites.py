"""From the attention and gates that were found to the sites that a model lists."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import torch

from canviz.adapters.discovery.attention import with_readers
from canviz.adapters.discovery.gates import (
    Gate,
    gated_columns,
)
from canviz.adapters.discovery.graph import Node
from canviz.adapters.discovery.lab import Lab, Values
from canviz.adapters.discovery.naming import Namer, distinct
from canviz.adapters.discovery.wishes import Wishes, all_named
from canviz.adapters.hooks import AttentionHook
from canviz.capabilities import (
    UNLABELLED,
    AnySite,
    AttentionSite,
    GateSite,
    SelfAttentionSite,
)
from canviz.errors import InputError

_AT = {None: "", 0: ", first token", -1: ", last token"}


def attention_sites(
    lab: Lab, found: list[tuple[Node, AttentionHook]], namer: Namer, wishes: Wishes
) -> tuple[list[AnySite], dict[str, tuple[AttentionHook, ...]]]:
    """Every history gets a site if any has attention. One with none is taken as averaged."""
    by_history = []
    for number in range(len(lab.histories)) if found else ():
        nodes = [node for node, hook in found if hook.tokens.sequence == number]
        hooks = with_readers(lab, [h for _, h in found if h.tokens.sequence == number])
        origins = distinct([namer.holder(node) for node in nodes])
        if len({namer.holder(node) for node in nodes}) < len(nodes):
            origins = distinct([namer.origin(node) for node in nodes])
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
    if len(wishes.attention_names) == len(maps):
        maps = list(wishes.attention_names)
    sites: list[AnySite] = []
    for number, (scope, hooks) in enumerate(zip(lab.histories, by_history, strict=False)):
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


def gate_sites(
    lab: Lab, gates: list[Gate], moved: Mapping[str, Values], namer: Namer, wishes: Wishes
) -> dict[GateSite, list[Gate]]:
    """Gates that are joined side by side, or that the user named for one history, are one site.
    Each history's first comes first, under the history's name."""
    groups: dict[object, list[Gate]] = {}
    for gate in gates:
        together: object = (gate.joined, gate.hook.token) if gate.joined else id(gate)
        if gate.sequence is not None and gate.node.comes_from(all_named(wishes.gates)):
            together = "named"
        key = id(gate) if gate.hook.expert_axis else (together, gate.sequence, gate.limits)
        groups.setdefault(key, []).append(gate)
    firsts: dict[int, list[Gate]] = {}
    for parts in groups.values():
        if (number := parts[0].sequence) is not None and parts[0].hook.expert_axis is None:
            firsts.setdefault(number, parts)
    rest = [parts for parts in groups.values() if all(parts is not f for f in firsts.values())]
    ordered = [*(firsts[number] for number in sorted(firsts)), *rest]
    names = [lab.histories[n] for n in sorted(firsts)] + [
        namer.origin(p[0].node) + _AT[p[0].hook.token] for p in rest
    ]
    sites = {}
    for number, (name, parts) in enumerate(zip(distinct(names), ordered, strict=True)):
        gate, widths = parts[0], [part.hook.width for part in parts]
        heads = sum(part.heads for part in parts) if len(set(widths)) == 1 else 1
        fields = tuple(f"expert {expert}" for expert in range(sum(widths)))
        if gate.hook.expert_axis is None:
            fields = gated_columns(lab, gate, sum(widths), moved)
            if number < len(firsts) or (not firsts and len(ordered) == 1):
                heads, fields = _as_told(wishes, heads, fields)
            if gate.hook.tokens is None and heads == 1:
                heads = _runs(fields)
        reached = {task for part in parts for task in part.tasks}
        site = GateSite(
            name,
            "gates",
            gate.sequence,
            fields=fields,
            heads=heads,
            limits=gate.limits,
            bounded=gate.bounded,
            experts=gate.hook.expert_axis is not None,
            tasks=tuple(n for t, n in lab.outputs.items() if t in reached and len(lab.outputs) > 1),
        )
        sites[site] = parts
    return sites


def _as_told(wishes: Wishes, heads: int, fields: tuple[str, ...]) -> tuple[int, tuple[str, ...]]:
    heads, width = wishes.heads or heads, len(fields)
    if heads < 1 or width % heads:
        raise InputError(f"{heads} heads do not divide {width} gates.")
    if wishes.gate_fields:
        fields = tuple(Counter(wishes.gate_fields).elements())
    if len(fields) != width:
        raise InputError(f"gate_fields= labels {len(fields)} gates, and there are {width}.")
    return heads, fields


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
