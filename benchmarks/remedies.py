"""Retrain `can-saturated` with each remedy, over three seeds, on a sample of the demo's data.

Usage: python -m benchmarks.remedies FOLDER, after python models/prepare_demo.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import FOLDER, record
from canviz.analysis.gate_health import STUCK, GateHealth
from canviz.ingest.load import load
from canviz.ingest.options import Inputs
from canviz.metrics import auc
from canviz.model import score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.training.loop import fit
from canviz.training.recipe import load_recipe

SEEDS = (0, 1, 2)
SIZES = {"max_train_cases": 120_000, "max_validation_cases": 500, "max_test_cases": 10_000}
REMEDIES = {
    "none": {},
    "as the doctor advises": {"temperature": 1.0, "gate_init": 0.2, "gate_rate": 0.3},
    "temperature": {"temperature": 1.0},
    "gate bias": {"gate_init": 0.2},
    "gate learning rate": {"gate_rate": 0.3},
    "penalty": {"gate_penalty": 0.001},
    "rescue": {"gate_rescue": True},
}


def main(folder: Path) -> None:
    recipe = load_recipe(FOLDER.parent / "models" / "demo.toml", ["can-saturated"], data=SIZES)
    tables = {"data": "events", "items": "items", "users": "households"}
    inputs = Inputs(**{role: folder / f"{name}.parquet" for role, name in tables.items()})
    splits = load(inputs, recipe.read, recipe.data, recipe.seed).splits
    test, rows, results = splits.test, splits.test.cases.measured, {}
    for remedy, change in REMEDIES.items():
        options = recipe.models["can-saturated"].model_copy(update=change | {"patience": 0})
        result = results[remedy] = {"stuck_of_128": [], "saturated": [], "auc": []}
        for seed in SEEDS:
            model = LoadedRanker(
                fit(splits.train, splits.validation, options, seed, torch.device("cpu")).ranker
            )
            health = GateHealth.measure(model, test, rows[::4])
            result["stuck_of_128"].append(int(np.isin(health.states(), STUCK).sum()))
            result["saturated"].append(round(float((health.shut + health.open).mean()), 2))
            result["auc"].append(
                round(auc(test.cases.label[rows], score_cases(model, test, rows)), 4)
            )
        print(remedy, result, flush=True)
    record("remedies", results)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
