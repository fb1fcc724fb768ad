"""A Transformer under a mixture of experts, for two tasks: train it briefly, and open it.

Nothing is named. One expert is shut out on purpose, so that `canviz check` has something to find.
"""

import numpy as np
import shop
import torch
from torch import nn

import canviz

WIDTH, EXPERTS = 32, 4


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(shop.ITEMS, WIDTH)
        self.aisles = nn.Embedding(shop.AISLES, WIDTH)
        self.devices, self.roles = nn.Embedding(3, WIDTH), nn.Embedding(2, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, 0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.personal_gate = nn.Linear(WIDTH, 2 * WIDTH)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU()) for _ in range(EXPERTS)
        )
        self.routers = nn.ModuleDict({t: nn.Linear(2 * WIDTH, EXPERTS) for t in ("click", "buy")})
        self.towers = nn.ModuleDict({task: nn.Linear(WIDTH, 1) for task in self.routers})
        for block in self.encoder.layers:  # each head starts out looking for tokens like its query
            block.self_attn.in_proj_weight.data = torch.eye(WIDTH).repeat(3, 1)
        for router in self.routers.values():
            router.bias.data[3] = -12

    def forward(self, batch):
        item, aisle = (
            torch.cat([batch[f"hist_{name}"], batch[name][:, None]], 1)
            for name in ("item_id", "cate_id")
        )
        tokens = self.items(item) / 10 + self.aisles(aisle)
        tokens = (
            tokens + self.roles.weight[[0] * shop.LENGTH + [1]]
        )  # a behaviour, or the candidate
        read = self.encoder(tokens, src_key_padding_mask=item == 0)[:, -1]
        device = self.devices(batch["device"])
        x = torch.cat([read * tokens[:, -1], device], 1) * (
            2 * self.personal_gate(device).sigmoid()
        )
        experts = torch.stack([expert(x) for expert in self.experts], 1)
        return {
            task: self.towers[task]((router(x).softmax(1)[..., None] * experts).sum(1))[:, 0]
            for task, router in self.routers.items()
        }


def make_rows(count, seed):
    """Those who click on one kind of device buy more often."""
    rows, random = shop.make_rows(count, seed), np.random.default_rng([seed, 1])
    rows["click"], rows["device"] = rows.pop("label"), random.integers(3, size=count)
    return rows | {"buy": rows["click"] * (random.random(count) < 0.2 + 0.3 * rows["device"])}


torch.manual_seed(0)
model = Ranker()
optimiser = torch.optim.Adam(model.parameters(), 3e-3)
for step in range(400):
    batch = {name: torch.tensor(values) for name, values in make_rows(128, 2 + step).items()}
    optimiser.zero_grad()
    for task, logit in model(batch).items():
        loss = nn.functional.binary_cross_entropy_with_logits(logit, batch[task].float())
        loss.backward(retain_graph=True)
    optimiser.step()

adapter = canviz.adapt(
    model, lambda model, batch: model(batch), make_rows(2_000, seed=1), items=shop.item_names()
)

if __name__ == "__main__":
    canviz.serve(adapter)
