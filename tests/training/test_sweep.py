import errno
import os
import signal

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import canviz
from canviz import InputError
from canviz.cli import main
from canviz.ingest.options import Inputs
from canviz.runs.trials import read_outcome, read_plan
from canviz.training import sweep
from canviz.training.pipeline import train_run
from canviz.training.recipe import load_recipe
from tests.support.planted import shop_log

RECIPE = """
data = { history = 5, max_test_cases = 400 }
model = { width = 8, hidden = 8, heads = 2, tower = [8], epochs = 3, checks = 1 }
models = { pool = { learning_rate = 0.03 }, can = { epochs = 1 } }
[sweep]
seeds = [0, 1, 2]
"""
VARIED = RECIPE + "heads = [1]\n[sweep.pool]\nlearning_rate = [1e-9, 0.03]\none_sequence = [true]"

QUICK = """
data = { history = 5, max_test_cases = 200, max_train_cases = 1000 }
models.can = { width = 8, hidden = 8, heads = 2, tower = [8], epochs = 2, checks = 1 }
[sweep]
seeds = [0]
"""


@pytest.fixture
def inputs(tmp_path):
    shop_log(events=3_000, taste=1).to_csv(tmp_path / "events.csv", index=False)
    return Inputs(data=tmp_path / "events.csv")


def recipe(folder, text, **more):
    (folder / "r.toml").write_text(text)
    return load_recipe(folder / "r.toml", **more)


def test_an_interrupted_sweep_resumes_and_finds_a_planted_fault(
    inputs, tmp_path, monkeypatch, capsys
):
    fit, fitted, out = sweep.fit, [], tmp_path / "sweep"

    def counted(*given):
        fitted.append(given[2])
        if len(fitted) == 5:
            raise KeyboardInterrupt
        return fit(*given)

    monkeypatch.setattr(sweep, "fit", counted)
    with pytest.raises(KeyboardInterrupt):
        sweep.run_sweep(inputs, recipe(tmp_path, VARIED), out)
    assert canviz.open_sweep(out).verdict().startswith("4 of 15 trials finished")
    next((out / "trials").iterdir()).write_bytes(b"cut short")
    with pytest.raises(SystemExit, match="0"):
        main(["sweep", str(inputs.data), "--config", str(tmp_path / "r.toml"), "--out", str(out)])
    assert len(fitted) == 15 + 2
    assert "15 of 15 trials" in capsys.readouterr().out
    assert "learning_rate = 1e-09" in (out / "sweep.html").read_text("utf-8")

    results = canviz.open_sweep(out)
    table = results.table().set_index(["model", "option", "value"])
    assert table["result"]["pool", "learning_rate", "1e-09"] == "worse"
    assert ("pool", "heads", "1") not in table.index and ("can", "heads", "2") in table.index
    assert (table["spread"] > 0).all()

    train_run(inputs, recipe(tmp_path, RECIPE, models=["pool"]), tmp_path / "run")
    cases = canviz.open(tmp_path / "run").cases().query("note != note")
    alone = results.trials().query("model == 'pool' and option == '' and seed == 0")["auc"].item()
    assert alone == pytest.approx(roc_auc_score(cases["label"], cases["pool_score"]), abs=1e-4)
    test = canviz.open(tmp_path / "run").data
    counts = (
        test.cases.repeat_count(),
        test.items["popularity"].to_numpy()[test.cases.item],
        test.cases.history_length,
    )
    expected = [roc_auc_score(cases["label"], own[test.cases.measured]) for own in counts]
    assert read_outcome(out, read_plan(out).trials[0].key).rules.auc == pytest.approx(expected)


def test_changed_data_is_not_taken_for_finished_work(inputs, tmp_path):
    quick = recipe(tmp_path, RECIPE.replace("[0, 1, 2]", "[0]"), models=["pool"], epochs=1)
    for seed in (0, 1):
        shop_log(seed, events=1_000).to_csv(inputs.data, index=False)
        sweep.run_sweep(inputs, quick, tmp_path / "sweep")
    assert len(list((tmp_path / "sweep" / "trials").iterdir())) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("heads = [3]", "sweep.heads = 3: 3 heads do not divide"),
        ("heds = [1]", "no such option"),
        ("heads = 2", "a list of values"),
        ("negatives = [2]", "changes the test cases"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_training(inputs, tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        sweep.run_sweep(inputs, recipe(tmp_path, RECIPE + line), tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()


def test_a_folder_of_other_things_is_left_alone(inputs, tmp_path):
    with pytest.raises(InputError, match="is not a sweep"):
        sweep.run_sweep(inputs, recipe(tmp_path, RECIPE), tmp_path)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_value_listed_twice_is_one_trial(inputs, tmp_path):
    sweep.run_sweep(inputs, recipe(tmp_path, QUICK + "heads = [1, 1.0, 2, 2]"), tmp_path / "s")
    assert [trial.value for trial in read_plan(tmp_path / "s").trials] == [None, 1, 2]


@pytest.mark.parametrize("writes", [0, 1])
def test_a_sweep_that_fails_at_its_first_writes_resumes(inputs, tmp_path, monkeypatch, writes):
    room, out = [None] * writes, tmp_path / "sweep"

    def fsync(_):
        if not room:
            raise OSError(errno.ENOSPC, "No space left")
        room.pop()

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(InputError, match=r"No space.*resume"):
            sweep.run_sweep(inputs, recipe(tmp_path, QUICK), out)
    notes = []
    sweep.run_sweep(inputs, recipe(tmp_path, QUICK), out, note=notes.append)
    assert len(notes) == writes
    assert "1 of 1 trial finished" in canviz.open_sweep(out).verdict()

    finished, mistyped = files(out), {"columns": {"user": "usr"}}
    with pytest.raises(InputError, match="usr"):
        sweep.run_sweep(inputs, recipe(tmp_path, QUICK, read=mistyped), out)
    assert files(out) == finished


def test_a_trial_resumes_from_its_checkpoint(inputs, tmp_path):
    def stop(task, done):
        if task.startswith("Trial") and done >= 0.5:
            signal.raise_signal(signal.SIGINT)

    quick, notes = recipe(tmp_path, QUICK), []
    with pytest.raises(KeyboardInterrupt):
        sweep.run_sweep(inputs, quick, tmp_path / "broken", stop)
    for name in ("broken", "whole"):
        sweep.run_sweep(inputs, quick, tmp_path / name, note=notes.append)
    assert notes == ["Resuming trial 1 from step 2 of 4."]
    key = read_plan(tmp_path / "whole").trials[0].key
    assert np.array_equal(*(read_outcome(tmp_path / n, key).logit for n in ("broken", "whole")))
    assert not list((tmp_path / "broken").glob(".*"))


def test_a_trial_that_diverges_is_named_and_the_others_run(inputs, tmp_path, capsys):
    recipe(tmp_path, QUICK + "learning_rate = [1e30, 0.1]")
    out = tmp_path / "sweep"
    with pytest.raises(SystemExit, match=r"^3$"):
        main(["sweep", str(inputs.data), "--config", str(tmp_path / "r.toml"), "--out", str(out)])
    said = capsys.readouterr()
    assert "can with learning_rate = 1e+30 failed under seed 0. It diverged" in said.err
    assert "2 of 3 trials finished" in said.out
    assert len(read_plan(out).failed) == 1
