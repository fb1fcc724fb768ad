"""What is required of a user's module before anything is drawn."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch

from canviz.adapters.inputs import PaddedBatch
from canviz.adapters.module import AdaptedModule
from canviz.adapters.probe import Probe, probe_rows
from canviz.arrays import Array, logit_of, sigmoid
from canviz.errors import InputError
from canviz.model import score_cases

UNTOUCHED_ROWS = 256
TOLERANCE = 1e-4


def require_finite(scores: Array, rows: Array) -> None:
    """Raise InputError unless the `scores` of these `rows` are all numbers."""
    if not np.isfinite(scores).all():
        raise InputError(
            f"The model gives NaN or infinity for row {rows[np.isfinite(scores).argmin()]}. A "
            "missing value in that row, or an empty history, can cause that."
        )


def require_steady(model: AdaptedModule, logits: Array) -> None:
    """Raise InputError unless the `logits` are finite, and the same in any batch."""
    require_finite(logits, np.arange(len(logits)))
    for rows in np.array_split(probe_rows(model.feeder)[::3][:4], 2):
        gap = np.abs(sigmoid(model.score(model.feeder.data.batch(rows))) - sigmoid(logits[rows]))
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
    if gap.max() > _tolerance(model) and not _made_in_half_precision(model, logits, given, gap):
        row = gap.argmax()
        raise InputError(
            "The adapter does not reproduce your predictions in "
            f"{(gap > _tolerance(model)).sum():,} of {len(gap):,} rows. In row {row} yours is "
            f"{given[row]:.5f}, and it gives a probability of {sigmoid(logits[row]):.5f}. Check "
            "the checkpoint, the padding's side and length, and settings that weights do not "
            "record, such as a softmax flag."
        )


def _made_in_half_precision(model: AdaptedModule, logits: Array, given: Array, gap: Array) -> bool:
    """Whether the predictions are as far off as autocast puts them, and show that they were made
    under it: they are 16-bit numbers, or autocast reproduces them."""
    values = torch.tensor(np.array([given, logit_of(given.clip(0, 1))]), dtype=torch.float32)
    for half in (torch.bfloat16, torch.float16):
        with torch.autocast(model.runner.tensor(logits).device.type, half), suppress(InputError):
            rounded = score_cases(model, model.feeder.data)
            off = [np.abs(sigmoid(rounded) - p).mean() for p in (given, sigmoid(given))]
            on_grid = torch.isclose(values.to(half).float(), values, 2e-5, 1e-7).float().mean(1)
            allowed = 4 * np.abs(sigmoid(rounded) - sigmoid(logits)).max() + torch.finfo(half).eps
            if (on_grid.max() > 0.9 or min(off) < gap.mean() / 4) and gap.max() <= allowed:
                return True
    return False


def _tolerance(model: AdaptedModule) -> float:
    return 100 * TOLERANCE if model.runner.precision > TOLERANCE else TOLERANCE
