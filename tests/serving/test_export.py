import json

import numpy as np
import onnxruntime
import pytest

import canviz
from canviz import InputError
from canviz.nn.loaded import LoadedRanker
from canviz.serving.export import export, largest_error
from canviz.serving.latency import onnx_request
from tests.support.planted import random_cases, random_model

DATA = random_cases()


@pytest.mark.parametrize(
    "options",
    [
        {"feature_age": True, "branch": "din", "base": "fibinet", "residual": True},
        {"kind": "din", "softmax": False, "activation": "dice"},
        {"kind": "can-fields", "feature_age": True},
        {"kind": "can-micro"},
        {"kind": "xdeepfm", "pair_width": 4, "cin": (3, 2)},
    ],
    ids=str,
)
def test_onnx_gives_torchs_logits_and_the_check_can_fail(options):
    model = random_model(DATA, **options)
    exported = export(model, DATA)
    assert largest_error(exported, model, DATA)[0] < 1e-4
    assert largest_error(exported, random_model(DATA, 1, **options), DATA)[0] > 1e-2
    assert b"site-packages" not in exported.content


def test_the_graph_that_reuses_the_users_side_gives_the_same_logits():
    model, case, items = random_model(DATA), DATA.batch(np.array([4])), np.arange(20)
    found = onnx_request(export(model, DATA, one_user=True), case, items, reuse=True)()
    keep = np.ones((1, len(case.behaviours)), bool)
    np.testing.assert_allclose(found, model.score_candidates(case, items, keep)[0], atol=1e-5)


def test_the_file_can_be_called_from_its_description_alone(shop, tmp_path):
    shop.launch("can").export(tmp_path / "can.onnx")
    told = json.loads((tmp_path / "can.inputs.json").read_text("utf-8"))
    case = shop.case(int(shop.cases("Long history").index[0]))
    items, past = shop.data.item_fields.set_index("item", drop=False), case.behaviours()
    raw = {**shop.data.cases.fields.iloc[case.number], **items.iloc[case.candidate]}

    def encoded(entry, value):
        if "mean" in entry:
            return (np.sign(value) * np.log1p(abs(value)) - entry["mean"]) / entry["scale"]
        known = told["vocabulary"][entry["field"]]
        return (
            known.index(value) + told["codes"]["first_value"]
            if value in known
            else told["codes"]["unknown"]
        )

    arrays = {}
    for entry in told["inputs"]:
        own = past[past["sequence"] == entry.get("history")]
        if "history" not in entry:
            values = encoded(entry, raw[entry["field"]])
        elif "field" in entry:
            values = [*(encoded(entry, v) for v in items[entry["field"]][own["item"]]), 0, 0]
        else:
            values = [*own["position"], 0, 0]
        arrays[entry["name"]] = np.array([values], entry["dtype"])
    logit, score = onnxruntime.InferenceSession(tmp_path / "can.onnx").run(None, arrays)
    assert logit[0] == pytest.approx(case.effects().logit, abs=1e-4)
    assert score[0] == pytest.approx(shop.score(logit)[0], abs=1e-6)

    shop.launch("can").export(tmp_path / "can.onnx")
    (tmp_path / "theirs.onnx").write_text("a user's own")
    with pytest.raises(InputError, match="already exists"):
        shop.launch("can").export(tmp_path / "theirs.onnx")


def test_a_file_that_fails_its_check_is_not_written(shop_run, tmp_path, monkeypatch):
    run, score = canviz.open(shop_run), LoadedRanker.score
    run.run.model("pool")
    monkeypatch.setattr(LoadedRanker, "score", lambda *given: score(*given) + 2e-4)
    with pytest.raises(InputError, match="was not exported"):
        run.launch("pool").export(tmp_path / "pool.onnx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("model", ["dien", "dsin", "can-gru"])
def test_a_recurrent_model_says_why_it_cannot(family, model, tmp_path):
    with pytest.raises(InputError, match="cannot be exported: it steps through each history"):
        family.launch(model).export(tmp_path / "m.onnx")
