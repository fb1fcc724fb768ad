import json
import re
import runpy
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import torch

import canviz
from canviz.analysis.thresholds import Thresholds
from canviz.cli import main
from canviz.data.options import DataOptions
from canviz.ingest.options import ReadOptions
from canviz.nn.options import ModelOptions
from canviz.training.recipe import load_recipe
from tests.support.own_model import OwnCan, own_rows, recording
from tests.support.planted import shop_items, shop_log

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(language):
    return [
        b
        for page in PAGES
        for b in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    ]


@pytest.fixture(scope="module")
def desk(tmp_path_factory, shop_run):
    """A folder with the files that the docs speak of."""
    folder = tmp_path_factory.mktemp("desk")
    shutil.copytree(shop_run, folder / "my-run")
    shop_log(users=40, events=500).to_csv(folder / "events.csv", index=False)
    shop_items().to_csv(folder / "items.csv", index=False)
    (folder / "recipe.toml").write_text(
        "model = { epochs = 1 }\nmodels.pool = {}\nsweep.width = [8]"
    )
    shutil.copy(ROOT / "docs" / "examples" / "shop.py", folder)
    example = (ROOT / "docs" / "examples" / "handwritten_can.py").read_text("utf-8")
    (folder / "adapter.py").write_text(example.replace("range(201)", "range(2)"))
    (folder / "my_model.py").write_text(example.partition("def feed")[0] + "MyCan = Can")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        torch.save(
            runpy.run_path(folder / "my_model.py")["Can"]().state_dict(), folder / "weights.pt"
        )
    own_rows().to_parquet(folder / "rows.parquet")
    recording(OwnCan(), own_rows()).to_parquet(folder / "recorded.parquet")
    log = shop_log().assign(label=lambda log: log.index % 3 == 0)
    log.assign(arm=np.where(log["user_id"] < "u3", "a", "b")).to_csv(folder / "experiment.csv")
    log[["user_id"]].to_csv(folder / "users.csv", index=False)
    return folder


@pytest.fixture
def served(desk, monkeypatch):
    """Works at the desk. What would be served is listed: the browser tests drive the server."""
    runs = []
    monkeypatch.chdir(desk)
    monkeypatch.syspath_prepend(desk)
    monkeypatch.setattr("canviz.ui.server.serve", lambda run, *_, **__: runs.append(run))
    return runs


@pytest.mark.parametrize("code", blocks("python"), ids=len)
def test_python_examples_run(code, served):
    names = {}
    exec(code, names)  # noqa: S102
    assert names["run"].models
    assert len(served) == code.count("canviz.serve")


@pytest.mark.parametrize(
    "text", [b for b in blocks("sh") if b.startswith("canviz ")], ids=lambda b: b[7:30]
)
def test_commands_run(text, served, desk, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
    if "train" in text or "score" in text:
        shutil.rmtree("my-run")
    if "score" in text:
        text = f"canviz train events.csv --epochs 1 --out my-run\n{text}"
        Path("rows.csv").write_text("user_id,item_id,hist_buy,hist_click\nu1,3,4^5,6\n")
    for line in re.split(r"\n| && ", text.strip()):
        with pytest.raises(SystemExit, match="0"):
            main(shlex.split(line)[1:])
    assert len(served) == text.count("canviz serve")


@pytest.mark.parametrize("text", blocks("toml"), ids=len)
def test_recipes_load(text, tmp_path):
    (tmp_path / "recipe.toml").write_text(text)
    assert load_recipe(tmp_path / "recipe.toml").models


def test_every_option_is_documented():
    for page, kinds in (
        ("recipes", (ModelOptions, DataOptions, ReadOptions)),
        ("gates", (Thresholds,)),
    ):
        text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
        assert [
            name for kind in kinds for name in kind.model_fields if f"`{name}`" not in text
        ] == []


def test_every_option_of_an_adapter_is_documented():
    text = (ROOT / "docs" / "your-model.md").read_text("utf-8")
    assert [f.name for f in fields(canviz.adapt)[3:] if f"`{f.name}`" not in text] == []


def test_links_lead_somewhere():
    for page in PAGES:
        targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
        assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_transformer_example_has_its_dead_expert_found(tmp_path, capsys):
    shutil.copy(ROOT / "docs" / "examples" / "shop.py", tmp_path)
    example = (ROOT / "docs" / "examples" / "transformer_experts.py").read_text("utf-8")
    (tmp_path / "a.py").write_text(
        example.replace("range(400)", "range(2)").replace("2_000", "300")
    )
    with pytest.raises(SystemExit, match="1"):
        main(["check", "--adapter", str(tmp_path / "a.py"), "--output", "buy", "--json"])
    gates = json.loads(capsys.readouterr().out)["models"]["my-model"]["gates"]
    dead = [(gate["unit"], gate["dimension"]) for gate in gates if gate["state"] == "stuck_shut"]
    assert dead == [("routers.click", 3), ("routers.buy", 3)]
