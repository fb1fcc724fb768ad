import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch

import canviz
from canviz import InputError
from canviz.cli import main
from canviz.ingest.options import Inputs
from canviz.nn.models import model_options
from canviz.runs.saved_work import SavedWork
from canviz.training import checkpoints, job, loop
from canviz.training.pipeline import train_run
from canviz.training.recipe import load_recipe
from canviz.training.stepper import Stepper
from canviz.training.watcher import Watcher
from tests.support.planted import loaded, shop_items, shop_log

TINY = {"width": 8, "hidden": 8, "heads": 2, "tower": [8], "pair_width": 4, "batch_size": 256}
RECIPE = """
data = { history = 5, max_test_cases = 100, max_train_cases = 1000 }
model = { width = 8, hidden = 8, tower = [8], epochs = 3, checks = 4, batch_size = 200 }
[models.pool]
[models.din]
"""


class Spy(Watcher):
    """Keeps the notes, and calls `act` at the seventh step of din."""

    def __init__(self, act=lambda: None):
        self.notes, self.act, self.steps = [], act, count(1)

    def note(self, text):
        self.notes.append(text)

    def step(self, model, done, record):
        if model == "din" and next(self.steps) == 7:
            self.act()


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def recipe(folder, text=RECIPE):
    (folder / "r.toml").write_text(text)
    return load_recipe(folder / "r.toml")


def result(run):
    """All that a run holds but its timings. The manifest has a digest of every file."""
    assert canviz.open(run).models
    manifest = json.loads((run / "manifest.json").read_text())
    for entry in manifest["models"].values():
        del entry["training_seconds"]
    return manifest


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != "r.toml")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "events.csv"
    shop_log(users=60, events=1_500).to_csv(path, index=False)
    return Inputs(data=path)


@pytest.fixture(scope="module")
def unbroken(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train_run(inputs, recipe(folder), folder / "run")
    assert names(folder) == ["run"]
    return result(folder / "run")


@pytest.fixture(scope="module")
def stopped(inputs, tmp_path_factory):
    """A folder in which Ctrl-C met the second model."""
    folder, spy = tmp_path_factory.mktemp("stopped"), Spy(ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        train_run(inputs, recipe(folder), folder / "run", watcher=spy)
    assert names(folder) == [".run.canviz-work"]
    assert str(folder / ".run.canviz-work") in spy.notes[0]
    return folder


@pytest.fixture
def folder(stopped, tmp_path):
    return shutil.copytree(stopped, tmp_path / "desk")


@pytest.fixture(scope="module")
def splits(tmp_path_factory):
    log = shop_log(users=40, events=600)
    return loaded(tmp_path_factory.mktemp("few"), log, shop_items(), history=4).splits


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "can", "gate_rescue": True, "random_delay": 86_400, "feature_age": True},
        {"kind": "can", "branch": "gru", "base": "fibinet", "patience": 0},
        {"kind": "din", "activation": "dice", "accumulation": 2, "epochs": 9, "patience": 2},
        {"kind": "can-fields", "gate_rescue": True},
        *({"kind": kind} for kind in ("can-micro", "dien", "dsin", "xdeepfm")),
    ],
    ids=lambda options: options["kind"],
)
def test_stopping_after_every_step_changes_no_bit(splits, tmp_path, options):
    given = splits.train, splits.validation, model_options(TINY | {"epochs": 2} | options), 3
    whole, notes, resumed, seen = loop.fit(*given, torch.device("cpu")), [], None, set()

    def stop_at_each_new_step(done, record):
        if done not in seen:
            seen.add(done)
            ctrl_c()

    while resumed is None:
        with SavedWork(tmp_path / "work") as work:
            saved = checkpoints.Checkpoints(work, "0", "it", notes.append)
            try:
                resumed = loop.fit(*given, torch.device("cpu"), stop_at_each_new_step, saved)
            except KeyboardInterrupt:
                continue
    assert len(notes) == whole.records[-1]["step"] >= 4
    assert resumed.best_step == whole.best_step
    pd.testing.assert_frame_equal(
        pd.DataFrame(resumed.records), pd.DataFrame(whole.records), check_exact=True
    )
    for name, weight in whole.ranker.state_dict().items():
        assert torch.equal(weight, resumed.ranker.state_dict()[name]), name


