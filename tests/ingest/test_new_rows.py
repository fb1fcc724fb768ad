"""Rows to score are read as the rows to train on were."""

import numpy as np
import pandas as pd
import pytest

import canviz
from canviz.ingest.options import Inputs
from canviz.training.pipeline import train_run
from canviz.training.recipe import load_recipe
from tests.support.impressions import one_item_a_row, slates, spelt

VISITS = slates()
TABLE = VISITS[["user", "time", "clicked"]].assign(
    impressions=spelt(VISITS["shown"], "|"), history=spelt(VISITS["history"])
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slates")
    TABLE.to_csv(folder / "visits.csv", index=False)
    recipe = load_recipe(None, ["din"], 1)
    return canviz.open(train_run(Inputs(data=folder / "visits.csv"), recipe, folder / "run").folder)


def logits(run, path, rows):
    rows.to_parquet(path / "rows.parquet")
    return run.score_rows(path / "rows.parquet")["din_logit"].to_numpy()


def test_impressions_score_as_their_items_do_with_or_without_an_outcome(run, tmp_path):
    expected = logits(run, tmp_path, one_item_a_row(VISITS[:3]).drop(columns="times"))
    assert len(np.unique(expected)) == 15
    assert logits(run, tmp_path, TABLE[:3]) == pytest.approx(expected, abs=1e-5)
    unlabelled = TABLE[:3].drop(columns="clicked")
    assert logits(run, tmp_path, unlabelled) == pytest.approx(expected, abs=1e-5)


def test_a_history_of_structs_scores_as_a_joined_one(run, tmp_path):
    rows = one_item_a_row(VISITS[:20])
    structs = pd.Series(
        [{"item": item, "ts": time} for item, time in zip(row.history, row.times, strict=True)]
        for row in rows.itertuples()
    )
    nested = rows[["user", "item", "time"]].assign(history=structs)
    assert logits(run, tmp_path, nested) == pytest.approx(
        logits(run, tmp_path, TABLE[:20]), abs=1e-5
    )
