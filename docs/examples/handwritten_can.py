"""A hand-written CAN: train it briefly, and open it.

Run this file, or: canviz serve --adapter docs/examples/handwritten_can.py
"""

import shop
import torch
from torch import nn

import canviz


class Can(nn.Module):
    def __init__(self, width=32, heads=4):
        super().__init__()
        self.items = nn.Embedding(shop.ITEMS, width // 2)
        self.aisles = nn.Embedding(shop.AISLES, width // 2)
        self.gates = nn.ModuleList(
            nn.Sequential(
                nn.Linear(4 * width, 16), nn.ReLU(), nn.Linear(16, width // heads), nn.Sigmoid()
            )
            for _ in range(heads)
        )
        self.score = nn.Sequential(nn.Linear(4 * width, 32), nn.ReLU(), nn.Linear(32, 1))
        self.tower = nn.Sequential(nn.Linear(3 * width, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, item, aisle, past_items, past_aisles):
        t = torch.cat([self.items(item), self.aisles(aisle)], -1)
        b = torch.cat([self.items(past_items), self.aisles(past_aisles)], -1)
        wide = t[:, None].expand_as(b)
        x, real = torch.cat([wide, b, wide * b, wide - b], -1), past_items > 0
        gate = torch.cat([head(x) for head in self.gates], -1)
        attention = self.score(x).squeeze(-1).masked_fill(~real, -1e9).softmax(1) * real
        out = (attention[..., None] * gate * b).sum(1)
        return self.tower(torch.cat([t, out, t * out], 1)).squeeze(1)


def feed(model, batch):
    return model(batch["item_id"], batch["cate_id"], batch["hist_item_id"], batch["hist_cate_id"])


torch.manual_seed(0)
model, test = Can(), shop.make_rows(2_000, seed=1)
adapter = canviz.adapt(
    model,
    feed,
    test,
    name="my-can",
    gates="gates",
    attention="score",
    gate_fields={"item": 16, "aisle": 16},
    items=shop.item_names(),
)

optimiser = torch.optim.Adam(model.parameters(), 3e-3)
for step in range(201):
    batch = {name: torch.tensor(values) for name, values in shop.make_rows(128, 2 + step).items()}
    loss = nn.functional.binary_cross_entropy_with_logits(
        feed(model, batch), batch["label"].float()
    )
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    if step % 20 == 0:
        adapter.record(step, loss)  # for the Training page

if __name__ == "__main__":
    canviz.serve(adapter)
