"""A user's hand-written CAN, with the variations that people write, and rows for it."""

import numpy as np
import pandas as pd
import torch
from torch import nn

import canviz

ITEMS, LENGTH, WIDTH = 30, 6, 8


def own_rows(count=120, seed=0):
    """Lists of many lengths, as a DataFrame. Ids start at 1."""
    random = np.random.default_rng(seed)
    history = [
        random.integers(1, ITEMS, random.integers(LENGTH + 1)).tolist() for _ in range(count)
    ]
    item = random.integers(1, ITEMS, count)
    return pd.DataFrame(
        {
            "user_id": np.arange(count) % 40,
            "item_id": item,
            "cate_id": item % 4 + 1,
            "age": random.random(count).astype(np.float32),
            "hist_item_id": history,
            "hist_cate_id": [[past % 4 + 1 for past in own] for own in history],
            "label": random.integers(2, size=count),
        }
    )


def tensors(rows, left=False):
    """The user's own way from rows to a batch."""
    batch = {name: torch.tensor(rows[name].to_numpy()) for name in ("item_id", "cate_id", "age")}
    for name in ("hist_item_id", "hist_cate_id"):
        pads = [[0] * (LENGTH - len(own)) for own in rows[name]]
        lists = zip(pads, rows[name], strict=True)
        batch[name] = torch.tensor([[*p, *own] if left else [*own, *p] for p, own in lists])
    return batch


WEIGHINGS = {
    "softmax": lambda score, real: score.masked_fill(~real, -1e9).softmax(1),
    "scaled": lambda score, real: torch.softmax(score / 3 + (real.float() - 1) * 1e9, dim=-1),
    "minus infinity": lambda score, real: score.masked_fill(~real, -torch.inf).softmax(1),
    "by hand": lambda score, real: (e := score.exp() * real) / (e.sum(1, keepdim=True) + 1e-9),
    "raw": lambda score, real: score * real,
    "sigmoid": lambda score, real: torch.where(real, score.sigmoid(), 0),
    "no mask": lambda score, real: score.softmax(1),
}


class OwnCan(nn.Module):
    """It keeps its last attention and gates, as people do to look at them."""

    def __init__(self, weighing="softmax", seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.weighing, self.hold = weighing, None
        self.items, self.categories = nn.Embedding(ITEMS, WIDTH), nn.Embedding(5, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.gates = nn.ModuleList(
            nn.Sequential(
                nn.Linear(2 * WIDTH, 8), nn.ReLU(), nn.Linear(8, WIDTH // 2), nn.Sigmoid()
            )
            for _ in range(2)
        )
        self.score = nn.Sequential(nn.Linear(2 * WIDTH, 8), nn.ReLU(), nn.Linear(8, 1))
        self.tower = nn.Sequential(
            nn.Linear(2 * WIDTH + 1, 16),
            nn.BatchNorm1d(16),
            nn.Tanh(),
            nn.Dropout(),
            nn.Linear(16, 1),
        )
        for weight in self.parameters():
            weight.data *= 2

    def forward(self, batch):
        t = self.items(batch["item_id"]) + self.categories(batch["cate_id"])
        b = (
            self.items(batch["hist_item_id"])
            + self.categories(batch["hist_cate_id"])
            + self.positions
        )
        x = torch.cat([b, t[:, None] * b], -1) / 8
        self.gate = torch.cat([head(x) for head in self.gates], -1)
        if self.hold is not None:
            self.gate = torch.where(self.hold.isnan(), self.gate, self.hold)
        self.attention = WEIGHINGS[self.weighing](self.score(x)[..., 0], batch["hist_item_id"] > 0)
        out = torch.bmm(self.attention[:, None], self.gate * b)[:, 0]
        return self.tower(torch.cat([t, out, batch["age"][:, None]], 1) / 4).squeeze()


def feed(model, batch):
    return model(batch)


def own_logits(model, rows, left=False):
    with torch.no_grad():
        return model.eval()(tensors(rows, left)).numpy()


def opened(model=None, rows=None, call=feed, **options):
    named = {"gates": "gates", "attention": "score"} | options
    return canviz.open(
        canviz.adapt(
            OwnCan() if model is None else model,
            call,
            own_rows() if rows is None else rows,
            **named,
        )
    )


def recording(model, rows, name="prod"):
    """What a user would write out from another stack."""
    logits, lengths = own_logits(model, rows), rows["hist_item_id"].map(len)
    parts = {"attention": model.attention, "gates": model.gate.unflatten(2, (2, -1))}
    return rows.assign(
        **{f"{name}_score": 1 / (1 + np.exp(-logits))},
        **{
            f"{name}_{kind}": [own[:n].tolist() for own, n in zip(part, lengths, strict=True)]
            for kind, part in parts.items()
        },
    )
