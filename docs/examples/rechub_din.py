"""torch-rechub's DIN: train it briefly, and open it. It needs: pip install ".[rechub]"."""

import shop
import torch
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.ranking import DIN

import canviz

torch.manual_seed(0)
sizes = {"item_id": shop.ITEMS, "cate_id": shop.AISLES}
model = DIN(
    features=[SparseFeature("user_id", shop.USERS, 16)],
    history_features=[
        SequenceFeature(f"hist_{name}", size, 16, "concat", shared_with=name)
        for name, size in sizes.items()
    ],
    target_features=[SparseFeature(name, size, 16) for name, size in sizes.items()],
    mlp_params={"dims": [64]},
    attention_mlp_params={"dims": [32], "use_softmax": True},
)
optimiser = torch.optim.Adam(model.parameters(), 3e-3)
for step in range(300):
    batch = {name: torch.tensor(values) for name, values in shop.make_rows(128, 2 + step).items()}
    optimiser.zero_grad()
    torch.nn.functional.binary_cross_entropy(model(batch), batch["label"].float()).backward()
    optimiser.step()

adapter = canviz.rechub_din(model, shop.make_rows(2_000, seed=1), items=shop.item_names())

if __name__ == "__main__":
    canviz.serve(adapter)
