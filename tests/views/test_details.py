"""A behaviour's own numbers and codes, on the Case page and in its table."""

import json

import numpy as np
import pandas as pd
import pytest

import canviz
from canviz.ingest.options import Inputs
from canviz.training.pipeline import train_run
from canviz.training.recipe import load_recipe
from tests.support.pages import drawn, words
from tests.support.planted import shop_log

LOG = shop_log(users=60, events=2_000).drop(columns="behaviour").drop_duplicates("timestamp")
LOG["duration"] = np.random.default_rng(0).permutation(len(LOG)) % 900 + 0.5


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("details")
    LOG.to_csv(folder / "events.csv", index=False)
    train_run(Inputs(data=folder / "events.csv"), load_recipe(None, ["can"], 1), folder / "run")
    return canviz.open(folder / "run")


def test_each_behaviour_keeps_its_details_through_edits(run):
    case = run.case(run.cases("Long history").index[0])
    logged = LOG.set_index(pd.to_datetime(LOG["timestamp"], unit="s"))["duration"]
    edited = case.what_if(hide=[0, 3], add=[(run.behaviour_types[0], "5")])
    for table in (case.behaviours(), edited.behaviours().query("not added")):
        assert table["detail_duration"].tolist() == logged[table["time"]].tolist()
    (added,) = [row for row in json.loads(json.dumps(edited.explain()))["history"] if row["added"]]
    assert added["detail_duration"] is None


def test_the_history_shows_them_only_where_there_are_some(run, family):
    number = run.cases("Long history").index[0]
    page = words(run, "case", f"case={number}&hide=1")
    table = run.case(number).behaviours()
    shown = [f"{row.name} duration {row.detail_duration:g} " in page for row in table.itertuples()]
    assert shown == (table.index != 1).tolist()
    assert "Details" in page and "Details" not in drawn(family, "case", "")
