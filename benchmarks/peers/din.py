"""Train a peer's DIN on encoded rows, and print its test AUC.

Usage: din.py deepctr-torch|fuxictr ROWS.npz

Each library gets two tries, its own defaults and a faster rate with softmax; validation picks one.
"""

import json
import sys

import numpy as np
import torch
from networks import NETWORKS
from sklearn.metrics import roc_auc_score

WIDTH = 32  # for the item and for its category: 64 together, as in canviz
TRIES = ({"rate": 1e-3, "softmax": False}, {"rate": 4e-3, "softmax": True})
DEFAULTS = {"deepctr-torch": ((64, 16), ("Dice", "relu")), "fuxictr": ((64,), ("Dice", "dice"))}
BATCH, EPOCHS, PATIENCE = 512, 12, 3

stored = np.load(sys.argv[2])
sizes = json.loads(str(stored["sizes"]))
parts = {
    part: {
        k.partition(":")[2]: torch.tensor(stored[k]).long()
        for k in stored
        if k.startswith(f"{part}:")
    }
    for part in ("train", "validation", "test")
}


def take(part, rows):
    return {name: values[rows] for name, values in parts[part].items()}


def train(rate, softmax):
    torch.manual_seed(0)
    length = parts["train"]["hist_item"].shape[1]
    model, predict = NETWORKS[sys.argv[1]](sizes, WIDTH, length, *DEFAULTS[sys.argv[1]], softmax)
    penalty = getattr(model, "get_regularization_loss", lambda: torch.zeros(()))
    optimiser, checks = torch.optim.Adam(model.parameters(), rate), []

    @torch.no_grad()
    def area(part):
        model.eval()
        label = parts[part]["label"]
        scores = [predict(take(part, rows)) for rows in torch.arange(len(label)).split(BATCH)]
        return roc_auc_score(label, torch.cat(scores))

    for _ in range(EPOCHS):
        for half in torch.randperm(len(parts["train"]["label"])).chunk(2):
            model.train()
            for rows in half.tensor_split(len(half) // BATCH):
                batch = take("train", rows)
                loss = torch.nn.functional.binary_cross_entropy(
                    predict(batch), batch["label"].float()
                )
                optimiser.zero_grad()
                (loss + penalty().sum() / BATCH).backward()
                optimiser.step()
            validation = area("validation")
            improved = not checks or validation > max(checks)[0]
            checks.append((validation, area("test") if improved else 0.0))
            if len(checks) - 1 - checks.index(max(checks)) >= PATIENCE:
                return max(checks)
    return max(checks)


print(max(train(**options) for options in TRIES)[1])
