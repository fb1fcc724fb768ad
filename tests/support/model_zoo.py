"""Users' models of many designs, each of which can say what it would give without a behaviour."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import canviz

ITEMS, SLOTS, WIDTH = 25, 7, 6
IGNORED = ITEMS - 1  # an item that the models which can ignore one do ignore


def zoo_rows(left=False, count=80, seed=0):
    """Padded arrays. Each history of three or more holds the ignored item once."""
    random = np.random.default_rng(seed)
    length = np.resize(np.arange(SLOTS + 1), count)
    history = random.integers(1, IGNORED, (count, SLOTS))
    holds = np.flatnonzero(length > 2)
    history[holds, random.integers(length[holds])] = IGNORED
    history *= np.arange(SLOTS) < length[:, None]
    return {
        "user_id": np.arange(count) % 20,
        "item_id": random.integers(1, IGNORED, count),
        "hist_item_id": history[:, ::-1].copy() if left else history,
        "seq_length": length,
        "label": np.arange(count) % 2,
    }


class Zoo(nn.Module):
    """`out` marks behaviours to leave out while all else stays: the oracle for a removal effect."""

    def __init__(self, pooling, positions, masking, left):
        super().__init__()
        torch.manual_seed(0)
        self.pooling, self.positions, self.masking, self.left = pooling, positions, masking, left
        self.items, self.places = nn.Embedding(ITEMS, WIDTH), nn.Embedding(SLOTS + 1, WIDTH)
        self.score, self.tower = nn.Linear(WIDTH, 1), nn.Linear(2 * WIDTH, 1)
        if pooling in ("gru", "packed gru"):
            self.gru_layer = nn.GRU(WIDTH, WIDTH, batch_first=True)
        if pooling == "loop":
            self.cell = nn.GRUCell(WIDTH, WIDTH)
        if pooling in ("transformer", "causal"):
            self.mixer = nn.MultiheadAttention(WIDTH, 2, batch_first=True)

    def forward(self, batch, out=None):
        ids, slot = batch["hist_item_id"], torch.arange(SLOTS)
        out = torch.zeros_like(ids, dtype=torch.bool) if out is None else out
        if self.masking == "length":
            length = batch["seq_length"][:, None]
            real = slot >= SLOTS - length if self.left else slot < length
        else:
            real = batch.mask if self.masking == "mask" and hasattr(batch, "mask") else ids > 0
        t, b = self.items(batch["item_id"]), self.items(ids)
        if self.positions == "slot":
            b = b + self.places(slot)
        elif self.positions == "oldest":
            b = b + self.places(real.cumsum(1))
        elif self.positions == "newest":
            b = b + self.places(real.sum(1, keepdim=True) - real.cumsum(1))
        elif self.positions == "computed":
            b = b + (real.cumsum(1)[..., None] * torch.arange(WIDTH)).sin()
        elif self.positions == "time":
            b = b + self.places(
                batch["hist_ts"].amax(1, keepdim=True).sub(batch["hist_ts"]) % SLOTS
            )
        self.ids, self.back = ids * ~out, real.sum(1, keepdim=True) - real.cumsum(1)
        read = ~out if self.masking == "none" else real & ~out
        pooled = getattr(self, self.pooling.replace(" ", "_"))(t, b, read, ids == IGNORED)
        return 3 * self.tower(torch.cat([pooled * t, pooled], 1).tanh())[:, 0]

    def _scores(self, t, b, ignored):
        return self.score(b * t[:, None])[..., 0] - 60 * ignored

    def softmax(self, t, b, read, ignored):
        weights = self._scores(t, b, ignored).masked_fill(~read, -1e9).softmax(1)
        return torch.bmm(weights[:, None], b)[:, 0]

    def by_hand(self, t, b, read, ignored):
        weights = self._scores(t, b, ignored).exp() * read
        return ((weights / (weights.sum(1, keepdim=True) + 1e-9))[..., None] * b).sum(1)

    def sum(self, t, b, read, ignored):
        return torch.einsum("bl,bld->bd", self._scores(t, b, ignored).sigmoid() * read, b) / 2

    def mean(self, t, b, read, ignored):
        return (b * read[..., None]).sum(1) / read.sum(1, keepdim=True).clamp(min=1)

    def mean_with_candidate(self, t, b, read, ignored):
        return ((b * read[..., None]).sum(1) + t) / (read.sum(1, keepdim=True) + 1)

    def root_mean(self, t, b, read, ignored):
        return (b * read[..., None]).sum(1) * read.sum(1, keepdim=True).clamp(min=1).rsqrt()

    def log_mean(self, t, b, read, ignored):
        return (b * read[..., None]).sum(1) / (read.sum(1, keepdim=True) + 2).log()

    def decay(self, t, b, read, ignored):
        weights = 0.7**self.back * read
        return (weights[..., None] * b).sum(1) / weights.sum(1, keepdim=True).clamp(min=1e-6)

    def bag(self, t, b, read, ignored):
        mean = functional.embedding_bag(self.ids, self.items.weight, padding_idx=0)
        return mean + self.softmax(t, b, read, ignored)

    def top_three(self, t, b, read, ignored):
        """As SIM: it attends to the behaviours that a search has found."""
        best = self._scores(t, b, ignored).masked_fill(~read, -1e9).topk(3, 1).indices
        found = b.take_along_dim(best[..., None], 1)
        return self.softmax(t, found, read.gather(1, best), ignored.gather(1, best))

    def long_and_short(self, t, b, read, ignored):
        short = self.softmax(t, (b * read[..., None])[:, -2:], read[:, -2:], ignored[:, -2:])
        return self.softmax(t, b, read, ignored) + short

    def max(self, t, b, read, ignored):
        return (b - 60 * ignored[..., None]).masked_fill(~read[..., None], -99).max(1).values.tanh()

    def recency(self, t, b, read, ignored):
        weights = self.places.weight[:SLOTS, 0].expand_as(read).masked_fill(~read, -1e9).softmax(1)
        return (weights[..., None] * b).sum(1)

    def fused(self, t, b, read, ignored):
        bias = -1e9 * ~read - 60.0 * ignored
        return functional.scaled_dot_product_attention(t[:, None], b, b, bias[:, None])[:, 0]

    def transformer(self, t, b, read, ignored):
        bias = functional.pad(-1e9 * ~read - 60.0 * ignored, (0, 1))
        tokens = torch.cat([b, t[:, None]], 1)
        return self.mixer(tokens, tokens, tokens, key_padding_mask=bias)[0][:, -1]

    def causal(self, t, b, read, ignored):
        """As SASRec: it reads its newest behaviour's output."""
        later = torch.ones(SLOTS, SLOTS).triu(1) * -1e9
        mixed = b + self.mixer(b, b, b, key_padding_mask=-1e9 * ~read, attn_mask=later)[0]
        return mixed[torch.arange(len(b)), (read * torch.arange(SLOTS)).argmax(1)]

    def loop(self, t, b, read, ignored):
        state = torch.zeros_like(t)
        for step in range(SLOTS):
            moves = (read & ~ignored)[:, step, None]
            state = torch.where(moves, self.cell(b[:, step], state), state)
        return state

    def gru(self, t, b, read, ignored):
        if read.all():
            return self.gru_layer(b)[0][:, -1]
        return torch.cat(
            [self.gru_layer(own[kept][None])[1][0] for own, kept in zip(b, read, strict=True)]
        )

    def packed_gru(self, t, b, read, ignored):
        order = (~read).int().argsort(dim=1, stable=True)
        steps = b if (order == torch.arange(SLOTS)).all() else b.take_along_dim(order[..., None], 1)
        packed = nn.utils.rnn.pack_padded_sequence(steps, read.sum(1).clamp(min=1), True, False)
        return self.gru_layer(packed)[1][0]


def zoo_logits(model, rows, number, out):
    """The oracle: one row, once for each row of `out` [variants, slots]."""
    batch = {name: torch.tensor(own[[number] * len(out)]) for name, own in rows.items()}
    with torch.no_grad():
        return model(batch, torch.tensor(out)).numpy()


def open_module(model, rows, **options):
    return canviz.open(canviz.adapt(model, lambda own, batch: own(batch), rows, **options))
