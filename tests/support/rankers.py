"""Rankers as teams write them. Each keeps the tensors that canviz should find, as its oracle."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import canviz

ITEMS, SLOTS, WIDTH, HEADS, EXPERTS = 30, 6, 8, 2, 4


def ranker_rows(left=False, count=240, seed=0, shortest=0):
    random = np.random.default_rng(seed)
    length = random.integers(shortest, SLOTS + 1, count)
    history = random.integers(1, ITEMS, (count, SLOTS)) * (np.arange(SLOTS) < length[:, None])
    if left:
        history = np.array(
            [np.roll(own, SLOTS - n) for own, n in zip(history, length, strict=True)]
        )
    item = random.integers(1, ITEMS, count)
    return {
        "user_id": np.arange(count) % 80,
        "item_id": item,
        "cate_id": item % 4,
        "device": random.integers(3, size=count),
        "age": random.random(count).astype(np.float32),
        "hist_item_id": history,
        "seq_length": length,
        "label": random.integers(2, size=count),
    }


def tensors(rows):
    return {name: torch.tensor(values) for name, values in rows.items()}


def run_on(model, rows):
    with torch.no_grad():
        return model.eval()(tensors(rows))


def feed(model, batch):
    return model(batch)


def opened(model, rows, **options):
    return canviz.open(canviz.adapt(model, feed, rows, **options))


class Layer(nn.Module):
    """Self-attention, in one of the usual ways. `ask()` gives [rows, heads, queries, keys]."""

    def __init__(self, style):
        super().__init__()
        self.style, self.shut = style, None
        self.project, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mixer = nn.MultiheadAttention(WIDTH, HEADS, batch_first=style != "tokens first")

    def forward(self, x, allowed):
        """`allowed` is [rows, queries, keys]."""
        rows, tokens, _ = x.shape
        if self.style in ("module", "tokens first"):
            given = x if self.style == "module" else x.transpose(0, 1)
            blocked = (~allowed).repeat_interleave(HEADS, 0)
            mixed, _ = self.mixer(given, given, given, attn_mask=blocked, need_weights=False)
            self.ask = lambda: self.mixer(
                given, given, given, attn_mask=blocked, average_attn_weights=False
            )[1]
            return x + (mixed if self.style == "module" else mixed.transpose(0, 1))
        q, k, v = self.project(x).view(rows, tokens, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        scores = (q @ k.mT / 2).masked_fill(~allowed[:, None], -1e9)
        self.ask = lambda: scores.softmax(-1)
        if self.style == "fused":
            mixed = functional.scaled_dot_product_attention(q, k, v, allowed[:, None])
        elif self.style == "heads outside":
            weights = torch.cat(scores.unbind(1)).softmax(2)
            mixed = torch.stack(torch.bmm(weights, torch.cat(v.unbind(1))).chunk(HEADS), 1)
        elif self.style == "heads last":
            mixed = torch.einsum("bqkh,bhkd->bhqd", scores.permute(0, 2, 3, 1).softmax(2), v)
        else:
            weights = functional.dropout(scores.softmax(-1), 0.1, self.training)
            if self.shut is not None:
                weights = weights * (torch.arange(HEADS) != self.shut)[:, None, None]
            mixed = weights @ v
        mixed = x + self.merge(mixed.transpose(1, 2).flatten(2))
        return mixed * mixed.pow(2).mean(-1, keepdim=True).add(1e-6).rsqrt()


class Transformer(nn.Module):
    """`candidate` says where that token goes. `slots` and `reader` are the tokens' numbers."""

    def __init__(self, style, candidate):
        super().__init__()
        torch.manual_seed(0)
        self.candidate = candidate
        self.items, self.places = nn.Embedding(ITEMS, WIDTH), nn.Embedding(SLOTS + 2, WIDTH)
        self.summary = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.blocks = nn.ModuleList(Layer(style) for _ in range(2))
        self.tower = nn.Linear(WIDTH, 1)

    def forward(self, batch):
        ids, t = batch["hist_item_id"], self.items(batch["item_id"])[:, None]
        b, real, row = self.items(ids), ids > 0, torch.arange(len(ids))
        one, self.first = torch.ones_like(real[:, :1]), 0
        self.reader = torch.full_like(row, SLOTS)
        if self.candidate == "last":
            b, real = torch.cat([b, t], 1), torch.cat([real, one], 1)
        elif self.candidate in ("first", "summary"):
            lead = t if self.candidate == "first" else self.summary.expand_as(t)
            b, real = torch.cat([lead, b], 1), torch.cat([one, real], 1)
            self.first, self.reader = 1, 0 * row
        elif self.candidate == "next":
            self.reader = real.sum(1)
            at = functional.one_hot(self.reader, SLOTS + 1).bool()
            b = torch.where(at[..., None], t, functional.pad(b, (0, 0, 0, 1)))
            real = functional.pad(real, (0, 1)) | at
        else:
            self.reader = (real * torch.arange(1, SLOTS + 1)).argmax(1)
        x = b + self.places(torch.arange(b.shape[1]))
        allowed = real[:, None] | torch.eye(b.shape[1], dtype=torch.bool)
        for block in self.blocks:
            x = block(x, allowed.tril() if self.candidate == "apart" else allowed)
        if self.candidate == "pooled":
            self.reader = None
            return self.tower((x * real[..., None]).sum(1) * t[:, 0])[:, 0]
        return self.tower(x[row, self.reader] * t[:, 0])[:, 0]


