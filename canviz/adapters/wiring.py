"""Finding out how a user's module must be called and read, by trying it on a few rows."""

from dataclasses import replace
from typing import get_args

import numpy as np
from torch import Tensor

from canviz.adapters import checks
from canviz.adapters.checks import TOLERANCE
from canviz.adapters.discovery.chains import sources
from canviz.adapters.discovery.graph import Node
from canviz.adapters.discovery.survey import Findings, Survey, record
from canviz.adapters.discovery.wishes import Wishes
from canviz.adapters.feeder import (
    Feeder,
)
from canviz.adapters.hiding import measure_hiding, told_hiding
from canviz.adapters.inputs import FeedBatch, PaddedBatch, Way
from canviz.adapters.labels import Outputs
from canviz.adapters.module import AdaptedModule
from canviz.adapters.probe import Probe, probe_rows
from canviz.adapters.rivals import inexact_ranks
from canviz.adapters.runner import Empty, Feed, Runner, Wiring
from canviz.adapters.sample import Sample
from canviz.capabilities import Capabilities
from canviz.errors import InputError
from canviz.tables.column import is_list, list_lengths

_EMPTY_NOTES = {
    "mended": "fails on an empty history, so a NaN is taken as zero, and packing keeps one step",
    "one padding": "fails on an empty history, so it is given one entry of padding instead",
    "never": "fails on an empty history, so nothing is measured against one",
}
_LINEAR = ("linear", "add", "sub", "sum", "matmul", "bmm", "einsum", "addmm")


class _Unwatched:
    handlers = ()

    def __init__(self, inputs: FeedBatch) -> None:
        pass


def wired(
    runner: Runner, feed: Feed, feeder: Feeder, outputs: Outputs, wishes: Wishes, description: str
) -> AdaptedModule:
    """The module with its sites. Every output is still taken for a logit."""
    wiring = Wiring(feed, outputs.names, next(iter(outputs.names)))
    wiring = _with_empty_histories(runner, wiring, feeder)
    probe = PaddedBatch(feeder, feeder.data.batch(probe_rows(feeder)))
    if watched := _watchable(runner, wiring, probe):
        wiring, found = watched, Survey(runner, watched, feeder, probe, wishes).findings()
    else:
        reason = "its scores vary from call to call, or when it is watched"
        found = Findings(lines=(f"Nothing inside could be verified: {reason}.",))
    lines = [*found.lines, *outputs.lines]
    if not feeder.has_history:
        lines.append("No history. If a column is one, name it with history=.")
    capabilities = Capabilities(
        kind="adapted",
        description=description,
        sites=found.sites,
        reads_history=feeder.has_history,
        takes_empty_history=wiring.empty != "never",
        found=tuple(lines or ["No attention, gates or embeddings."]),
    )
    return AdaptedModule(runner, wiring, feeder, capabilities, found.hooks, found.parts)


def at_output(model: AdaptedModule, output: str, told: str | None) -> AdaptedModule:
    """Read at the `output` of this name, or else at the first. It may be `told` what that is."""
    keys = [key for key, name in model.wiring.outputs.items() if name == output]
    wiring = replace(model.wiring, output=keys[0] if keys else model.wiring.output)
    probe = PaddedBatch(model.feeder, model.feeder.data.batch(probe_rows(model.feeder)))
    values, nodes = model.runner.outputs(wiring, probe), record(model.runner, wiring, probe)[1]
    is_probability = _gives_probability(values[wiring.output], nodes[wiring.output], told)
    return replace(model, wiring=replace(wiring, gives_probability=is_probability))


