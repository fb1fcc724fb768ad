import os
import signal

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

import canviz
from canviz.ingest.options import Inputs
from canviz.training.pipeline import train_run
from canviz.training.recipe import load_recipe
from tests.support.planted import HOSTILE_NAMES, shop_items, shop_log

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

SMALL_RECIPE = """
[data]
history = 12
max_test_cases = 300
cut_examples = 5
[model]
width = 16
hidden = 16
tower = [32, 16]
epochs = 4
"""
FAMILY_RECIPE = """
read.columns.second_label = "kept"
data = { history = 6, max_test_cases = 200, cut_examples = 5 }
model = { width = 8, hidden = 8, heads = 2, tower = [8], pair_width = 4, epochs = 2, checks = 2 }
[models]
can = {}
din = {}
pool = {}
can-fields = {}
can-micro = {}
dien = {}
dsin = {}
bst = { layers = 2 }
deepfm = {}
xdeepfm = {}
can-two = { second_target = true, branch = "din", base = "dcn" }
can-gru = { branch = "gru", base = "fibinet" }
can-aged = { random_delay = 86400, feature_age = true }
"""


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in the same hook
def pytest_collection_modifyitems(items):
    """A file's tests share fixtures, so they go to one worker, unless they are marked `spread`."""
    for item in items:
        if not item.get_closest_marker("spread"):
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test, or server that it starts, sees what the app has kept for this machine's user."""
    os.environ["CANVIZ_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def small_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "small.toml"
    path.write_text(SMALL_RECIPE)
    return path


@pytest.fixture(scope="session")
def shop_run(tmp_path_factory, small_recipe):
    """A trained run in which every item, category, user and behaviour type has a hostile name."""
    folder = tmp_path_factory.mktemp("shop")
    log = shop_log().assign(quantity=1)
    log["user_id"] = "<b>secret-" + log["user_id"]
    log["behaviour"] = log["behaviour"].replace("buy", "![buy](http://127.0.0.1:9/c.png) <i>")
    log.to_csv(folder / "events.csv", index=False)
    shop_items(names=HOSTILE_NAMES).to_csv(folder / "items.csv", index=False)
    inputs = Inputs(data=folder / "events.csv", items=folder / "items.csv")
    train_run(inputs, load_recipe(small_recipe), folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def shop(shop_run):
    return canviz.open(shop_run)


@pytest.fixture(scope="session")
def family_run(tmp_path_factory):
    """Every kind of model and option, barely trained, on a log with a second label."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "family"
    with FileLock(folder.with_suffix(".lock")):  # the first worker trains it for all
        if not (folder / "run").exists():
            train_family(folder)
    return folder / "run"


def train_family(folder):
    folder.mkdir(exist_ok=True)
    log = shop_log(users=60, events=2_000)
    log["kept"] = np.where(log["item_id"].astype(int) % 2, "yes", "no")
    log.to_csv(folder / "events.csv", index=False)
    shop_items(names=HOSTILE_NAMES).to_csv(folder / "items.csv", index=False)
    (folder / "recipe.toml").write_text(FAMILY_RECIPE)
    inputs = Inputs(data=folder / "events.csv", items=folder / "items.csv")
    train_run(inputs, load_recipe(folder / "recipe.toml"), folder / "run")


@pytest.fixture(scope="session")
def family(family_run):
    return canviz.open(family_run)


@pytest.fixture(scope="session")
def demo():
    return canviz.open()
