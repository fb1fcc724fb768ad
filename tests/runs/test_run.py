import errno
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import canviz
from canviz import InputError
from canviz.analysis.gate_health import GateHealth
from canviz.analysis.overall import PairGap
from canviz.analysis.stored import STORED
from canviz.model import score_cases
from canviz.runs.manifest import FORMAT, MANIFEST
from canviz.runs.reader import read_run
from canviz.runs.writer import check_destination, write_run

HERE = Path(__file__).parent
# Ties in these are broken by rounding, which differs between versions of torch.
BY_RANK = ("_cases", "_items", "correlation", "top_agrees", "randomised", "deletion")
DEMO = HERE.parents[1] / "models" / "demo"


@pytest.fixture
def copy(shop_run, tmp_path):
    return Path(shutil.copytree(shop_run, tmp_path / "run"))


def edit_manifest(folder, change):
    manifest = json.loads((folder / MANIFEST).read_text())
    change(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest))


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_what_is_stored_is_what_the_stored_weights_give(shop):
    for name in shop.models:
        model = shop.run.model(name)
        np.testing.assert_allclose(score_cases(model, shop.data), shop.run.logits[name], atol=1e-5)
        for kind in (kind for kind in STORED if kind.applies(model.capabilities)):
            stored = shop.run.stored(kind.key(), name)
            for key, array in (
                kind.measure(model, shop.data, shop.data.cases.measured).arrays().items()
            ):
                np.testing.assert_allclose(stored[key], array, atol=1e-4, err_msg=f"{kind} {key}")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_of_each_format_opens_whole(version):
    run = canviz.open(HERE / f"format-{version}")
    assert run.about.format == version
    for name in run.models:
        np.testing.assert_allclose(
            score_cases(run.run.model(name), run.data), run.run.logits[name], atol=1e-4
        )
    assert len(run.case(0).sentences()) == 3
    assert len(run.gates().table()) == 2 * run.about.models["can"].recipe["width"]
    assert run.gates().single_prices.log_loss.any()
    assert len(run.compare().slices()) > 5
    assert run.training().table()["step"].is_monotonic_increasing


@pytest.mark.parametrize("folder", [*(HERE / f"format-{n}" for n in range(1, FORMAT + 1)), DEMO])
def test_each_model_is_described_as_its_network_describes_itself(folder):
    run = read_run(folder)
    for name, entry in run.about.models.items():
        model = run.model(name)
        assert entry.capabilities == model.capabilities
        assert entry.recipe.items() <= model.ranker.options.in_use().items()


def test_every_summary_of_format_2_is_read_and_is_what_its_model_gives():
    run = read_run(HERE / "format-2")
    read = 0
    for name, kind in product(run.models, STORED):
        if stored := kind.from_arrays(run.stored(kind.key(), name)):
            read += 1
            measured = kind.measure(run.model(name), run.data, run.data.cases.measured).arrays()
            assert stored.arrays().keys() == measured.keys()
            for key, array in stored.arrays().items():
                if not key.endswith(BY_RANK):
                    np.testing.assert_allclose(array, measured[key], atol=2e-3, err_msg=key)
    of_one_model = [path for path in run.about.files if path.count(".") == 2]
    assert read == len(of_one_model) > 25
    gap = PairGap.from_arrays(run.stored("pair-gap", "can", "din")).difference
    assert gap == PairGap.measure(run.data.cases, run.logits["can"], run.logits["din"]).difference


def test_a_summary_that_a_run_lacks_is_measured(copy, shop):
    edit_manifest(
        copy, lambda m: [m["files"].pop(f) for f in list(m["files"]) if f[:2] in ("su", "sl")]
    )
    bare = canviz.open(copy)
    assert (bare.evaluate(), bare.compare().verdict()) == (
        shop.evaluate(),
        shop.compare().verdict(),
    )
    assert bare.compare().slices().equals(shop.compare().slices())
    found, stored = (run._space.summary(GateHealth, "can") for run in (canviz.open(copy), shop))
    np.testing.assert_allclose(found.mean, stored.mean, atol=1e-6)