def explainable(model: AdaptedModule, hiding_told: Way | None, own_rows: bool) -> AdaptedModule:
    """With a way to hide each history's behaviours, and any reason for inexact ranks."""
    probes = _probes(model)
    found = [told_hiding(hiding_told) if hiding_told else measure_hiding(p) for p in probes]
    notes = list(dict.fromkeys(hiding.note for hiding in found if hiding.note))
    if model.wiring.empty in _EMPTY_NOTES:
        notes.append(_EMPTY_NOTES[model.wiring.empty])
    inexact = ""
    if own_rows:
        inexact = inexact_ranks(max(probes, key=lambda probe: len(probe.rows)))
    pools = tuple(pool for hiding in found for pool in hiding.pools)
    held = tuple(lookup for hiding in found for lookup in hiding.held)
    ways = [hiding.way for hiding in found]
    return replace(
        model,
        wiring=replace(model.wiring, pools=pools, held=held),
        capabilities=replace(
            model.capabilities, hiding=", and ".join(notes), inexact_ranks=inexact
        ),
        ways=ways if set(ways) - {"compact"} else (),
    )


def _probes(model: AdaptedModule) -> list[Probe]:
    histories = range(len(model.feeder.slots))
    return [Probe(model.runner, model.wiring, model.feeder, number) for number in histories]


def with_masked_columns(sample: Sample, model: AdaptedModule) -> Sample:
    """With the lists that only the model shows to be part of a history, by masking them with it."""
    found = {}
    for probe in (probe for probe in _probes(model) if len(probe.rows)):
        listed = sample.histories[probe.sequence].listed
        for name in model.feeder.read_columns():
            values = sample.columns[name]
            if sample.beside(name) is None and is_list(values.type):
                fits = np.array_equal(list_lengths(values), listed)
                if fits and checks.masked_with_history(probe, name):
                    found[name] = probe.sequence
    return replace(sample, per_behaviour={**sample.per_behaviour, **found}) if found else sample


def _with_empty_histories(runner: Runner, wiring: Wiring, feeder: Feeder) -> Wiring:
    """With the plainest way to give the model an empty history, where Shapley values start."""
    rows = probe_rows(feeder)
    emptied = np.ones((len(rows), len(feeder.slots)), bool)
    empty = PaddedBatch(feeder, feeder.data.batch(rows, emptied))
    for way in get_args(Empty)[:-1] if feeder.has_history else ():
        try:
            passes = runner.passes(replace(wiring, empty=way), empty, _Unwatched)
            if all(forward.output.isfinite().all() for forward in passes):
                return replace(wiring, empty=way)
        except InputError:
            continue
    return replace(wiring, empty="never") if feeder.has_history else wiring


def _watchable(runner: Runner, wiring: Wiring, probe: PaddedBatch) -> Wiring | None:
    """A wiring under which watching leaves the scores as they are, if there is one."""
    plain = runner.outputs(wiring, probe)
    for trial in (wiring, replace(wiring, zero_padding=True)):
        watched = runner.outputs(trial, probe, lambda inputs: ())
        gap = max(
            float((watched[name] - plain[name]).abs().max() / plain[name].abs().max().clamp(min=1))
            for name in wiring.outputs
        )
        # Watching takes a Transformer off its fused path, which rounds in another order.
        if gap <= max(8 * runner.precision, TOLERANCE):
            runner.noise = gap
            return trial
    return None


def _gives_probability(output: Tensor, node: Node, told: str | None) -> bool:
    """Whether an `output` is a probability: as `told`, or as its `node` shows."""
    within = bool(((output >= 0) & (output <= 1)).all())
    if told == "probability" and not within:
        raise InputError(
            f'output="probability", but the model gives {float(output.min()):.3g} to '
            f"{float(output.max()):.3g}."
        )
    if told or not within:
        return told == "probability"
    if any(map(_is_probability, node.roots())):
        return True
    if all(root.op in _LINEAR for root in node.roots()):
        return False
    raise InputError(
        "The model's output lies between 0 and 1, and is not straight from a sigmoid. "
        'Say what it is: output="probability" or output="logit".'
    )


def _is_probability(node: Node) -> bool:
    if node.op == "mul" and len(node.parents) == 2:  # a click's, times a purchase's after a click
        return all(_is_probability(root) for parent in node.parents for root in parent.roots())
    return node.op == "softmax" or any(source.node.op == "sigmoid" for source in sources(node))
