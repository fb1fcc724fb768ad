import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import canviz
from canviz import InputError
from canviz.ingest.options import Inputs
from canviz.training.pipeline import train_run
from canviz.training.recipe import load_recipe
from tests.support.own_model import OwnCan, feed, opened, own_logits, own_rows, tensors

ROWS = own_rows()
LISTS = ["hist_item_id", "hist_cate_id"]
EXPECTED = own_logits(OwnCan(), ROWS)


def mapped(rows, change, columns=LISTS):
    return rows.assign(**{name: rows[name].map(change) for name in columns})


def saved(path, write):
    write(path)
    return path


def joined(own):
    return "^".join(map(str, own))


FORMS = {
    "padded arrays": lambda _: ({**ROWS.drop(columns=LISTS)} | tensors(ROWS), {}),
    "numpy cells": lambda _: (mapped(ROWS, lambda own: np.array(own, int)), {}),
    "float ids": lambda _: (ROWS.astype({"label": bool, "user_id": float}), {}),
    "another index": lambda _: (ROWS.set_axis(ROWS.index[::-1] * 3), {}),
    "parquet": lambda folder: (saved(folder / "r.parquet", ROWS.to_parquet), {}),
    "printed lists": lambda folder: (saved(folder / "r.csv", ROWS.to_csv), {}),
    "joined text": lambda folder: (saved(folder / "r.csv", mapped(ROWS, joined).to_csv), {}),
    "longer lists": lambda _: (
        mapped(ROWS, lambda own: [1] * (len(own) // 6) + own),
        {"length": 6},
    ),
    "text ids": lambda _: (
        mapped(
            mapped(ROWS, lambda own: [f"0{i}x" for i in own], LISTS[:1]), "0{}x".format, ["item_id"]
        ),
        {"vocabulary": {"item_id": {f"0{i}x": i for i in range(30)}}},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_in_any_form_give_the_same_scores_and_effects(form, tmp_path):
    rows, options = FORMS[form](tmp_path)
    run = opened(rows=rows, predictions=EXPECTED, **options)
    np.testing.assert_allclose(run.run.logits["my-model"], EXPECTED, atol=1e-5)
    np.testing.assert_allclose(
        run.case(5).effects().removal, opened().case(5).effects().removal, atol=1e-5
    )
    assert [field.name for field in run.data.schema.item_fields] == ["item", "cate_id"]


def test_left_padding_is_read_from_the_rows():
    run = opened(rows={**ROWS.drop(columns=LISTS)} | tensors(ROWS, left=True))
    np.testing.assert_allclose(
        run.run.logits["my-model"], own_logits(OwnCan(), ROWS, True), atol=1e-5
    )


def test_newest_first_lists_are_fed_as_given_and_shown_in_time_order():
    run = opened(newest_first=True, predictions=EXPECTED)
    assert run.case(5).behaviours()["item"].tolist() == list(map(str, ROWS["hist_item_id"][5]))


def test_an_item_0_is_real_where_lists_are_not_padded_and_a_length_follows_an_edit():
    class Counter(nn.Module):
        def forward(self, past, length):
            return length * 10.0 + past.sum(1) - 5

    rows = pd.DataFrame(
        {"item": [1, 2, 1], "seq": [[0, 2], [0], []], "seq_len": [2, 1, 0], "y": [1, 0, 1]}
    )
    run = canviz.open(canviz.adapt(Counter(), lambda m, b: m(b["seq"], b["seq_len"]), rows))
    assert run.case(0).effects().removal.tolist() == [10, 12]
    assert any("no user column" in warning for warning in run.evaluate()["warnings"])


def test_two_histories_each_have_their_own_attention():
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.items, self.shared = nn.Embedding(30, 4), nn.Linear(4, 1)

        def forward(self, batch):
            self.seen, total = [], 0
            for name, real in zip(("clicks", "buys"), batch.masks, strict=True):
                b = self.items(batch[name])
                self.seen.append(self.shared(b)[..., 0].masked_fill(~real, -1e9).softmax(1) * real)
                total = total + (self.seen[-1][..., None] * b).sum(1)
            return (total * self.items(batch["item_id"])).sum(1)

    rows = ROWS[["user_id", "item_id", "label"]].assign(
        clicks=ROWS["hist_item_id"], buys=own_rows(seed=1)["hist_item_id"].map(lambda own: own[:3])
    )
    adapter = canviz.adapt(
        Two(), lambda m, b: m(b), rows, history=["clicks", "buys"], attention="shared"
    )
    table = canviz.open(adapter).case(5).behaviours()
    with torch.no_grad():
        vectors = adapter.model.items(torch.tensor(rows["buys"][5]))
        expected = adapter.model.shared(vectors)[:, 0].softmax(0).flip(0)
    np.testing.assert_allclose(table["attention"][table["sequence"] == "buys"], expected, atol=1e-6)


@pytest.fixture(scope="module")
def run_tested_on_rows(tmp_path_factory, small_recipe):
    folder = tmp_path_factory.mktemp("beside")
    own_rows(600, seed=5).to_parquet(folder / "train.parquet")
    ROWS.to_parquet(folder / "test.parquet")
    inputs = Inputs(data=folder / "train.parquet", test=folder / "test.parquet")
    train_run(inputs, load_recipe(small_recipe, ["din"], 1), folder / "run")
    return folder / "run"


@pytest.mark.parametrize("rows", [ROWS, None], ids=["its own rows", "the run's cases"])
def test_a_users_model_sits_beside_ours_on_the_same_cases(run_tested_on_rows, rows):
    adapter = canviz.adapt(OwnCan(), feed, rows, gates="gates", attention="score", length=6)
    run = canviz.open(run_tested_on_rows, adapter)
    np.testing.assert_allclose(run.run.logits["my-model"], EXPECTED, atol=1e-5)
    assert run.pair() == ["my-model", "din"]
    assert len(run.case(5).sentences()) == 3
    np.testing.assert_allclose(
        run.case(5).effects().removal, opened().case(5).effects().removal, atol=1e-5
    )
    assert run.compare().recipe_differences().empty


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:50], "50 rows.*120 cases"),
        (ROWS[::-1], "Row 0 and the run's case 0 differ in the item"),
        (mapped(ROWS, lambda own: own[::-1]), "differ in the history 'hist_item_id'"),
    ],
)
def test_rows_that_are_not_the_runs_cases_are_refused(run_tested_on_rows, rows, message):
    with pytest.raises(InputError, match=message):
        canviz.open(run_tested_on_rows, canviz.adapt(OwnCan(), feed, rows))