@given(
    choice=st.integers(0, 999),
    share=st.floats(0, 0.99),
    damage=st.sampled_from(["cut", "flip", "remove"]),
)
def test_a_damaged_file_gives_one_line_that_names_it(
    shop_run, tmp_path_factory, choice, share, damage
):
    folder = Path(shutil.copytree(shop_run, tmp_path_factory.mktemp("damaged") / "run"))
    files = sorted(contents(folder).items())
    name, content = files[choice % len(files)]
    at = int(share * len(content))
    (folder / name).unlink()
    if damage != "remove":
        rest = bytes([content[at] ^ 0xFF]) + content[at + 1 :]
        (folder / name).write_bytes(content[:at] + (rest if damage == "flip" else b""))
    with pytest.raises(InputError) as raised:
        canviz.open(folder)
    assert str(raised.value).startswith(str(folder / name))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format=99), "manifest.json is in run format 99.*Upgrade"),
        (lambda m: m.pop("features"), "manifest.json is not a valid manifest: features"),
        (lambda m: m["files"].update({"../secret": "0"}), "manifest.json is not a valid manifest"),
        (lambda m: m["features"]["fields"][1].update(name="other"), "manifest.json does not match"),
        (lambda m: m["features"]["fields"][0].update(size=3), "manifest.json does not match"),
        (
            lambda m: m["models"]["can"]["recipe"].update(hidden=32),
            "can.safetensors does not fit.*attention",
        ),
        (lambda m: m["models"]["can"]["recipe"].update(kind="cna"), "no kind of model 'cna'"),
        (lambda m: m["models"]["can"]["recipe"].update(heads=0), "can a bad option: heads"),
        (lambda m: m["models"]["can"]["capabilities"]["sites"].pop(), "other sites for can"),
        (lambda m: m.update(format=2), "not a valid manifest of its format.*architecture"),
        (
            lambda m: m["models"]["din"]["recipe"].update(softmax=False),
            "din.safetensors does not give",
        ),
    ],
)
def test_a_mismatched_run_is_refused(copy, change, message):
    edit_manifest(copy, change)
    with pytest.raises(InputError, match=message):
        canviz.open(copy).case(0).sentences()


def test_a_download_opens_as_the_same_run(shop, tmp_path):
    zipfile.ZipFile(io.BytesIO(shop.run.zipped())).extractall(tmp_path)
    assert canviz.open(tmp_path / "run").about == shop.about


def test_nothing_is_overwritten_unasked(copy, tmp_path):
    with pytest.raises(InputError, match="already exists"):
        check_destination(copy, overwrite=False)
    check_destination(copy, overwrite=True)
    with pytest.raises(InputError, match="is not a run"):
        check_destination(tmp_path, overwrite=True)
    (copy / "notes.txt").touch()
    with pytest.raises(InputError, match=r"notes\.txt is not part of the run"):
        check_destination(copy, overwrite=True)


@pytest.mark.parametrize(
    ("failure", "seen"),
    [
        (OSError(errno.ENOSPC, "No space left"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_full_disk_or_ctrl_c_leaves_the_earlier_run_whole(copy, shop, monkeypatch, failure, seen):
    def fail(_):
        raise failure

    before = contents(copy.parent)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(seen):
        write_run(copy, shop.about, [("cases.parquet", b"new")], overwrite=True)
    assert contents(copy.parent) == before


def test_a_kill_while_writing_leaves_the_earlier_run_whole(copy):
    before = contents(copy)
    script = (
        "import os, pathlib, sys, canviz; from canviz.runs.writer import write_run\n"
        "run = canviz.open(sys.argv[1]); os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "write_run(pathlib.Path(sys.argv[1]), run.about, [('cases.parquet', b'new')], True)"
    )
    assert subprocess.run([sys.executable, "-c", script, copy], check=False).returncode == -9
    assert contents(copy) == before
