"""The models as their formulas read, on padded tensors. It shares no code with canviz.nn."""

from types import SimpleNamespace

import numpy as np
import torch
from torch.nn import functional as F

WITHOUT_THE_OPTION = {
    "softmax": True,
    "positions": False,
    "residual": False,
    "feature_age": False,
    "branch": "none",
    "base": "none",
}


def pad(history, cases, extra=0):
    """Items, positions and a mask [cases, longest + extra]. Padding is a real item, as a trap."""
    width = max(np.bincount(history.batch_index, minlength=cases).max(), 1) + extra
    item, position = np.zeros((2, cases, width), np.int64)
    mask = np.zeros((cases, width), bool)
    slot = np.arange(len(history)) - np.searchsorted(history.batch_index, history.batch_index)
    item[history.batch_index, slot], position[history.batch_index, slot] = (
        history.item,
        history.position,
    )
    mask[history.batch_index, slot] = True
    return tuple(map(torch.from_numpy, (item, position, mask)))


class Literal:
    def __init__(self, weights, schema, options, dtype=torch.float64):
        """`options` are a model's options, or its recipe as a run records it."""
        self.w = {name: torch.as_tensor(array).to(dtype) for name, array in weights.items()}
        self.schema, self.dtype = schema, dtype
        self.shape = SimpleNamespace(**WITHOUT_THE_OPTION | dict(options))
        self.tables = [field.name for field in schema.fields if field.kind != "number"]
        self.layout = schema.item_layout(self.shape.width)

    def field(self, field, values):
        values = torch.as_tensor(values)
        if field.kind == "number":
            return values.to(self.dtype)[..., None]
        vectors = self.w[f"embeddings.tables.{self.tables.index(field.name)}"][values.long()]
        if field.kind == "tags":
            real = (values != 0)[..., None]
            return (vectors * real).sum(-2) / real.sum(-2)
        return vectors

    def item(self, batch, rows):
        fields = [f for f in self.schema.fields if f.name in self.layout]
        whole = torch.cat(
            [self.field(f, batch.items[f.name][np.asarray(rows)]) for f in fields], -1
        )
        heads = self.shape.heads if self.shape.kind == "can" else 1
        return torch.cat([whole[..., head::heads] for head in range(heads)], -1)

    def embed(self, batch, extra=0):
        static = [torch.zeros(len(batch), 0, dtype=self.dtype)]
        for f in self.schema.fields:
            if f.name not in self.layout:
                own = (
                    batch.items[f.name][batch.candidate]
                    if f.side == "item"
                    else batch.fields[f.name]
                )
                static.append(self.field(f, own))
        behaviours, masks = [], []
        for number, history in enumerate(batch.histories):
            item, position, mask = pad(history, len(batch), extra)
            b = self.item(batch, item)
            if self.shape.positions and self.shape.kind != "pool":
                b = b + self.w[f"sequences.{number}.positions"][position]
            behaviours.append(b)
            masks.append(mask)
        return torch.cat(static, 1), self.item(batch, batch.candidate), behaviours, masks

    def linear(self, name, x):
        return F.linear(x, self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def act(self, name, x, units=slice(None)):
        if self.shape.activation == "relu":
            return x.relu()
        mean, variance, alpha = (
            self.w[f"{name}.{k}"][units] for k in ("mean", "variance", "alpha")
        )
        p = torch.sigmoid((x - mean) / torch.sqrt(variance + 1e-8))
        return p * x + (1 - p) * alpha * x

    def unit(self, name, t, b, mask, frozen=None):
        shape, gate = self.shape, None
        t = t[:, None].expand_as(b)
        if shape.kind == "pool":
            a = mask.to(self.dtype) / mask.sum(1, keepdim=True).clamp(min=1)
        else:
            x = torch.cat([t, b, t * b, t - b], -1)
            hidden = self.linear(f"{name}.attention.first", x)
            hidden = self.act(f"{name}.activation", hidden, slice(shape.hidden))
            score = self.linear(f"{name}.attention.last", hidden)[..., 0]
            if shape.softmax or shape.kind == "can":
                score = score.masked_fill(~mask, -1e30).softmax(1)
            a = score * mask
        if shape.kind == "can":
            size, slices = shape.hidden // shape.heads, []
            biases = self.w[f"{name}.gates.last_bias"].chunk(shape.heads)
            for h in range(shape.heads):
                first = (
                    self.w[f"{name}.gates.first.{k}"][h * size : (h + 1) * size]
                    for k in ("weight", "bias")
                )
                units = slice(shape.hidden + h * size, shape.hidden + (h + 1) * size)
                hidden = self.act(f"{name}.activation", F.linear(x, *first), units)
                logit = F.linear(hidden, self.w[f"{name}.gates.last_weight"][h], biases[h])
                slices.append(torch.sigmoid(logit / shape.temperature))
            gate = torch.cat(slices, -1)
            if frozen is not None:
                gate = torch.where(frozen.isnan(), gate, frozen)
        out = (a[..., None] * (b if gate is None else gate * b)).sum(1)
        return torch.where(mask.any(1, keepdim=True), out, self.w[f"{name}.fallback"]), a, gate

    def run(self, static, t, behaviours, masks, frozen=None):
        """The logit, and each sequence's attention and gates at its real positions."""
        parts, traces = [static, t], []
        for number, (b, mask) in enumerate(zip(behaviours, masks, strict=True)):
            held = None if frozen is None else torch.as_tensor(frozen).chunk(len(masks))[number]
            out, a, gate = self.unit(f"sequences.{number}", t, b, mask, held)
            parts += [out + t if self.shape.residual and self.shape.kind == "can" else out, t * out]
            traces.append((a, gate, mask))
        x = torch.cat(parts, 1)
        for layer in range(len(self.shape.tower)):
            x = self.act(f"tower.{2 * layer + 1}", self.linear(f"tower.{2 * layer}", x))
        return self.linear(f"tower.{2 * len(self.shape.tower)}", x)[:, 0], traces

    def logits(self, batch, extra=0, frozen=None):
        return self.run(*self.embed(batch, extra), frozen)[0].numpy()
