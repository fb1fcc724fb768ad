"""What is found out about a user's module, and required of it, before anything is drawn."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from canviz.adapters.hooks import Hook, sums_to_one
from canviz.adapters.inputs import PaddedBatch
from canviz.adapters.module import AdaptedModule, as_array
from canviz.adapters.probe import PROBE_ROWS, Probe
from canviz.adapters.runner import ForwardOutput, Runner, Wiring
from canviz.arrays import Array, sigmoid
from canviz.capabilities import UNLABELLED, AttentionSite, GateSite
from canviz.data.batch import Dataset
from canviz.errors import InputError

UNTOUCHED_ROWS = 256
TOLERANCE = 1e-4


def probe_rows(data: Dataset) -> Array:
    """From the shortest history that is not empty to the longest."""
    length = data.cases.history_length
    filled = np.flatnonzero(length)[np.argsort(length[length > 0], kind="stable")]
    return np.asarray(filled[np.linspace(0, len(filled) - 1, PROBE_ROWS).astype(int)])


def gives_probability(forward: ForwardOutput, told: str | None) -> bool:
    """Whether the output is a probability: as `told`, or as the `forward` pass shows."""
    output, sigmoid_gave = forward.output, forward.tracer.last_sigmoid
    within = bool(((output >= 0) & (output <= 1)).all())
    if told == "probability" and not within:
        raise InputError(
            f'output="probability", but the model gives {float(output.min()):.3g} to '
            f"{float(output.max()):.3g}."
        )
    if told or not within:
        return told == "probability"
    if sigmoid_gave is not None and torch.equal(sigmoid_gave.flatten(), output):
        return True
    raise InputError(
        "The model's output lies between 0 and 1, and is not straight from a sigmoid. "
        'Say what it is: output="probability" or output="logit".'
    )


def gate_sites(
    forward: ForwardOutput, names: list[str], heads: int | None, layout: Mapping[str, int] | None
) -> list[GateSite]:
    """A site for each sequence with gates. It has `heads`, or else one for each submodule."""
    widths: dict[int, list[int]] = {}
    for hook in (hook for hook in forward.tracer.hooks if hook.is_gate):
        gate = forward.tracer.gates[hook][forward.tracer.masks[hook.sequence]]
        if len(gate) and not 0 <= gate.min() <= gate.max() <= 1:
            raise InputError(
                f"The submodule {hook.module!r} gives {float(gate.min()):.3g} to "
                f"{float(gate.max()):.3g}, and gates lie between 0 and 1. If `forward` applies "
                "the sigmoid, pass gate_logits=True."
            )
        widths.setdefault(hook.sequence, []).append(gate.shape[1])
    if not widths:
        return []
    first = next(iter(widths.values()))
    if any(sum(parts) != sum(first) for parts in widths.values()):
        raise InputError(
            f"The histories' gates differ in number: {[sum(w) for w in widths.values()]}."
        )
    heads = heads or (len(first) if len(set(first)) == 1 else 1)
    if heads < 1 or sum(first) % heads:
        raise InputError(f"{heads} heads do not divide {sum(first)} gates.")
    fields = tuple(
        name for name, count in (layout or {UNLABELLED: sum(first)}).items() for _ in range(count)
    )
    if len(fields) != sum(first):
        raise InputError(f"gate_fields= labels {len(fields)} gates, and there are {sum(first)}.")
    return [GateSite(names[n], "gates", n, fields=fields, heads=heads) for n in widths]


def gate_starts(forward: ForwardOutput) -> dict[Hook, int]:
    """Where each submodule's gates start, within their site."""
    starts, filled = {}, Counter[str]()
    for hook in (hook for hook in forward.tracer.hooks if hook.is_gate):
        starts[hook] = filled[hook.site]
        filled[hook.site] += forward.tracer.gates[hook].shape[2]
    return starts


def attention_sites(
    forward: ForwardOutput, names: list[str], map_names: Sequence[str]
) -> list[AttentionSite]:
    """A site for each of the sequences `names`, if any has attention."""
    weights = forward.tracer.weights
    by_sequence: dict[int, list[str]] = {}
    for hook in (hook for hook in forward.tracer.hooks if not hook.is_gate):
        by_sequence.setdefault(hook.sequence, []).append(hook.module)
    maps = max(by_sequence.values(), key=len, default=[])
    if any(len(nets) not in (1, len(maps)) for nets in by_sequence.values()):
        raise InputError("Each history should have one attention net, or all the same number.")
    if not weights:
        return []
    normalised = all(sums_to_one(cells.nan_to_num()) for cells in weights.values())
    labels = tuple(map_names if len(map_names) == len(maps) else maps) if len(maps) > 1 else ()
    return [
        AttentionSite(name, "attention", number, maps=labels, normalised=normalised)
        for number, name in enumerate(names)
    ]


