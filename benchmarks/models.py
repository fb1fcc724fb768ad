"""Scoring and training: `din` against three libraries, and `can` against its literal formula."""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import milliseconds, peer, record
from canviz.data.batch import Dataset
from canviz.data.schema import Schema
from canviz.model import score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import can, din
from canviz.nn.options import ModelOptions
from canviz.training.stepper import Stepper
from tests.support.literal import Literal, pad
from tests.support.planted import random_cases

SIZES = {"small": (512, 50, 2_000), "large": (512, 200, 50_000)}  # cases, longest history, items
FIELDS = ("item", "category", "device")


def cases_of(size: str) -> Dataset:
    """Histories from empty to full, so that a padded batch is half padding."""
    cases, length, items = SIZES[size]
    data = random_cases(1, cases, (length,), items)
    fields = tuple(field for field in data.schema.fields if field.name in FIELDS)
    schema = Schema(fields=fields, sequences=data.schema.sequences)
    return Dataset(schema, data.vocabulary, data.items, data.item_fields, data.cases)


def ours(data: Dataset, recipe: ModelOptions) -> dict[str, float]:
    """Gathering the batch is timed too. The peers and the formula are handed theirs."""
    ranker, rows = recipe.build(data.schema), np.arange(len(data.cases))
    stepper = Stepper(ranker, data, np.random.default_rng(0))
    training, model = milliseconds(lambda: stepper.step(rows, 0.1), 7), LoadedRanker(ranker)
    return {"score_ms": milliseconds(lambda: score_cases(model, data), 15), "train_ms": training}


def libraries(data: Dataset) -> dict[str, dict[str, dict[str, float]]]:
    batch = data.batch(np.arange(len(data.cases)))
    item, _, mask = (part.numpy() for part in pad(batch.histories[0], len(batch)))
    arrays = {"label": data.cases.label, "length": mask.sum(1), "device": batch.fields["device"]}
    for name in FIELDS[:2]:
        arrays |= {
            name: batch.items[name][batch.candidate],
            f"hist_{name}": batch.items[name][item] * mask,
        }
    with tempfile.TemporaryDirectory() as folder:
        sizes = json.dumps({field.name: field.size for field in data.schema.fields})
        np.savez(path := Path(folder) / "batch.npz", sizes=sizes, **arrays)
        return peer("speed.py", "din", path)


def literal(data: Dataset, recipe: ModelOptions) -> dict[str, float]:
    weights = LoadedRanker(recipe.build(data.schema)).weights
    formula = Literal(weights, data.schema, recipe, torch.float32)
    batch, label = data.batch(np.arange(len(data.cases))), torch.tensor(data.cases.label).float()
    scoring = milliseconds(lambda: formula.logits(batch), 7)
    optimiser = torch.optim.Adam([w.requires_grad_() for w in formula.w.values()], fused=True)

    def step() -> None:
        optimiser.zero_grad()
        logit = formula.run(*formula.embed(batch))[0]
        torch.nn.functional.binary_cross_entropy_with_logits(logit, label).backward()
        optimiser.step()

    return {"score_ms": scoring, "train_ms": milliseconds(step, 5)}


def matmul_share(data: Dataset, recipe: ModelOptions, score_ms: float) -> float:
    """The scoring's multiply-adds, over what torch does in that time on large square matrices."""
    nets, width, hidden = 1 + (recipe.kind == "can"), recipe.width, recipe.hidden
    each = 2 * width * hidden * nets + hidden + (nets - 1) * hidden * width / recipe.heads
    tower = width * hidden * nets + (3 * width + recipe.field_width) * 256 + 256 * 128
    work = data.cases.history_length.sum() * each + len(data.cases) * tower
    square = torch.randn(1_024, 1_024)
    return round(work / score_ms / (1_024**3 / milliseconds(lambda: square @ square, 15)), 2)


def with_ratios(
    ours_ms: dict[str, float], others: dict[str, dict[str, float]]
) -> dict[str, object]:
    ratios = {
        key.replace("ms", "ratio"): round(min(other[key] for other in others.values()) / taken, 1)
        for key, taken in ours_ms.items()
    }
    return {"canviz": ours_ms} | others | ratios


def main() -> None:
    result = {}
    for size in SIZES:
        data = cases_of(size)
        for activation, theirs in libraries(data).items():
            recipe = din.Options(kind="din", width=128, positions=False, activation=activation)
            ours_ms = ours(data, recipe)
            share = {"share_of_matmul_peak": matmul_share(data, recipe, ours_ms["score_ms"])}
            result[f"din, {activation}, {size}"] = with_ratios(ours_ms, theirs) | share
        recipe = can.Options(kind="can")
        ours_ms = ours(data, recipe)
        share = {"share_of_matmul_peak": matmul_share(data, recipe, ours_ms["score_ms"])}
        result[f"can, {size}"] = with_ratios(ours_ms, {"literal": literal(data, recipe)}) | share
    record("models", result)


if __name__ == "__main__":
    main()
