import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import canviz
from canviz.analysis.bootstrap import Estimate
from canviz.analysis.fields import active_pairs
from canviz.ingest.options import Inputs
from canviz.report import weighing
from canviz.training.pipeline import train_run
from canviz.training.recipe import load_recipe
from tests.support.pages import words


def test_every_slice_opens_the_cases_that_it_was_measured_on(demo):
    table = demo.compare().slices()
    for name in table.index[:: len(table) // 6]:
        cases = demo.cases(where=name)
        assert (len(cases), cases["user"].nunique()) == tuple(table.loc[name, ["cases", "users"]])
        if table["better"][name] != "too few":
            assert table["first"][name] == pytest.approx(
                roc_auc_score(cases["label"], cases["can_score"]), abs=1e-5
            )
    assert (table["better"][table["users"] < 30] == "too few").all()


def test_recipes_are_compared_on_every_option_that_either_uses(family):
    assert family.compare("can", "can-aged").recipe_differences().to_dict("index") == {
        "feature_age": {"can": "false", "can-aged": "true"},
        "random_delay": {"can": "0.0", "can-aged": "86400.0"},
    }
    differences = family.compare("can", "din").recipe_differences()
    assert {"kind", "heads", "softmax"} <= set(
        differences.index
    ) and "width" not in differences.index


def test_costs_are_the_models_own(family):
    costs = family.compare("dien", "pool").costs()
    weights = family.run.model("dien").weights
    assert costs["dien"]["parameters"] == sum(array.size for array in weights.values())
    assert (costs.loc["latency_ms"] > 0).all()


@pytest.mark.parametrize(
    ("gap", "words"),
    [
        ((0.004, 0.002, 0.006), "clears that"),
        ((0.001, -0.001, 0.003), "may or may not"),
        ((0, -0.001, 0.0009), "does not pay"),
    ],
)
def test_advice_follows_the_interval_whichever_way_round(family, gap, words):
    can, din = family._space.capabilities("can"), family._space.capabilities("din")
    value, low, high = gap
    advice = weighing.advice({"can": can, "din": din}, Estimate(*gap, 0), 12)
    assert advice == weighing.advice({"din": din, "can": can}, Estimate(-value, -high, -low, 0), 12)
    assert "not above" in advice[0] and words in advice[1]


def test_advice_counts_the_fields(family):
    assert family.compare("can-fields", "pool").advice()[0].endswith("it has 8: enough.")


def test_seed_variance_is_included_only_where_several_were_trained(shop, shop_run, tmp_path):
    assert "leave out the variance between training seeds" in shop.compare().seed_note()
    (tmp_path / "r.toml").write_text(
        "data = { history = 3, max_train_cases = 600, max_test_cases = 200 }\n"
        "model = { width = 4, tower = [4], epochs = 1, checks = 1 }\n[models]\npool = {}\n"
        "pool-b = { seed = 1 }\npool-c = { width = 2 }\npool-d = { width = 2, seed = 1 }"
    )
    train_run(
        Inputs(data=shop_run.parent / "events.csv"),
        load_recipe(tmp_path / "r.toml"),
        tmp_path / "run",
    )
    run = canviz.open(tmp_path / "run")
    comparison = run.compare("pool", "pool-d")
    assert comparison.over_seeds().value == pytest.approx(
        run.metrics()["auc"] @ [0.5, 0.5, -0.5, -0.5]
    )
    assert comparison.seed_note().startswith("The two recipes over 2 seeds each")
    gain = f"{abs(comparison.over_seeds().value):.4f}"
    worth = words(run, "compare", "model=pool&against=pool-d&tab=worth")
    assert "On average over 2 seeds each, against Pool-d" in worth
    means = (run.metrics()["auc"].iloc[own].mean() for own in ([0, 1], [2, 3]))
    assert "Mean AUC over 2 seeds each {:.4f} {:.4f} AUC with one seed each".format(*means) in worth
    assert set(re.findall(r"(?:gains|loses|by) ([.\d]+) AUC", worth)) <= {gain}
    assert comparison.verdict().startswith("With one seed each:")
    assert run.compare("pool", "pool-b").over_seeds() is None


def test_a_pair_is_active_by_its_attention_and_its_gate():
    attention = np.array(
        [[0, 0.5, 0.3, 0.2], [0.49, 0, 0.26, 0.25], [0.9, 0.1, 0, 0], [0, 0, 1, 0]]
    )
    found = active_pairs(attention[None], np.array([[0.1, 0.9, 0.09, 0.5]]))[0]
    assert np.argwhere(found).tolist() == [[0, 1], [3, 2]]


def test_fields_average_their_cases_and_a_slice_does_not_shift_from_itself(family):
    rows = family._space.rows(where := "Candidate: in the history")
    fields = family.fields(where=where)
    each = [family.fields(case=int(row)).study.attention for row in rows]
    np.testing.assert_allclose(fields.study.attention, np.mean(each, 0), atol=1e-6)
    np.testing.assert_allclose(fields.table().groupby("field")["attention"].sum(), 1, atol=1e-5)
    assert fields.shift(where).verdict().startswith("No pair's attention differs")
