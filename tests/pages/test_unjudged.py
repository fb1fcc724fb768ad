"""What was not judged is never called healthy, and no page prints a missing value."""

import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import canviz
from canviz.analysis.faithfulness import Faithfulness
from canviz.analysis.gate_health import GateHealth
from canviz.report import verdicts
from canviz.views.checkup import scope
from canviz.views.explorer import Explorer
from tests.support.pages import words
from tests.support.planted import random_cases, random_model
from tests.support.scored import scored_rows

MISSING = re.compile(r"\b(nan|None\b(?! of)|inf)\b")
GATE_TABS = ["gate=0", "tab=logits", "tab=gradients", "tab=cost", "tab=trial&temperature=2"]
NO_FULL_PRICE = "Behaviour type: has no full price"


def with_histories(explorer, *limits):
    """The same models, with their stored results forgotten, on histories cut to these lengths."""
    data = replace(explorer.data, cases=explorer.data.cases.cut_to(list(limits)))
    return Explorer(replace(explorer.run, data=data, stored=lambda *_: {}, slices=lambda: None))


@pytest.fixture(scope="module")
def empty(family):
    return with_histories(family, 0, 0)


@pytest.fixture(scope="module")
def lopsided(family):
    return with_histories(family, 6, 0)


@pytest.mark.parametrize("tab", GATE_TABS)
def test_gates_that_saw_too_little_are_not_called_free(demo, tab):
    for unit in demo.behaviour_types:
        text = words(demo, "gates", f"model=can-saturated&slice={NO_FULL_PRICE}&unit={unit}&{tab}")
        assert text.startswith("None of CAN-saturated's gates could be judged")
        assert not MISSING.search(text)


def test_a_mean_far_beyond_the_sigmoids_range_is_drawn_where_it_is(demo):
    gates = demo.gates("can-saturated", "History length: 5 to 20")
    batch = demo.data.batch(demo._space.rows(gates.where))
    truth = demo.run.model("can-saturated").trace(batch).gates[0].logit.mean(0)
    figure = gates.figure(before_sigmoid=True)
    marks = {x: y for own in figure.data[2:] for x, y in zip(own.x, own.y, strict=True)}
    drawn = np.array([marks[gate] for gate in range(len(truth))])
    assert np.abs(truth).max() > 100
    np.testing.assert_allclose(np.sinh(drawn), truth, rtol=1e-3, atol=1e-2)
    low, high = figure.layout.yaxis.range
    assert low <= drawn.min() and drawn.max() <= high


def test_only_the_units_that_were_judged_are_counted(lopsided):
    idle = lopsided.behaviour_types[1]
    assert re.search(
        f"8 gates that could be judged.*The other 8 were not judged: “{idle}” has 0 behaviours",
        lopsided.gates("can").verdict(),
    )
    assert f"The heads of “{idle}” were not judged" in lopsided.heads("can").verdict()
    gaps = lopsided.check("can")["models"]["can"]["not_checked"]
    assert all(part in gaps for part in ("gates were not", "attention over", "dead units"))


@pytest.mark.parametrize(
    ("page", "query", "said"),
    [
        ("overview", "", "No model is judged here"),
        ("compare", "", "Neither model is judged here"),
        ("compare", "tab=slices", "not judged"),
        ("compare", "tab=worth", "No gain is judged here"),
        ("gates", "gate=0", "None of CAN's gates could be judged"),
        ("heads", "", "CAN's heads could not be judged"),
        ("attention", "", "Attention could not be judged"),
        ("attention", "tab=trust", "Attention could not be tested"),
        ("training", "", "repeat-count rule 0.5000"),
    ],
)
def test_with_no_history_each_page_says_so_first(empty, page, query, said):
    text = words(empty, page, query)
    assert text.startswith("These AUCs cannot judge a model: all of the test histories are empty.")
    assert said in text and not MISSING.search(text)


def test_a_sound_run_has_no_gaps(shop):
    assert [scope(shop._space, model).gaps for model in shop.models] == [[]] * 3


def test_scores_alone_are_not_called_free_of_faults():
    text = words(canviz.open(canviz.recorded(scored_rows())), "overview")
    assert "Nothing inside the models could be checked" in text and "No fault" not in text


def test_attention_is_not_borrowed_from_the_model_beside(family):
    text = words(family, "attention", "model=pool")
    assert text.startswith("Pool has no attention") and "even share" not in text
    assert family.attention("pool").verdict().startswith("Pool has no attention")


def test_a_model_that_ignores_its_history_has_no_faithful_attention():
    data = random_cases(cases=50, lengths=(8,), shortest=5)
    model = random_model(data, kind="din")
    model.ranker.tower[0].weight.zero_()
    study = Faithfulness.measure(model, data, data.cases.measured)
    assert verdicts.faithfulness({"din": study}).startswith("DIN's attention could not be tested")


def test_a_shift_on_too_few_users_is_not_called_absent(family):
    smallest = min(family.slices, key=lambda name: len(family._space.rows(name)))
    assert "could not be tested" in family.fields(where=smallest).shift(None).verdict()


def test_the_sweeps_tab_is_not_headed_by_the_open_run(empty, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = words(empty, "compare", "tab=sweep")
    assert text.startswith("No sweep is open") and "AUC" not in text


def test_the_download_follows_a_new_slice_before_that_is_measured(family, monkeypatch):
    explorer, where, offered = Explorer(family.run), next(iter(family.slices)), []

    def offer(label, content, name, **_):
        offered.append((explorer._space.results.peek((GateHealth, "can", where)), content(), name))

    monkeypatch.setattr("streamlit.download_button", offer)
    words(explorer, "gates", f"model=can&slice={where}")
    ((measured_already, content, name),) = offered
    assert measured_already is None and name.startswith("can-gates-history-length")
    assert content == explorer.gates("can", where).csv()


def test_the_gates_file_says_what_it_is_of(demo):
    gates = demo.gates("can", NO_FULL_PRICE, {"shut": 0.3})
    table = pd.read_csv(io.BytesIO(gates.csv()))
    assert table.loc[0, ["slice", "threshold_shut"]].tolist() == [NO_FULL_PRICE, 0.3]
    np.testing.assert_allclose(table["shut"], gates.table()["shut"])
