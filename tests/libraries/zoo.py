"""The rankers that three libraries ship, each briefly trained, with how it is fed."""

import runpy
import tempfile
from pathlib import Path

import numpy as np
import torch

import canviz

SHOP = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "examples" / "shop.py"))
LENGTH = SHOP["LENGTH"]
ITEM_FIELDS = {"item_id": SHOP["ITEMS"], "cate_id": SHOP["AISLES"]}
FIELDS = ITEM_FIELDS | {"user_id": SHOP["USERS"], "device": 3, "city": 5, "slot": 4}


def shop_rows(count, seed, history=True, tasks=1):
    rows = SHOP["make_rows"](count, seed)
    random = np.random.default_rng(seed)
    rows |= {name: random.integers(FIELDS[name], size=count) for name in ("device", "city", "slot")}
    if not history:
        rows = {name: rows[name] for name in FIELDS}
        rows["label"] = (random.random(count) < 0.2 + 0.05 * rows["cate_id"]).astype(int)
    if tasks > 1:
        rows["buy"] = (random.random(count) < 0.1 + 0.3 * rows["device"]).astype(int)
    return rows


class Batch(dict):
    def __init__(self, rows):
        super().__init__({name: torch.tensor(values) for name, values in rows.items()})


def deepctr(kind, **options):
    library = canviz.import_deepctr()
    sparse, sequence = library.inputs.SparseFeat, library.inputs.VarLenSparseFeat
    columns = [sparse(name, size, 8) for name, size in FIELDS.items()]
    make = getattr(library.models, kind)
    if kind in ("DIN", "DIEN"):
        columns += [
            sequence(
                sparse(f"hist_{n}", size, 8, embedding_name=n), LENGTH, length_name="seq_length"
            )
            for n, size in ITEM_FIELDS.items()
        ]
        model = make(columns, list(ITEM_FIELDS), init_std=0.1, **options)
    elif kind in ("MMOE", "PLE", "ESMM", "SharedBottom"):
        model = make(columns, init_std=0.1, **options)
    else:
        model = make(columns, columns, init_std=0.1, **options)

    def feed(model, batch):
        inputs = [batch[name].float().reshape(len(batch[name]), -1) for name in model.feature_index]
        return model(torch.cat(inputs, 1))

    return model, feed


def rechub(kind):
    from torch_rechub.basic.features import SequenceFeature, SparseFeature
    from torch_rechub.models import matching, multi_task, ranking

    fields = [SparseFeature(name, size, 8) for name, size in FIELDS.items()]
    targets, rest, tower = fields[:2], fields[2:], {"dims": [16]}

    def past(prefix):
        return [
            SequenceFeature(f"{prefix}_{name}", size, 8, "concat", shared_with=name, padding_idx=0)
            for name, size in ITEM_FIELDS.items()
        ]

    tasks = ["classification"] * 2
    model = {
        "DIN": lambda: ranking.DIN(rest, past("hist"), targets, tower, tower),
        "DIEN": lambda: ranking.DIEN(rest, past("hist"), past("neg"), targets, tower),
        "BST": lambda: ranking.BST(rest, past("hist"), targets, tower, nhead=4, num_layers=2),
        "FiBiNet": lambda: ranking.FiBiNet(fields, tower, reduction_ratio=1),
        "MMOE": lambda: multi_task.MMOE(fields, tasks, 4, tower, [tower] * 2),
        "PLE": lambda: multi_task.PLE(fields, tasks, 2, 2, 1, tower, [tower] * 2),
        "SASRec": lambda: matching.SASRec(
            [SequenceFeature("seq", ITEM_FIELDS["item_id"], 8, "concat")], LENGTH, 0.1, num_heads=2
        ),
    }[kind]()

    def feed(model, batch):
        if kind == "SASRec":
            user = model.user_tower({"seq": batch["hist_item_id"]})[:, 0]
            return (user * model.item_emb.embed_dict["seq"](batch["item_id"])).sum(1)
        inputs = {name: batch[name] for name in FIELDS}
        if kind in ("DIN", "DIEN", "BST"):
            inputs |= {f"{p}_{n}": batch[f"hist_{n}"] for p in ("hist", "neg") for n in ITEM_FIELDS}
        return model(inputs)

    return model, feed


def fuxictr(kind, **options):
    from fuxictr.features import FeatureMap
    from model_zoo import LongCTR

    features = FeatureMap("shop", ".")
    features.labels, features.default_emb_dim = ["label"], 8
    for name, size in FIELDS.items():
        source = "item" if name in ITEM_FIELDS else "user"
        features.features[name] = {"source": source, "type": "categorical", "vocab_size": size}
    settings = {"verbose": 0, "model_root": tempfile.gettempdir(), "metrics": ["AUC"]}
    settings |= {"optimizer": "adam", "loss": "binary_crossentropy", "embedding_dim": 8}
    model = getattr(LongCTR, kind)(features, **settings, **options)

    def feed(model, batch):
        own = {name: batch[name] for name in FIELDS if name not in ITEM_FIELDS}
        items = {
            name: torch.cat([batch[f"hist_{name}"], batch[name][:, None]], 1).flatten()
            for name in ITEM_FIELDS
        }
        return model((own, items, (batch["hist_item_id"] > 0).float()))

    return model, feed


def trained(model, feed, steps=40, **shape):
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for step in range(steps):
        batch = Batch(shop_rows(128, 2 + step, **shape))
        scores = scores_of(feed(model.train(), batch))
        labels = torch.stack([batch[name] for name in ("label", "buy") if name in batch], 1)
        scores = scores if scores.min() >= 0 and scores.max() <= 1 else scores.sigmoid()
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy(scores, labels.float()).backward()
        optimiser.step()
    return model.eval()


def scores_of(returned):
    """[rows, tasks]"""
    returned = returned[0] if isinstance(returned, tuple) else returned
    returned = returned["y_pred"] if isinstance(returned, dict) else returned
    return returned.reshape(len(returned), -1)
