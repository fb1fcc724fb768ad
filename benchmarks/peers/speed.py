"""Time each library's DIN on one padded batch, or torch-rechub's way from a log to cases.

Usage: speed.py din BATCH.npz | speed.py cases LOG.csv
"""

import json
import statistics
import sys
import time

import numpy as np
import torch
from networks import NETWORKS


def milliseconds(work):
    taken = []
    for _ in range(6):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return round(1_000 * statistics.median(taken[1:]), 1)


def one_din(build, rows, sizes, activation):
    model, predict = build(sizes, 64, rows["hist_item"].shape[1], (128,), (activation,) * 2, True)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)

    def step():
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy(predict(rows), rows["label"].float()).backward()
        optimiser.step()

    training = milliseconds(step)
    model.eval()
    with torch.inference_mode():
        return {"score_ms": milliseconds(lambda: predict(rows)), "train_ms": training}


def din(path):
    stored = dict(np.load(path))
    sizes = json.loads(str(stored.pop("sizes")))
    rows = {name: torch.tensor(values).long() for name, values in stored.items()}
    return {
        activation: {
            name: one_din(build, rows, sizes, activation) for name, build in NETWORKS.items()
        }
        for activation in ("relu", "dice")
    }


def cases(path):
    import pandas as pd
    from torch_rechub.utils.data import generate_seq_feature

    began = time.perf_counter()
    log = pd.read_csv(path).drop(columns="behaviour")
    parts = generate_seq_feature(
        log, "user_id", "item_id", "timestamp", ["category_id"], max_len=50
    )
    return {"seconds": round(time.perf_counter() - began, 2), "cases": sum(map(len, parts))}


print(json.dumps({"din": din, "cases": cases}[sys.argv[1]](sys.argv[2])))