class Encoder(nn.Module):
    """On torch's own encoder. With `masked` off, it averages over the padding too."""

    def __init__(self, masked=True, width=WIDTH):
        super().__init__()
        torch.manual_seed(0)
        self.items, self.masked = nn.Embedding(ITEMS, width), masked
        layer = nn.TransformerEncoderLayer(width, HEADS, 2 * width, batch_first=True)
        self.encoder, self.tower = nn.TransformerEncoder(layer, 2), nn.Linear(width, 1)

    def forward(self, batch):
        ids = batch["hist_item_id"]
        x = self.encoder(self.items(ids), src_key_padding_mask=ids == 0)
        x = x * (ids > 0)[..., None] if self.masked else x
        return self.tower(x.mean(1) * self.items(batch["item_id"]))[:, 0]


class Fields(nn.Module):
    """Three fields and a number, with no history."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        sizes = {"item_id": ITEMS, "cate_id": 4, "device": 3}
        self.tables = nn.ModuleDict({name: nn.Embedding(n, WIDTH) for name, n in sizes.items()})
        self.tower = nn.Sequential(nn.Linear(3 * WIDTH + 1, 16), nn.ReLU(), nn.Linear(16, 1))

    def embed(self, batch):
        return torch.stack([table(batch[name]) for name, table in self.tables.items()], 1)

    def forward(self, batch):
        return self.tower(torch.cat([self.embed(batch).flatten(1), batch["age"][:, None]], 1))[:, 0]


class Gated(Fields):
    """`gate` is [rows, gates], as it multiplies."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.hold = kind, None
        self.excite = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 3))
        self.personal, self.norm = nn.Linear(WIDTH, 3 * WIDTH), nn.BatchNorm1d(3 * WIDTH)
        self.excite[2].bias.data += 0.5

    def forward(self, batch):
        x = self.embed(batch)
        logit = self.personal(x[:, 2])
        match self.kind:
            case "senet" | "relu senet":
                logit = self.excite(x.mean(2))
                gate = logit.sigmoid() if self.kind == "senet" else functional.relu(logit, True)
            case "pepnet":
                gate = 2 * torch.sigmoid(logit)
            case "tanh":
                gate = logit.tanh() + 1
            case "hard":
                gate = functional.hardsigmoid(logit)
            case "in place":
                logit.sigmoid_()
                gate = logit
            case "pruned":
                gate = torch.where(2 * logit.sigmoid() > 0.9, 2 * logit.sigmoid(), 0)
            case "stretched":
                gate = (logit.sigmoid() * 1.6 - 0.3).clamp(0, 1)
            case "plain":
                gate = logit
            case "dice":
                share = self.norm(x.flatten(1)).sigmoid()
                x = share * x.flatten(1) + 0.1 * (1 - share) * x.flatten(1)
                gate = torch.ones_like(logit)
        self.gate = gate if self.hold is None else torch.where(self.hold.isnan(), gate, self.hold)
        x = x * self.gate[..., None] if "senet" in self.kind else x.flatten(1) * self.gate
        return self.tower(torch.cat([x.flatten(1), batch["age"][:, None]], 1))[:, 0]


