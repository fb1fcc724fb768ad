"""Running the Launch checks together: skips, failures, and the model that viewers share."""

import json
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

import canviz
from canviz import InputError
from canviz.cli import main
from canviz.launch import CHECKS, histories
from canviz.launch.board import Board
from tests.support.pages import words


@pytest.fixture
def without_onnx(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    monkeypatch.setattr("canviz.launch.speed.RUNS", 3)


def test_a_missing_extra_or_a_crash_loses_only_its_own_checks(
    family_run, without_onnx, monkeypatch
):
    monkeypatch.setitem(CHECKS, "precision", replace(CHECKS["precision"], measure=lambda _: 1 / 0))
    run = canviz.open(family_run)
    board = Board(run.launch("pool"), f"{run.fingerprint()}-pool")
    board.start(run.launch("pool").available())  # as "Run them all" does
    while any(map(board.activity, CHECKS)):
        time.sleep(0.05)
    page = words(run, "launch", "model=pool")
    assert "5 of 8 checks apply to Pool here, and 4 have been run; 1 failed." in page
    assert "ZeroDivisionError" in page and page.count("pip install") == 2
    launch = run.launch("pool")
    outcomes = launch.check_all()
    assert [n for n, o in outcomes.items() if o.result] == ["latency", "history", "stale", "cache"]
    assert [n for n, o in outcomes.items() if "pip install" in o.sentence] == [
        "export",
        "onnx-latency",
    ]
    assert outcomes["precision"].to_dict() == {
        "failed": "The check failed: ZeroDivisionError: division by zero"
    }
    with pytest.raises(InputError, match="pip install"):
        launch.files()


@pytest.mark.parametrize(
    ("flags", "status"), [([], 0), (["--check", "export", "--check", "latency"], 2)]
)
def test_the_command_runs_what_it_can(family_run, without_onnx, capsys, flags, status):
    with pytest.raises(SystemExit, match=str(status)):
        main(["launch", str(family_run), "--model", "pool", "--json", *flags])
    checks = json.loads(capsys.readouterr().out)["checks"]
    assert "pip install" in checks["export"]["does_not_apply"]
    assert checks["latency"]["rows"]


def test_no_check_changes_the_shared_model_even_for_a_moment(family_run, without_onnx):
    run = canviz.open(family_run)
    model, batch = run.run.model("can-fields"), run.data.batch(np.arange(8))

    def seen():
        threads = torch.get_num_threads()
        return model.score(batch).tolist(), list(model.weights), model.ranker.training, threads

    before, looks = seen(), []
    outcomes = run.launch("can-fields", lambda *_: looks.append(seen() == before)).check_all()
    assert sum(outcome.result is not None for outcome in outcomes.values()) == 6
    assert looks and all(looks) and seen() == before


def test_a_delay_that_the_times_cannot_show_is_not_called_harmless(family, monkeypatch):
    cases = family.data.cases
    monkeypatch.setattr("canviz.serving.replay.freshness", lambda _: np.full(len(cases), 86_400))
    verdict = histories.stale(family.launch("din")._subject).verdict()
    assert verdict.count("cannot be judged") == 2
