"""Train a peer's DIN on encoded rows, and print its test AUC.

Usage: din.py deepctr-torch|fuxictr ROWS.npz

Each library gets two tries, its own defaults and a faster rate with softmax; validation picks one.
"""

import json
import sys
import types

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

WIDTH = 32  # for the item and for its category: 64 together, as in canviz
HISTORY = ("item", "category")
TRIES = ({"rate": 1e-3, "softmax": False}, {"rate": 4e-3, "softmax": True})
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


def deepctr(softmax):
    # Its import would otherwise look up the latest version online.
    sys.modules["deepctr_torch.utils"] = types.SimpleNamespace(check_version=lambda version: None)
    from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat
    from deepctr_torch.models import DIN

    length = parts["train"]["hist_item"].shape[1]
    columns = [
        SparseFeat(name, size, WIDTH if name in HISTORY else 8) for name, size in sizes.items()
    ]
    for name in HISTORY:
        shared = SparseFeat(f"hist_{name}", sizes[name], WIDTH, embedding_name=name)
        columns.append(VarLenSparseFeat(shared, length, length_name="length"))
    model = DIN(columns, list(HISTORY), att_weight_normalization=softmax)

    def predict(rows):
        return model(torch.column_stack([rows[name] for name in model.feature_index]).float())[:, 0]

    return model, predict, model.get_regularization_loss


def fuxictr(softmax):
    """The package ships DIN's layers and not the model, which is assembled here."""
    from fuxictr.pytorch.layers import Dice, DIN_Attention, MLP_Block

    widths = {name: WIDTH if name in HISTORY else 8 for name in sizes}
    tables = torch.nn.ModuleDict(
        {f"of_{n}": torch.nn.Embedding(sizes[n], w, 0) for n, w in widths.items()}
    )
    attention = DIN_Attention(2 * WIDTH, [64], "Dice", use_softmax=softmax)
    tower = MLP_Block(
        sum(widths.values()) + 2 * WIDTH, [256, 128], [Dice(256), Dice(128)], 1, "sigmoid"
    )
    model = torch.nn.ModuleList([tables, attention, tower])
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            torch.nn.init.normal_(module.weight[1:], std=1e-4)
        elif isinstance(module, torch.nn.Linear):
            torch.nn.init.xavier_normal_(module.weight)
            torch.nn.init.zeros_(module.bias)

    def predict(rows):
        fields = {name: tables[f"of_{name}"](rows[name]) for name in sizes}
        history = torch.cat([tables[f"of_{name}"](rows[f"hist_{name}"]) for name in HISTORY], -1)
        pooled = attention(
            torch.cat([fields[n] for n in HISTORY], -1), history, rows["hist_item"] > 0
        )
        return tower(torch.cat([*fields.values(), pooled], -1))[:, 0]

    return model, predict, lambda: torch.zeros(())


def take(part, rows):
    return {name: values[rows] for name, values in parts[part].items()}


def train(rate, softmax):
    torch.manual_seed(0)
    model, predict, penalty = {"deepctr-torch": deepctr, "fuxictr": fuxictr}[sys.argv[1]](softmax)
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