def survives_empty_histories(runner: Runner, wiring: Wiring, empty: PaddedBatch) -> bool:
    """Every Shapley value starts from one."""
    try:
        return all(np.isfinite(as_array(p.output)).all() for p in runner.passes(wiring, empty))
    except InputError as error:
        raise InputError(
            f"With an empty history, which explanations start from: {error}"
        ) from error


def require_steady(model: AdaptedModule, data: Dataset, logits: Array) -> None:
    """Raise InputError unless the `logits` are finite, and the same in any batch."""
    if not np.isfinite(logits).all():
        raise InputError(f"The model gives NaN or infinity for row {np.isfinite(logits).argmin()}.")
    for rows in np.split(probe_rows(data)[::9][:4], 2):
        gap = np.abs(sigmoid(model.score(data.batch(rows))) - sigmoid(logits[rows]))
        if gap.max() > _tolerance(model):
            raise InputError(
                f"Row {rows[gap.argmax()]}'s probability moves by {gap.max():.2g} with the other "
                "rows of its batch, so no effect could be measured. In eval mode, the model must "
                "not use batch statistics or dropout."
            )


def masked_with_history(probe: Probe, name: str) -> bool:
    """Whether the model passes over a column's cells wherever the probe's history has none."""
    column = probe.whole[name]
    if column.shape[:2] != probe.real.shape:
        return False
    short = probe.hiding(probe.some(), "compact")
    real = short.masks[probe.sequence].reshape(*probe.real.shape, *[1] * (column.ndim - 2))
    other = probe.random.permutation(column.reshape(-1, *column.shape[2:])).reshape(column.shape)
    plain, at_padding, at_behaviours = (
        probe.output(short.with_arrays({name: cells}))
        for cells in (column, np.where(real, column, other), np.where(real, other, column))
    )
    return probe.alike(plain, at_padding) and not probe.alike(plain, at_behaviours)


def require_untouched(
    model: AdaptedModule, logits: Array, untouched: Callable[[str, Array], Array | None]
) -> None:
    """The scores are those of the module on the rows as the user gave them.

    `untouched(name, rows)` gives a column for some rows, or None if canviz has to lay it out.
    """
    feeder = model.feeder
    rows = np.unique(np.linspace(0, len(logits) - 1, UNTOUCHED_ROWS).astype(int))
    padded = PaddedBatch(feeder, feeder.data.batch(rows))
    names = [name for name in feeder.names if name in feeder.used or name in feeder.lengths]
    given = {name: column for name in names if (column := untouched(name, rows)) is not None}
    gap = np.abs(sigmoid(model.score_padded(padded.with_arrays(given))) - sigmoid(logits[rows]))
    if gap.max() > _tolerance(model):
        moved = [repr(name) for name in given if not np.array_equal(given[name], padded[name])]
        raise InputError(
            f"Row {rows[gap.argmax()]}'s probability is {gap.max():.2g} away from the model's own "
            f"on the rows as they are, because canviz lays out {' and '.join(moved) or 'them'} "
            "differently. Say how the lists are laid out, with history=, pad= and padding=."
        )


def require_predictions(model: AdaptedModule, logits: Array, given: Array) -> None:
    """The user's own predictions may be probabilities or logits."""
    if given.shape != logits.shape:
        raise InputError(f"There are {given.size:,} predictions, and {len(logits):,} rows.")
    as_given = [given] if ((given >= 0) & (given <= 1)).all() else []
    gaps = [np.nan_to_num(np.abs(p - sigmoid(logits)), nan=1) for p in (*as_given, sigmoid(given))]
    gap = min(gaps, key=np.mean)
    if gap.max() > _tolerance(model):
        row = gap.argmax()
        raise InputError(
            "The adapter does not reproduce your predictions in "
            f"{(gap > _tolerance(model)).sum():,} of {len(gap):,} rows. In row {row} yours is "
            f"{given[row]:.5f}, and it gives a probability of {sigmoid(logits[row]):.5f}. Check "
            "the checkpoint, the padding's side and length, and settings that weights do not "
            "record, such as a softmax flag."
        )


def _tolerance(model: AdaptedModule) -> float:
    half = any(weight.element_size() < 4 for weight in model.runner.module.parameters())
    return 100 * TOLERANCE if half else TOLERANCE
