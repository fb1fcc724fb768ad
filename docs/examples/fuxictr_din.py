"""FuxiCTR's DIN: train it briefly, and open it. It needs: pip install ".[fuxictr]".

FuxiCTR keeps its DIN in its repository's model zoo, outside the package. Use that class if you
have it. The one here is put together from the package's layers, under the same attribute names.
"""

import shop
import torch
from fuxictr.features import FeatureMap
from fuxictr.pytorch.layers import DIN_Attention, FeatureEmbeddingDict, MLP_Block

import canviz


class Din(torch.nn.Module):
    def __init__(self, feature_map, width=16, softmax=False):
        super().__init__()
        self.feature_map = feature_map
        self.din_target_field = [("item_id", "cate_id")]
        self.din_sequence_field = [("hist_item_id", "hist_cate_id")]
        self.embedding_layer = FeatureEmbeddingDict(
            feature_map, width, "partial(nn.init.normal_, std=0.3)"
        )
        self.attention_layers = torch.nn.ModuleList(
            [DIN_Attention(2 * width, [32], "Dice", use_softmax=softmax)]
        )
        self.dnn = MLP_Block(4 * width, [64], output_dim=1, output_activation="sigmoid")

    def forward(self, inputs):
        vectors = self.embedding_layer({name: inputs[name] for name in self.feature_map.features})
        target, past = (
            torch.cat([vectors[name] for name in names[0]], -1)
            for names in (self.din_target_field, self.din_sequence_field)
        )
        pooled = self.attention_layers[0](target, past, inputs["hist_item_id"] != 0)
        return {"y_pred": self.dnn(torch.cat([target, pooled], -1))}


feature_map = FeatureMap("shop", ".")
feature_map.labels = ["label"]
for name, size in (("item_id", shop.ITEMS), ("cate_id", shop.AISLES)):
    own = {"source": "", "vocab_size": size, "padding_idx": 0}
    feature_map.features[name] = own | {"type": "categorical"}
    feature_map.features[f"hist_{name}"] = own | {
        "type": "sequence",
        "share_embedding": name,
        "max_len": shop.LENGTH,
    }

torch.manual_seed(0)
model = Din(feature_map)
optimiser = torch.optim.Adam(model.parameters(), 3e-3)
for step in range(300):
    batch = {
        name: torch.tensor(v) for name, v in shop.make_rows(128, 2 + step, pad_left=True).items()
    }
    optimiser.zero_grad()
    torch.nn.functional.binary_cross_entropy(
        model(batch)["y_pred"][:, 0], batch["label"].float()
    ).backward()
    optimiser.step()

test = shop.make_rows(2_000, seed=1, pad_left=True)
adapter = canviz.fuxictr_din(model, test, items=shop.item_names())

if __name__ == "__main__":
    canviz.serve(adapter)
