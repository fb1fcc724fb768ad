"""The attention shown is the one applied, however `forward` comes to it."""

import numpy as np
import pytest
import torch
from torch import nn

from canviz.model import Intervention, at_each
from tests.support.model_zoo import ITEMS, SLOTS, open_module, zoo_rows


def in_place(score, b, real):
    wide = score.expand_as(b).clone()
    wide[~real] = -1e9
    return wide.softmax(1)


def with_null_slot(score, b, real):
    scores = torch.cat([score.masked_fill(~real[..., None], -1e9), score[:, :1] * 0], 1)
    return scores.softmax(1)[:, :-1]


def top_three(score, b, real):
    best = score.masked_fill(~real[..., None], -1e9).topk(3, 1)
    return torch.zeros_like(score).scatter(1, best.indices, best.values.softmax(1))


WEIGHINGS = {
    "expand_as": lambda s, b, real: s.expand_as(b).masked_fill(~real[..., None], -1e9).softmax(1),
    "repeat": lambda s, b, real: (s.repeat(1, 1, b.shape[2]) - 1e9 * ~real[..., None]).softmax(1),
    "wide mask": lambda s, b, real: torch.where(real[..., None].expand_as(b), s, -1e9).softmax(1),
    "times a wide mask": lambda s, b, real: (
        (e := s.exp() * real[..., None].expand_as(b).float()) / (e.sum(1, keepdim=True) + 1e-9)
    ),
    "type_as": lambda s, b, real: (s + 0 * b.type_as(s).sum()).softmax(1),
    "slots first": lambda s, b, real: s.transpose(0, 1).softmax(0).transpose(0, 1),
    "in place": in_place,
    "null slot": with_null_slot,
    "top three": top_three,
}


class Weigher(nn.Module):
    def __init__(self, weighing, width):
        super().__init__()
        torch.manual_seed(0)
        self.weighing, self.even = weighing, False
        self.items, self.score = nn.Embedding(ITEMS, width, padding_idx=0), nn.Linear(width, 1)

    def forward(self, batch):
        t, b = self.items(batch["item_id"]), self.items(batch["hist_item_id"])
        real = batch["hist_item_id"] > 0
        self.applied = weights = WEIGHINGS[self.weighing](self.score(b * t[:, None]), b, real)
        if self.even:
            total = (weights * real[..., None]).sum(1, keepdim=True)
            weights = total / real.sum(1).clamp(min=1)[:, None, None]
        return ((weights * b).sum(1) * t).sum(1)


@pytest.mark.parametrize("width", [4, SLOTS])
@pytest.mark.parametrize("weighing", WEIGHINGS)
def test_the_weights_shown_are_the_ones_applied(weighing, width):
    model, rows = Weigher(weighing, width), zoo_rows()
    run = open_module(model, rows, attention="score")
    adapted, batch = run.run.model("my-model"), run.data.batch(np.arange(80))
    given = {name: torch.tensor(own) for name, own in rows.items()}
    with torch.no_grad():
        model(given)
        applied, model.even = model.applied[..., 0][given["hist_item_id"] > 0], True
        even = model(given)
    np.testing.assert_allclose(adapted.trace(batch).attention[0].weight, applied, atol=1e-6)
    found = adapted.score(batch, at_each(adapted.capabilities.sites, Intervention(even=True)))
    np.testing.assert_allclose(found, even, atol=1e-5)
    assert len(run.case(0).effects().attention) == 0