def test_only_a_models_own_steps_count_as_its_time(inputs, tmp_path, monkeypatch):
    clock, step, make = [0.0], Stepper.step, Stepper.__init__

    def passing(seconds, act):
        def timed(*given):
            clock[0] += seconds
            return act(*given)

        return timed

    monkeypatch.setattr(loop.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(Stepper, "step", passing(1, step))
    monkeypatch.setattr(Stepper, "__init__", passing(1_000, make))  # where torch starts up
    with pytest.raises(KeyboardInterrupt):
        train_run(inputs, recipe(tmp_path), tmp_path / "run", watcher=Spy(passing(500, ctrl_c)))
    train_run(inputs, recipe(tmp_path), tmp_path / "run")
    for member in canviz.open(tmp_path / "run").run.models.values():
        assert member.training_seconds == member.records()["step"].max()


def test_the_same_call_resumes_to_the_same_run(inputs, folder, unbroken):
    moved, spy = shutil.copy(inputs.data, folder.parent), Spy()  # as an upload is, each time
    written = train_run(Inputs(data=moved), recipe(folder), folder / "run", watcher=spy)
    assert spy.notes == ["Resuming: pool is already trained.", "Resuming din from step 7 of 15."]
    assert (result(written.folder), written.shortfalls) == (unbroken, [])
    assert names(folder) == ["run"]


def test_a_real_process_survives_sigterm_and_a_kill(inputs, tmp_path, unbroken, capsys):
    script = """if True:
        import os, sys
        from canviz.cli import main
        from canviz.training import checkpoints, stepper
        number, at, step, steps = int(sys.argv[1]), int(sys.argv[2]), stepper.Stepper.step, []
        def signalled(*given):
            steps.append(1)
            if len(steps) == at:
                os.kill(os.getpid(), number)
            return step(*given)
        stepper.Stepper.step = signalled
        if number == 9:
            checkpoints.Checkpoints.is_due = lambda _: True
        import torch
        torch.set_num_threads(int(sys.argv[3]))
        main(sys.argv[4:])
    """
    recipe(tmp_path)
    words = ["train", inputs.data, "--config", tmp_path / "r.toml", "--out", tmp_path / "run"]
    words = list(map(str, words))

    def signalled(number, at):
        given = map(str, (int(number), at, torch.get_num_threads()))
        command = [sys.executable, "-c", script, *given, *words]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert signalled(signal.SIGTERM, 15 + 3).returncode == 143
    killed = signalled(signal.SIGKILL, 5)
    assert killed.returncode == -9 and "Resuming din from step 3 of 15." in killed.stderr
    with pytest.raises(SystemExit, match=r"^0$"):
        main(words)
    assert "Resuming din from step 7 of 15." in capsys.readouterr().err
    assert result(tmp_path / "run") == unbroken
    assert names(tmp_path) == ["run"]


def test_a_job_resumes_and_says_so(inputs, folder):
    started = job.find(
        job.start(job.Order(inputs=inputs, recipe=recipe(folder), out=folder / "run"))
    )
    started._follower.join()
    assert (started.state, started.notes[-1]) == ("finished", "Resuming din from step 7 of 15.")
    assert [model for model, _, _ in started.checks].count("din") >= 2
    assert names(folder) == ["run"]


def test_one_changed_model_keeps_the_others_work(inputs, folder):
    spy = Spy()
    train_run(inputs, recipe(folder, RECIPE + "epochs = 1"), folder / "run", watcher=spy)
    assert spy.notes == ["Resuming: pool is already trained."]
    assert names(folder) == ["run"]


@pytest.mark.parametrize("change", ["file", "seed", "data", "code"])
def test_other_work_is_not_taken_for_ones_own(inputs, folder, monkeypatch, change):
    text = {"seed": "seed = 1" + RECIPE, "data": RECIPE.replace("= 5", "= 4")}.get(change, RECIPE)
    if change == "file":
        lines = inputs.data.read_text().splitlines(keepends=True)
        inputs = Inputs(data=folder / "events.csv")
        inputs.data.write_text("".join(lines[:-1]))
    if change == "code":
        monkeypatch.setattr(checkpoints, "_code_version", lambda: "newer")
    spy = Spy()
    spy.step = lambda *_: ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        train_run(inputs, recipe(folder, text), folder / "run", watcher=spy)
    assert [note.split()[0] for note in spy.notes] == ["Starting", "Stopped."]


def test_a_folder_of_inputs_is_known_by_its_files(tmp_path):
    def digest():
        return checkpoints.input_digests(Inputs(data=tmp_path), tmp_path / "sweep")["data"]

    (tmp_path / "sweep").mkdir()
    (tmp_path / "day=1").mkdir()
    (tmp_path / "day=1" / "a.csv").write_text("1")
    first = digest()
    for bystander in (".DS_Store", "sweep/sweep.json"):
        (tmp_path / bystander).write_text("x")
    assert digest() == first
    (tmp_path / "day=1").rename(tmp_path / "day=2")
    renamed = digest()
    (tmp_path / "day=2" / "a.csv").write_text("2")
    assert len({first, renamed, digest()}) == 3


def test_damaged_work_is_done_again(inputs, folder, unbroken):
    for number, path in enumerate(sorted(folder.glob(".run*/*"))):
        content = bytearray(path.read_bytes())
        content[-50] ^= 1
        path.write_bytes(content[:-9] if number == 1 else content)
    spy = Spy()
    train_run(inputs, recipe(folder), folder / "run", watcher=spy)
    assert (spy.notes, result(folder / "run")) == ([], unbroken)


@pytest.mark.parametrize("writes", [0, 1, 2, 9])
def test_a_full_disk_loses_no_finished_model(inputs, folder, unbroken, monkeypatch, writes):
    room = count()

    def fsync(_):
        if next(room) >= writes:
            raise OSError(errno.ENOSPC, "No space left")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(InputError, match=r"No space.*to resume"):
            train_run(inputs, recipe(folder), folder / "run")
    spy = Spy()
    train_run(inputs, recipe(folder), folder / "run", watcher=spy)
    assert ("Resuming: din is already trained." in spy.notes) == (writes > 0)
    assert result(folder / "run") == unbroken
    assert names(folder) == ["run"]


def test_a_checkpoint_that_does_not_fit_only_warns(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left")

    with SavedWork(tmp_path / "work") as work:
        notes = []
        saved = checkpoints.Checkpoints(work, "0", "can", notes.append)
        saved.save({"weights": np.ones(3)})
        monkeypatch.setattr(os, "fsync", full)
        for _ in range(2):
            saved.save({"weights": np.zeros(3)})
        assert saved.load()["weights"].tolist() == [1, 1, 1]
    assert len(notes) == 1 and "No space left" in notes[0]


def test_failed_models_are_named_and_the_others_written(
    inputs, tmp_path, unbroken, monkeypatch, capsys
):
    step = Stepper.step

    def greedy(self, *given):
        return torch.empty(2**58) if self.options.kind == "deepfm" else step(self, *given)

    def train(text):
        recipe(tmp_path, text)
        words = [inputs.data, "--config", tmp_path / "r.toml", "--out", tmp_path / "run"]
        with pytest.raises(SystemExit) as ended:
            main(["train", *map(str, words), "--overwrite"])
        return ended.value.code, capsys.readouterr().err

    monkeypatch.setattr(Stepper, "step", greedy)
    wild = "[models.can-wild]\nlearning_rate = 1e30\n[models.deepfm]\n[models.din]"
    status, said = train(RECIPE.replace("[models.din]", wild))
    assert status == 3
    assert "can-wild failed. It diverged" in said and "deepfm failed. It ran out of memory" in said
    run = result(tmp_path / "run")
    assert (list(run["failed"]), run["files"]) == (["can-wild", "deepfm"], unbroken["files"])
    assert "can-wild failed" in " ".join(canviz.open(tmp_path / "run").evaluate()["warnings"])

    status, said = train(RECIPE)
    assert (status, said.count("already trained")) == (0, 2)
    assert names(tmp_path) == ["run"]

    status, said = train(RECIPE.replace("epochs = 3", "learning_rate = 1e30"))
    assert status == 2 and "The model din failed" in said
    assert (result(tmp_path / "run"), names(tmp_path)) == (unbroken, ["run"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("[models.can]\nsecond_target = true", "can cannot be trained: second_target needs"),
        ("[models.xdeepfm]\ncin = [4096, 4096, 4096]", r"xdeepfm cannot .* need [\d.]+ GB"),
    ],
)
def test_what_can_be_known_is_refused_before_any_training(
    inputs, tmp_path, monkeypatch, lines, message
):
    monkeypatch.setattr("canviz.training.checks._memory", lambda _: 1e9)
    monkeypatch.delattr(Stepper, "step")
    with pytest.raises(InputError, match=message):
        train_run(inputs, recipe(tmp_path, RECIPE + lines), tmp_path / "run")
    assert names(tmp_path) == []


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_trainings_with_one_name_both_keep_their_runs(inputs, folder, unbroken, overwrite):
    out, other = folder / "run", recipe(folder, RECIPE.replace("[models.din]", "epochs = 1"))
    spy = Spy(lambda: train_run(inputs, other, out, overwrite))
    written = train_run(inputs, recipe(folder), out, overwrite, spy)
    assert written.folder == folder / "run-2" and str(written.folder) in written.shortfalls[0]
    assert (result(written.folder), canviz.open(out).models) == (unbroken, ["pool"])
    assert names(folder) == ["run", "run-2"]


def test_the_working_folder_can_be_the_run(inputs, tmp_path, unbroken, monkeypatch):
    options, here = recipe(tmp_path), tmp_path / "here"
    here.mkdir()
    monkeypatch.chdir(here)
    with pytest.raises(KeyboardInterrupt):
        train_run(inputs, options, here.relative_to(here), watcher=Spy(ctrl_c))
    assert names(here) == [".canviz-work"]
    written = train_run(inputs, options, here.relative_to(here))
    assert result(written.folder) == unbroken
    assert names(tmp_path) == ["here"] and not list(here.glob(".*"))
