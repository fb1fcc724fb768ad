"""Default `can` and `din` against two libraries' DIN, on the same prepared rows.

Usage: python -m benchmarks.accuracy NAME EVENTS ITEMS
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.common import FOLDER, PEER_PYTHON, record
from canviz.data.batch import Dataset
from canviz.data.splits import Splits
from canviz.ingest.load import load
from canviz.ingest.options import Inputs
from canviz.metrics import auc
from canviz.model import score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.training.loop import fit
from canviz.training.recipe import load_recipe
from tests.support.literal import pad

RECIPE = load_recipe(None, ["can", "din"])


def read(**paths: Path) -> Splits:
    return load(Inputs(**paths), RECIPE.read, RECIPE.data, RECIPE.seed).splits


def prepared_rows(data: Dataset) -> pd.DataFrame:
    ids, cases = data.items["id"].to_numpy(), data.cases
    spans = zip(cases.start[:, 0], cases.stop[:, 0], strict=True)
    histories = ["^".join(ids[cases.events.item[start:stop]]) for start, stop in spans]
    return cases.table[["label", "user", "time"]].assign(item=ids[cases.item], history=histories)


def encoded(data: Dataset) -> dict[str, np.ndarray]:
    """The very codes that canviz trains on, padded."""
    batch = data.batch(np.arange(len(data.cases)))
    item, _, mask = (x.numpy() for x in pad(batch.histories[0], len(batch)))
    arrays = {"label": data.cases.label, "length": mask.sum(1), **batch.fields}
    for name, codes in batch.items.items():
        arrays |= {name: codes[batch.candidate], f"hist_{name}": codes[item] * mask}
    return arrays


def main(name: str, events: str, items: str) -> None:
    from_log = read(data=Path(events), items=Path(items))
    with tempfile.TemporaryDirectory() as folder:
        paths = {key: Path(folder) / f"{key}.csv" for key in ("data", "test", "items")}
        earlier = [prepared_rows(part) for part in (from_log.train, from_log.validation)]
        pd.concat(earlier).to_csv(paths["data"], index=False)
        prepared_rows(from_log.test).iloc[from_log.test.cases.measured].to_csv(
            paths["test"], index=False
        )
        # One category an item, as the peers' histories take no tags.
        table = from_log.train.items
        first_tag = table["category"].str.split(", ").str[0]
        pd.DataFrame({"item": table["id"], "category": first_tag}).to_csv(
            paths["items"], index=False
        )
        splits = read(**paths)

        result = {"test_rows": len(splits.test.cases)}
        for model, options in RECIPE.models.items():
            fitted = fit(splits.train, splits.validation, options, RECIPE.seed, torch.device("cpu"))
            logits = score_cases(LoadedRanker(fitted.ranker), splits.test)
            result[model] = round(auc(splits.test.cases.label, logits), 4)
        arrays = {
            f"{part}:{key}": values
            for part in ("train", "validation", "test")
            for key, values in encoded(getattr(splits, part)).items()
        }
        sizes = json.dumps({field.name: field.size for field in splits.train.schema.fields})
        np.savez(Path(folder) / "rows.npz", sizes=sizes, **arrays)
        for peer in ("deepctr-torch", "fuxictr"):
            command = [PEER_PYTHON, FOLDER / "peers" / "din.py", peer, Path(folder) / "rows.npz"]
            result[peer] = round(float(subprocess.check_output(command).split()[-1]), 4)
    record(f"accuracy on {name}", result)


if __name__ == "__main__":
    main(*sys.argv[1:])
