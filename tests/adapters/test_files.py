import argparse
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import canviz
from canviz import InputError
from canviz.cli import main
from tests.support.own_model import OwnCan, opened, own_logits, own_rows, recording, tensors

ROWS = own_rows()
WEIGHTS = OwnCan(seed=1).state_dict()
ADAPTER = """
import canviz
from tests.support.own_model import OwnCan, feed, own_rows
print("loading")
adapter = canviz.adapt(OwnCan(), feed, own_rows(), gates="gates", attention="score")
"""


def prefixed(prefix):
    return {prefix + name: tensor for name, tensor in WEIGHTS.items()}


LIGHTNING = {
    "state_dict": prefixed("net.") | {"pos_weight": torch.ones(1)},
    "hyper_parameters": argparse.Namespace(folder=Path("runs"), rate=np.float32(0.1)),
    "best": (np.float64(0.7), np.int64(3), np.arange(3)),
}


def as_from_cuda(path):
    """The same bytes as a GPU writes: only each storage's location differs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        torch.save(WEIGHTS, path)
    assert b"cuda:0" in path.read_bytes()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("w.safetensors", lambda path: safetensors.torch.save_file(WEIGHTS, path)),
        ("w.pt", lambda path: torch.save(WEIGHTS, path)),
        ("w.pt", lambda path: torch.save(prefixed("module."), path)),
        ("w.pt", lambda path: torch.save(prefixed("module._orig_mod."), path)),
        ("w.ckpt", lambda path: torch.save({"epoch": 3, "state_dict": prefixed("model.")}, path)),
        (
            "w.pth",
            lambda path: torch.save({"model": prefixed("_orig_mod.module."), "loss": 1}, path),
        ),
        ("w.pt", as_from_cuda),
        ("w.ckpt", lambda path: torch.save(LIGHTNING, path)),
        ("w.pt", lambda path: torch.save(WEIGHTS | {"loss.pos_weight": torch.ones(1)}, path)),
    ],
)
@pytest.mark.parametrize("in_parts", [False, True])
def test_checkpoints_load_through_the_usual_wrappers(tmp_path, name, write, in_parts, monkeypatch):
    if in_parts:
        monkeypatch.setattr("canviz.adapters.checkpoints.BYTES_AT_ONCE", 400)
    write(tmp_path / name)
    model = canviz.load_checkpoint(OwnCan(), tmp_path / name)
    assert np.array_equal(own_logits(model, ROWS), own_logits(OwnCan(seed=1), ROWS))


def test_a_shared_tensor_saved_once_loads(tmp_path):
    def tied():
        table = nn.Embedding(5, 2)
        return nn.ModuleDict({"item": table, "history": table})

    safetensors.torch.save_model(original := tied(), str(tmp_path / "w.safetensors"))
    loaded = canviz.load_checkpoint(tied(), tmp_path / "w.safetensors")
    assert torch.equal(loaded["history"].weight, original["item"].weight)


def test_a_lazy_layer_takes_its_shape_from_the_checkpoint(tmp_path):
    torch.save((original := nn.Linear(3, 2)).state_dict(), tmp_path / "w.pt")
    with pytest.raises(InputError, match="has no values yet"):
        opened(nn.LazyLinear(2), gates=None, attention=None)
    loaded = canviz.load_checkpoint(nn.LazyLinear(2), tmp_path / "w.pt")
    assert torch.equal(loaded.weight, original.weight)


def test_formats_that_torch_no_longer_loads_are_named(tmp_path):
    torch.save(WEIGHTS, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    torch.save(WEIGHTS, tmp_path / "script.pt")
    with zipfile.ZipFile(tmp_path / "script.pt", "a") as archive:
        archive.writestr("script/constants.pkl", b"")  # which is how torch knows one
    for name, words in (("old.pt", "format before torch"), ("script.pt", "is TorchScript")):
        with pytest.raises(InputError, match=words):
            canviz.load_checkpoint(OwnCan(), tmp_path / name)


@pytest.mark.parametrize("form", ["bf16", "as float32", "probabilities"])
def test_predictions_made_under_autocast_are_accepted_and_wrong_ones_are_not(form):
    def predicted(model):
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            logits = model.eval()(tensors(ROWS))
        return {"bf16": logits, "as float32": logits.float()}.get(form, logits.float().sigmoid())

    assert opened(predictions=predicted(OwnCan())).models == ["my-model"]
    with pytest.raises(InputError, match="does not reproduce"):
        opened(predictions=predicted(OwnCan("no mask")))


def test_a_large_table_is_shared_and_a_change_to_it_is_noticed(monkeypatch):
    monkeypatch.setattr("canviz.adapters.submodules.SHARED_BYTES", 500)
    run = opened(model := OwnCan())
    adapted = run.run.model("my-model")
    for copy in (adapted, adapted.shuffled(0)):
        assert copy.runner.module.items.weight.data_ptr() == model.items.weight.data_ptr()
    assert adapted.runner.module.positions.data_ptr() != model.positions.data_ptr()
    assert (
        torch.equal(model.items.weight, OwnCan().items.weight) and model.items.weight.requires_grad
    )
    with torch.no_grad():
        model.items.weight += 1
    with pytest.raises(InputError, match="Open the model again"):
        run.case(0).effects()


def test_a_file_may_end_with_a_list_of_adapters(tmp_path):
    listed = "adapter = [canviz.adapt(OwnCan(), feed, own_rows(), name=n) for n in ('a', 'b')]"
    (tmp_path / "two.py").write_text(ADAPTER.rpartition("adapter =")[0] + listed)
    assert canviz.open(adapter=tmp_path / "two.py").models == ["a", "b"]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda _: OwnCan(), r"pickled .*OwnCan.*torch\.save\(model\.state_dict\(\), "),
        (Trap, "loading that would run code"),
        (
            lambda _: WEIGHTS | {"items.weight": torch.ones(99, 8)},
            r"items.weight is \[99, 8\] there.*another vocabulary",
        ),
        (
            lambda _: WEIGHTS | {"score.0.bias": torch.ones(3)},
            r"score.0.bias is \[3\] there, and \[8\]",
        ),
        (lambda _: WEIGHTS | {"extra": torch.ones(3)}, "it has extra, which the model does not"),
        (
            lambda _: {"net.other": torch.ones(1)},
            r"lacks positions \(its first tensor is net.other",
        ),
        (lambda _: prefixed("ema.") | prefixed("live."), "holds the model twice"),
        (lambda _: [1, 2], "holds no state dict"),
    ],
)
def test_a_wrong_checkpoint_is_named_runs_nothing_and_changes_nothing(tmp_path, content, message):
    torch.save(content(tmp_path / "ran"), tmp_path / "w.pt")
    model = OwnCan()
    with pytest.raises(InputError, match=message):
        canviz.load_checkpoint(model, tmp_path / "w.pt")
    assert np.array_equal(own_logits(model, ROWS), own_logits(OwnCan(), ROWS))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["w.pt", "w.safetensors"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5])
def test_a_truncated_checkpoint_says_so(tmp_path, name, share):
    path = tmp_path / name
    torch.save(WEIGHTS, path) if name == "w.pt" else safetensors.torch.save_file(WEIGHTS, path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        canviz.load_checkpoint(OwnCan(), path)


def test_a_recording_shows_what_the_live_model_shows_and_claims_no_more(tmp_path):
    recording(OwnCan(), ROWS).to_parquet(tmp_path / "r.parquet")
    run, live = canviz.open(tmp_path / "r.parquet"), opened()
    assert run.metrics()["auc"].tolist() == pytest.approx(live.metrics()["auc"].tolist())
    for view in ("gates", "attention"):
        found, expected = (
            getattr(own, view)().table().select_dtypes("number") for own in (run, live)
        )
        np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(run.heads().study.effect, live.heads().study.effect, atol=1e-5)
    explained = run.case(5).explain()
    assert explained["rank"] is explained["history"][0]["removal_effect"] is None
    assert explained["history"][0]["attention"] == pytest.approx(
        live.case(5).explain()["history"][0]["attention"]
    )
    assert "cannot be asked again" in run.report([5])
    for refused in (run.case(5).shapley, lambda: run.case(5).what_if([0]), run.gates().freeze):
        with pytest.raises(InputError, match="is a recording"):
            refused()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="prod_score"), "has no _score or _logit column"),
        (lambda rows: rows.filter(regex="^(?!prod)"), "needs a column NAME_score"),
        (lambda rows: rows.assign(prod_score=rows["prod_score"] * 9), "not within 0 to 1"),
        (lambda rows: rows.assign(prod_score=np.nan), "missing, infinite or not a number"),
        (
            lambda rows: rows.assign(prod_attention=[[1.0]] * len(rows)),
            "an entry for each of 'hist_item_id', and in row",
        ),
        (
            lambda rows: rows.assign(
                prod_gates=rows["hist_item_id"].map(lambda own: [[0.5] * n for n in own])
            ),
            "of several lengths",
        ),
    ],
)
def test_a_bad_recording_names_its_column(tmp_path, change, message):
    change(recording(OwnCan(), ROWS)).to_parquet(tmp_path / "r.parquet")
    with pytest.raises(InputError, match=message):
        canviz.open(tmp_path / "r.parquet")


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code, *capsys.readouterr()


def test_each_command_takes_an_adapter_file(tmp_path, capsys):
    (file := tmp_path / "mine.py").write_text(ADAPTER)
    evaluated, explained, checked = (
        json.loads(command(capsys, *words, "--adapter", file, "--json")[1])
        for words in (["evaluate"], ["explain", "--case", 5], ["check"])
    )
    assert evaluated["cases"] == 120
    assert explained[0]["logit"] == pytest.approx(own_logits(OwnCan(), ROWS)[5], abs=1e-5)
    assert len(checked["models"]["my-model"]["gates"]) == 8
    assert command(capsys, "report", "--adapter", file, "--out", tmp_path / "r.html")[0] == 0
    assert "My-model ranks" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1", "makes no adapter"),
        ("\n1 / 0", "line 2: ZeroDivisionError"),
        ("def", "SyntaxError"),
    ],
)
def test_a_bad_adapter_file_gives_one_line(tmp_path, capsys, code, message):
    (tmp_path / "mine.py").write_text(code)
    status, _, error = command(capsys, "evaluate", "--adapter", tmp_path / "mine.py")
    assert (status, message in error, error.count("\n")) == (2, True, 1)


def test_code_runs_only_when_it_is_named_as_an_adapter(shop_run, tmp_path):
    folder = Path(shutil.copytree(shop_run, tmp_path / "run"))
    (folder / "adapter.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert canviz.open(folder).case(0).sentences()
    with pytest.raises(InputError, match="is not a run"):
        canviz.open(folder / "adapter.py")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("stems", "names"),
    [
        (["Prod_v2"], ["prod-v2"]),
        (["a_b", "a-b"], ["a_b", "a-b"]),
        (["a b", "A-B", "a-b-2"], ["a-b", "a-b-3", "a-b-2"]),
        (["线上模型", "नया", "2024"], ["线上模型", "नया", "2024"]),
        (["![x](y) <b>", "__*__"], ["x-y-b", "my-model"]),
    ],
)
def test_each_recorded_score_is_a_model_with_a_readable_name(stems, names):
    scores = np.random.default_rng(0).uniform(0.1, 0.9, (len(stems), len(ROWS)))
    rows = ROWS.assign(**{f"{stem}_score": own for stem, own in zip(stems, scores, strict=True)})
    run = canviz.open(canviz.recorded(rows))
    assert list(run.models) == names
    np.testing.assert_allclose(
        [run._space.score(run.run.logits[n]) for n in names], scores, atol=1e-5
    )
