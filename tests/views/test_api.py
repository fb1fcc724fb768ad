"""The public objects: one shape of result, documented, with all that the pages draw."""

import inspect
import json
import re
import time
from annotationlib import Format
from functools import cached_property
from pathlib import Path

import plotly.graph_objects as go
import pytest

import canviz
from canviz.launch import Launch, Outcome
from canviz.report.panel import Panel
from canviz.report.result import Measurement, Result
from canviz.training.job import find
from canviz.views import jobs
from canviz.views.attention import Attention
from canviz.views.case import Case
from canviz.views.case_list import CaseList
from canviz.views.case_panels import CasePanels
from canviz.views.compare_panels import ComparePanels
from canviz.views.comparison import Comparison
from canviz.views.explorer import Explorer
from canviz.views.fields import Fields, Shift
from canviz.views.gate_panels import GatePanels
from canviz.views.gates import Gates
from canviz.views.heads import Heads
from canviz.views.overview import Overview
from canviz.views.sweep import Sweep
from canviz.views.targets import Targets
from canviz.views.training import TrainingHistory
from tests.support.pages import words
from tests.support.planted import shop_log

RESULTS = [Attention, Case, CaseList, Comparison, Fields, Gates, Heads, Measurement, Overview]
RESULTS += [Shift, Sweep, Targets, TrainingHistory]
OTHERS = [CasePanels, ComparePanels, Explorer, GatePanels, Launch, Outcome, Panel]
FUNCTIONS = ["open", "serve", "ab_groups", "ab_size", "ab_result"]


def omissions(function):
    text = inspect.getdoc(function) or ""
    arguments = inspect.signature(function, annotation_format=Format.STRING).parameters
    missing = [name for name in arguments if name != "self" and f"`{name}`" not in text]
    return missing if re.search(r"\bReturns?\b", text) else [*missing, "its result"]


@pytest.mark.parametrize("kind", RESULTS + OTHERS, ids=lambda kind: kind.__name__)
def test_every_public_method_gives_its_arguments_and_result(kind):
    assert kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}(")
    for name, member in inspect.getmembers(kind):
        if name.startswith("_"):
            continue
        if inspect.isfunction(member):
            assert omissions(member) == [], name
        elif isinstance(member, property | cached_property):
            assert member.__doc__, name


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_gives_its_arguments_and_result(name):
    assert omissions(getattr(canviz, name)) == []


def test_the_reference_names_every_function_and_every_method_of_a_run():
    text = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    names = [*canviz.__all__, *(n for n, _ in inspect.getmembers(Explorer, inspect.isfunction))]
    assert [n for n in names if n[0] != "_" and not re.search(rf"[`.]{n}[`(]", text)] == []


def test_every_view_has_one_shape(family):
    views = [family.overview(), family.case_list(), family.case(0), family.gates(), family.heads()]
    views += [family.attention(), family.fields(), family.fields().shift(None), family.targets()]
    views += [family.training(), family.compare(), canviz.ab_size(rate=0.02)]
    assert {type(view) for view in views} == set(RESULTS) - {Sweep}
    for view in views:
        assert isinstance(view, Result) and view.verdict() in repr(view) and len(view.table())
        assert isinstance(view.figure(), go.Figure) or isinstance(view, CaseList)
        assert json.loads(json.dumps(view.to_dict()))["verdict"] == view.verdict()


def test_a_panel_holds_what_its_page_shows(family):
    panel = GatePanels(family.gates("can")).section("cost")
    (table,), page = panel.tables(), words(family, "gates", "model=can&tab=cost")
    assert list(panel.figures()) == ["prices"] and table.shape == (3, 3)
    assert all(cell in page for cell in table.to_numpy().ravel())
    assert panel.text().splitlines()[-1] in page


def test_a_panels_table_keeps_users_text_as_it_is(shop):
    items, _, _, _ = GatePanels(shop.gates()).one_gate(0).tables()
    starts = [cell.removesuffix("…") for cell in items.iloc[:, 0]]
    assert all(shop.data.items["name"].str.startswith(start).any() for start in starts)


def finished(key):
    while (job := find(key)).state == "running":
        time.sleep(0.1)
    return job


def test_a_job_that_fails_says_why(tmp_path):
    shop_log(events=10).to_csv(tmp_path / "tiny.csv", index=False)
    inputs = jobs.Inputs(data=tmp_path / "tiny.csv")
    job = finished(jobs.train(inputs, ["pool"], 1, {}, tmp_path / "run"))
    assert job.state == "failed" and "Too little data" in job.error
