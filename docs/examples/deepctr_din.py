"""DeepCTR-Torch's DIN: train it briefly, and open it. It needs: pip install ".[deepctr]"."""

import shop
import torch

import canviz

deepctr = canviz.import_deepctr()  # without its online version check
sparse, sequence = deepctr.inputs.SparseFeat, deepctr.inputs.VarLenSparseFeat

sizes = {"item_id": shop.ITEMS, "cate_id": shop.AISLES}
columns = [sparse(name, size, 16) for name, size in sizes.items()] + [
    sequence(
        sparse(f"hist_{name}", size, 16, embedding_name=name), shop.LENGTH, length_name="seq_length"
    )
    for name, size in sizes.items()
]
model = deepctr.models.DIN(columns, list(sizes), att_weight_normalization=True, init_std=0.1)
model.compile(torch.optim.Adam(model.parameters(), 1e-2), "binary_crossentropy")
train, test = shop.make_rows(20_000, seed=0), shop.make_rows(2_000, seed=1)
model.fit(train, train["label"], batch_size=128, epochs=2, verbose=0)

adapter = canviz.deepctr_din(model, test, predictions=model.predict(test), items=shop.item_names())

if __name__ == "__main__":
    canviz.serve(adapter)
