import re
from pathlib import Path

import pytest

from canviz.analysis.thresholds import Thresholds
from canviz.data.options import DataOptions
from canviz.ingest.options import ReadOptions
from canviz.training.recipe import ModelRecipe, load_recipe

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(language):
    return [
        b
        for page in PAGES
        for b in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    ]


@pytest.mark.parametrize("code", blocks("python"), ids=len)
def test_python_examples_run(code):
    names = {}
    exec(code, names)  # noqa: S102
    assert names["run"].models


@pytest.mark.parametrize("text", blocks("toml"), ids=len)
def test_recipes_load(text, tmp_path):
    (tmp_path / "recipe.toml").write_text(text)
    assert load_recipe(tmp_path / "recipe.toml").models


def test_every_option_is_documented():
    for page, kinds in (
        ("recipes", (ModelRecipe, DataOptions, ReadOptions)),
        ("gates", (Thresholds,)),
    ):
        text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
        assert [
            name for kind in kinds for name in kind.model_fields if f"`{name}`" not in text
        ] == []


def test_links_lead_somewhere():
    for page in PAGES:
        targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
        assert [target for target in targets if not (page.parent / target).exists()] == []
