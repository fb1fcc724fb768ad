import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import onnxruntime
import pytest
import torch

import canviz
from canviz import InputError
from canviz.nn.loaded import LoadedRanker
from canviz.serving.export import export, largest_error
from canviz.serving.file_pair import write_pair
from canviz.serving.latency import onnx_inputs
from tests.support.planted import random_cases, random_model

DATA = random_cases()


@pytest.fixture
def alone(monkeypatch):
    """Idle threads left by other tests would send each export to a process of its own."""
    monkeypatch.setattr(threading, "active_count", lambda: 1)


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
def test_onnx_gives_torchs_logits_and_the_check_can_fail(options, alone):
    model = random_model(DATA, **options)
    exported = export(model, DATA)
    assert largest_error(exported, model, DATA)[0] < 1e-4
    assert largest_error(exported, random_model(DATA, 1, **options), DATA)[0] > 1e-2
    assert b"site-packages" not in exported.content


def test_an_export_disturbs_no_other_thread():
    model, batch = random_model(DATA, feature_age=True), DATA.batch(np.arange(20))

    def seen():
        torch_state = torch.nn.Module.__call__, torch.compiler.is_exporting()
        return model.score(batch).tolist(), torch_state, torch.backends.mkldnn.enabled

    before, looks = seen(), []
    with ThreadPoolExecutor() as pool:
        job = pool.submit(export, model, DATA, 0.1)
        while wait([job], 0.02).not_done:
            looks.append(seen() == before)
    assert looks and all(looks)
    assert largest_error(job.result(), model, DATA)[0] < 1e-4
    case, items = DATA.batch(np.array([4])), np.arange(20)
    session = onnxruntime.InferenceSession(job.result().content)
    logit, score = session.run(None, onnx_inputs(job.result(), case, items))
    keep = np.ones((1, len(case.behaviours)), bool)
    np.testing.assert_allclose(logit, model.score_candidates(case, items, keep)[0], atol=1e-5)
    np.testing.assert_allclose(score, 1 / (1 + 10 * np.exp(-logit)), atol=1e-6)


def test_onnxruntime_times_the_file_that_is_downloaded(shop, monkeypatch, alone):
    launch, opened, session = shop.launch("can"), [], onnxruntime.InferenceSession
    content, _ = launch.files()
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *given: opened.append(given[0]) or session(*given)
    )
    monkeypatch.setattr("canviz.launch.speed.RUNS", 3)
    result = launch.check("onnx-latency")
    assert opened == [content]
    timed = result.table().set_index("candidates")["median_ms"]
    assert f"1,000 candidates in a median of {timed[1_000]:.1f} ms" in result.verdict()


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


OLD, NEW = {"m.onnx": b"old", "m.json": b"of old"}, {"m.onnx": b"new", "m.json": b"of new"}


@pytest.mark.parametrize("stop", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("moment", range(6))
def test_a_stop_at_any_rename_leaves_a_matching_pair(tmp_path, monkeypatch, stop, moment):
    paths, replace, states = (tmp_path / "m.onnx", tmp_path / "m.json"), os.replace, []
    write_pair(*paths, tuple(OLD.values()))

    def pause():
        states.append(held(tmp_path))
        if len(states) == moment + 1:
            raise stop

    monkeypatch.setattr(os, "replace", lambda *given: (pause(), replace(*given), pause()))
    with pytest.raises(InputError if stop is OSError else stop):
        write_pair(*paths, tuple(NEW.values()))
    monkeypatch.undo()
    assert held(tmp_path) == (OLD if moment < 3 else NEW)

    killed = states[moment]  # what a kill, which runs no clean-up, would have left
    assert killed.get("m.json") in (None, b"of " + killed["m.onnx"])
    for name, content in killed.items():
        (tmp_path / name).write_bytes(content)
    write_pair(tmp_path / "n.onnx", tmp_path / "n.json", (b"", b""))
    assert sorted(held(tmp_path)) == ["m.json", "m.onnx", "n.json", "n.onnx"]


def test_exports_to_one_name_at_once_leave_a_matching_pair(tmp_path):
    def write(number):
        write_pair(tmp_path / "m.onnx", tmp_path / "m.json", (bytes([number]),) * 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(20)))
    model, description = held(tmp_path).values()
    assert model == description


def test_the_file_can_be_called_from_its_description_alone(shop, tmp_path, alone):
    shop.launch("can").export(tmp_path / "can.onnx")
    told = json.loads((tmp_path / "can.inputs.json").read_text("utf-8"))
    case = shop.case(int(shop.cases("Long history").index[0]))
    items, past = shop.data.item_fields.set_index("item", drop=False), case.behaviours()
    raw = {**shop.data.cases.fields.iloc[case.number], **items.loc[case.candidate["id"]]}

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
    assert score[0] == pytest.approx(shop._space.score(logit)[0], abs=1e-6)

    shop.launch("can").export(tmp_path / "can.onnx")
    (tmp_path / "theirs.onnx").write_text("a user's own")
    with pytest.raises(InputError, match="already exists"):
        shop.launch("can").export(tmp_path / "theirs.onnx")


def test_a_file_that_fails_its_check_is_not_written(shop_run, tmp_path, monkeypatch, alone):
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
