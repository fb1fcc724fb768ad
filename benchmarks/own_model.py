"""Opening a user's Transformer against one plain scoring of it, and the memory of a large model."""

import json
import resource
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import torch
from torch import nn

import canviz
from benchmarks.common import milliseconds, record

ROWS, BATCH_SIZES = 10_000, (128, 512)
SIZES = {"small": (20, 32), "usual": (50, 64)}  # history, width
TABLE_BYTES = 2_000_000_000


class Ranker(nn.Module):
    def __init__(self, length: int, width: int, items: int = 5_000) -> None:
        super().__init__()
        self.items, self.positions = nn.Embedding(items, width), nn.Embedding(length + 1, width)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
        self.encoder, self.tower = nn.TransformerEncoder(layer, 2), nn.Linear(width, 1)

    def forward(self, batch) -> torch.Tensor:
        ids = torch.cat([batch["hist_item_id"], batch["item_id"][:, None]], 1)
        tokens = self.items(ids) + self.positions.weight
        return self.tower(self.encoder(tokens, src_key_padding_mask=ids == 0)[:, -1])[:, 0]


def make_rows(count: int, length: int, items: int = 5_000) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    real = np.arange(length) < random.integers(1, length + 1, (count, 1))
    return {
        "user_id": random.integers(count // 5, size=count),
        "item_id": random.integers(1, items, count),
        "hist_item_id": random.integers(1, items, (count, length)) * real,
        "label": random.integers(2, size=count),
    }


def opened(model: nn.Module, rows: dict[str, np.ndarray]):
    with redirect_stdout(StringIO()):
        return canviz.open(canviz.adapt(model, lambda model, batch: model(batch), rows))


def opening(length: int, width: int) -> dict[str, float]:
    model, rows = Ranker(length, width).eval(), make_rows(ROWS, length)

    @torch.no_grad()
    def score(size: int) -> None:
        for start in range(0, ROWS, size):
            model({name: torch.tensor(values[start:][:size]) for name, values in rows.items()})

    # Scoring comes second, so that it has the benefit of an allocator that has warmed up.
    whole = milliseconds(lambda: opened(model, rows), 3)
    scoring = min(milliseconds(partial(score, size), 3) for size in BATCH_SIZES)
    return {"scoring_ms": scoring, "opening_ms": whole, "ratio": round(whole / scoring, 1)}


def large_model() -> Ranker:
    return Ranker(20, 64, TABLE_BYTES // (4 * 64))


def check_large_model(checkpoint: str) -> None:
    """In a process of its own, which prints its peak memory in GB."""
    model, alone = large_model(), peak_gb()
    canviz.load_checkpoint(model, checkpoint)
    run = opened(model, make_rows(2_000, 20, model.items.num_embeddings))
    run.check()
    run.attention().checks()
    print(json.dumps({"torch_and_the_model": alone, "opened_and_checked": peak_gb()}))


def peak_gb() -> float:
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1_024 / 1e9, 2)


def main() -> None:
    result: dict[str, object] = {name: opening(*size) for name, size in SIZES.items()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "weights.pt"
        for step in ("save", "check"):
            command = [sys.executable, "-m", "benchmarks.own_model", step, str(path)]
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    record("own_model", result | {"peak_gb_with_a_2_gb_table": json.loads(printed)})


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["save", path]:
            torch.save(large_model().state_dict(), path)
        case ["check", path]:
            check_large_model(path)
        case _:
            main()