class Mixture(Fields):
    """Two tasks, each with a router. `routes` is [tasks, rows, experts]. No task uses expert 2."""

    def __init__(self, routing="softmax", returns="dict"):
        super().__init__()
        self.routing, self.returns, self.without = routing, returns, None
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(3 * WIDTH, WIDTH), nn.Tanh()) for _ in range(EXPERTS)
        )
        self.routers = nn.ModuleList(nn.Linear(3 * WIDTH, EXPERTS) for _ in range(2))
        self.heads = nn.ModuleList(nn.Linear(WIDTH, 1) for _ in range(2))
        for router in self.routers:
            router.bias.data[2] = -20
        self.routers[0].weight.data[1, 2 * WIDTH :] += self.tables["device"].weight.data[2] / 2

    def forward(self, batch):
        x, self.routes = self.embed(batch).flatten(1), []
        click, buy = (
            4 * head(self.mix(x, router(x)))[:, 0]
            for router, head in zip(self.routers, self.heads, strict=True)
        )
        if self.returns == "dict":
            return {"buy_pred": buy.sigmoid(), "ctr": click, "loss": click.mean()}
        return (click, buy) if self.returns == "tuple" else torch.stack([click, buy], 1).sigmoid()

    def mix(self, x, scores):
        if self.routing == "softmax":
            if self.without is not None:
                scores = scores.index_fill(1, torch.tensor(self.without), -torch.inf)
            self.routes.append(weights := scores.softmax(1))
            return torch.bmm(weights[:, None], torch.stack([e(x) for e in self.experts], 1))[:, 0]
        if self.routing == "scatter":
            best = scores.topk(2)
            self.routes.append(torch.zeros_like(scores).scatter(1, best[1], best[0].softmax(1)))
            return sum(self.routes[-1][:, n, None] * e(x) for n, e in enumerate(self.experts))
        if self.routing == "straight through":
            soft = scores.softmax(1)
            self.routes.append(functional.one_hot(soft.argmax(1), EXPERTS) - soft.detach() + soft)
            return sum(self.routes[-1][:, n, None] * e(x) for n, e in enumerate(self.experts))
        if self.routing == "biased":
            chosen = (scores.sigmoid() + torch.tensor([0, 0, 0, 0.2])).topk(2).indices
            weights = scores.sigmoid().gather(1, chosen)
            weights = weights / weights.sum(1, keepdim=True)
        elif self.routing == "switch":
            weights, chosen = (part[:, None] for part in scores.softmax(1).max(1))
        else:
            weights, chosen = scores.softmax(1).topk(2)
            weights /= weights.sum(1, keepdim=True)
        self.routes.append(torch.zeros_like(scores).scatter(1, chosen, weights))
        mixed = x.new_zeros(len(x), WIDTH)
        for number, expert in enumerate(self.experts):
            row, turn = torch.where(chosen == number)
            mixed.index_add_(0, row, expert(x[row]) * weights[row, turn, None])
        return mixed


def task_rows(count=600):
    """With no history, and a label for each of a `Mixture`'s tasks that it predicts well."""
    rows = ranker_rows(count=count)
    rows = {name: rows[name] for name in ("user_id", "item_id", "cate_id", "device", "age")}
    click, buy = run_on(Mixture(returns="tuple"), rows)
    noise = torch.randn(2, count, generator=torch.Generator().manual_seed(1)) / 4
    labels = [(z + e > z.median()).long().numpy() for z, e in zip((click, buy), noise, strict=True)]
    return rows | {"is_buy": labels[1], "is_click": labels[0]}
