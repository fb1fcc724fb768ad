import hashlib
import json
import shutil
import socket

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import canviz
from canviz.cli import main
from canviz.training.recipe import load_recipe
from tests.support.planted import joined, prepared_rows


@pytest.fixture
def run(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return call


def test_evaluate(run, shop_run, shop):
    status, out, _ = run("evaluate", shop_run, "--json")
    result = json.loads(out)
    assert (status, result["cases"]) == (0, len(shop.data.cases.measured))
    assert set(result["models"]["din"]) == {"auc", "gauc", "log_loss"}
    assert f"{result['models']['din']['auc']:.4f}" in run("evaluate", shop_run)[1]


def test_explain(run, shop_run, shop):
    empty = shop._space.case_numbers("Empty history")[0]
    full, none = json.loads(
        run("explain", shop_run, "--case", 2, "--case", empty, "--model", "din", "--json")[1]
    )
    assert (full["case"], full["model"], full["user"]) == (2, "din", shop.cases()["user"][2])
    assert full["logit"] == pytest.approx(shop.run.logits["din"][2], abs=1e-5)
    gap = full["logit"] - full["empty_history_logit"]
    assert sum(entry["shapley"] for entry in full["history"]) == pytest.approx(gap, abs=1e-4)
    assert set(full["history"][0]) >= {
        "sequence",
        "position",
        "time",
        "item",
        "attention",
        "removal_effect",
    }
    assert none["history"] == []
    assert (
        shop.case(2).sentences("pool")[0]
        in run("explain", shop_run, "--case", 2, "--model", "pool")[1]
    )


def test_check_guards_a_pipeline_and_its_remedy_is_a_recipe(run, tmp_path):
    assert run("check", "--model", "can")[0] == 0
    assert run("check", "--model", "can-saturated", "--threshold", "fault=1")[0] == 0
    status, out, _ = run("check", "--json")
    entry = json.loads(out)["models"]["can-saturated"]
    assert status == 1
    assert set(entry["gates"][0]) >= {"unit", "dimension", "field", "head", "state"}
    (tmp_path / "fix.toml").write_text(entry["recipe"])
    assert load_recipe(tmp_path / "fix.toml").models["can-saturated"].temperature == 1


def test_check_finds_nan_weights(run, shop_run, tmp_path):
    path = shutil.copytree(shop_run, tmp_path / "run") / "weights" / "can.safetensors"
    weights = safetensors.numpy.load(path.read_bytes())
    weights["tower.0.bias"] = weights["tower.0.bias"] * np.nan
    path.write_bytes(safetensors.numpy.save(weights))
    assert run("check", tmp_path / "run")[0] == 2  # as any file that was changed
    manifest = json.loads((tmp_path / "run/manifest.json").read_text())
    manifest["files"]["weights/can.safetensors"] = hashlib.sha256(path.read_bytes()).hexdigest()
    (tmp_path / "run/manifest.json").write_text(json.dumps(manifest))
    status, out, _ = run("check", tmp_path / "run")
    assert status == 1
    assert "NaN or infinite values, in tower.0.bias" in out


def test_report_replaces_only_a_report(run, shop_run, tmp_path):
    out = tmp_path / "report.html"
    assert [run("report", shop_run, "--case", n, "--out", out)[0] for n in (1, 2)] == [0, 0]
    assert "<h2>Case 2<" in out.read_text()
    out.write_text("my notes")
    assert run("report", shop_run, "--out", out)[0] == 2
    assert out.read_text() == "my notes"


def test_train_then_score_gives_the_runs_own_logits(run, small_recipe, tmp_path):
    def saved(rows, name):
        rows = joined(rows).assign(brand=lambda t: "b" + t["item_id"].str[-1], note="=1+1")
        rows["bid"] = np.random.default_rng(9).random(len(rows)).round(3)
        rows.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    train, test = (
        saved(prepared_rows(), "train.csv"),
        saved(prepared_rows(1, 200, items=34), "test.csv"),
    )
    folder, options = tmp_path / "run", ("--config", small_recipe, "--model", "din", "--epochs", 1)
    status, out, err = run("train", train, "--test", test, "--out", folder, *options)
    assert status == 0
    assert "train.csv: 1,500 rows read, 1,500 used, 0 skipped" in out
    assert "an item outside the vocabulary" in out
    assert "Training din" in err
    assert run("score", folder, test, "--out", tmp_path / "scored.csv")[0] == 0
    scored = pd.read_csv(tmp_path / "scored.csv")
    np.testing.assert_allclose(
        scored["din_logit"], canviz.open(folder).run.logits["din"], atol=1e-5
    )
    np.testing.assert_allclose(
        scored["din_score"], 1 / (1 + np.exp(-scored["din_logit"])), atol=1e-6
    )
    assert set(scored["note"]) == {"'=1+1"}
    assert run("train", train, "--out", folder, *options)[0] == 2
    pd.read_csv(test).drop(columns="bid").to_csv(test, index=False)
    assert (
        "lacks the column 'bid'" in run("score", folder, test, "--out", tmp_path / "other.csv")[2]
    )


def test_train_warns_once_and_counts_no_users_where_none_are_named(run, small_recipe, tmp_path):
    rows = joined(prepared_rows(rows=400)).drop(columns="user_id")
    rows.assign(nonclk=1 - rows["label"]).to_csv(path := tmp_path / "rows.csv", index=False)
    options = ("--config", small_recipe, "--model", "pool", "--epochs", 1)
    status, out, err = run("train", path, "--out", tmp_path / "run", *options)
    assert status == 0
    for printed in (out + err, run("evaluate", tmp_path / "run")[1]):
        for warning in ("Warning: Column 'nonclk'", "no user column", "cannot judge a model"):
            assert printed.count(warning) == 1
        assert "Measured on 40 cases, which name no user. 0.0% have an item outside" in printed


def test_rows_can_be_scored_with_a_run_trained_on_a_log(demo, tmp_path):
    rows, ids = [], demo.data.items["id"]
    for number in range(0, 600, 100):
        case = demo.case(number)
        rows.append(
            {
                "user": case.facts["user"],
                "item": ids[case._study.candidate],
                "time": case.facts["time"],
            }
        )
        for unit, history in zip(demo.behaviour_types, case._study.batch.histories, strict=True):
            rows[-1] |= {
                f"hist_{unit}": list(ids[history.item]),
                f"hist_{unit}_times": list(history.time),
            }
    pd.DataFrame(rows).to_parquet(tmp_path / "rows.parquet")
    scored = demo.score_rows(tmp_path / "rows.parquet")
    np.testing.assert_allclose(scored["can_logit"], demo.run.logits["can"][:600:100], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("evaluate nowhere", "nowhere is not a run"),
        ("serve nowhere", "nowhere is not a run"),
        ("explain --case 99999999", "There is no case 99999999"),
        ("explain --case 0 --model cat", "no model called 'cat'"),
        ("check --threshold stuck=7", "stuck"),
        ("train missing.csv --out new", "missing.csv cannot be read"),
        ("train missing.csv --out new --model cat", "no model called 'cat'"),
        ("train missing.csv --out new --column user", "ROLE=NAME"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(run, arguments, words):
    status, out, err = run(*arguments.split())
    assert (status, out) == (2, "")
    assert words in err.splitlines()[-1]


def test_a_busy_port_is_named(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in run("serve", "--port", port)[2]
