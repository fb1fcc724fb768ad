"""The simple rules beside the models, and runs whose AUC cannot judge a model."""

import html
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import canviz
from canviz.analysis.gaps import placements
from canviz.analysis.rules import rule_results
from canviz.cli import main
from canviz.runs.trials import Outcome, Plan, Trial, write_outcome, write_plan
from canviz.views.explorer import Explorer
from tests.support.scored import scored_rows

NAMES_A_WINNER = re.compile(r"highest|ranks better|wins in|gains|loses|clears|beats?\b")


def opened(rows):
    return canviz.open(canviz.recorded(rows))


@pytest.mark.parametrize("kind", [float, int])
def test_placements_count_the_pairs_in_the_right_order(kind):
    random = np.random.default_rng(0)
    label, score = random.integers(2, size=80), random.integers(9, size=80).astype(kind)
    right = np.sign(score[:, None] - score) * np.where(label, 1, -1)[:, None] / 2 + 0.5
    other = label[:, None] != label
    np.testing.assert_allclose(placements(label, score), (right * other).sum(1) / other.sum(1))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_runs_rules_are_plain_counts(version):
    run = canviz.open(Path(__file__).parents[1] / "runs" / f"format-{version}")
    cases, result = run.data.cases, run.evaluate()
    histories = [run.data.batch(np.array([row])).behaviours.item for row in cases.measured]
    items, label = cases.item[cases.measured], cases.label[cases.measured]
    counts = {
        "repeat_count": [list(own).count(item) for own, item in zip(histories, items, strict=True)],
        "popularity": run.data.items["popularity"].to_numpy()[items],
        "history_length": list(map(len, histories)),
    }
    for rule, score in counts.items():
        assert result["rules"][rule]["auc"] == pytest.approx(roc_auc_score(label, score))
    assert result["repeat_count_rule"]["auc"] == result["rules"]["repeat_count"]["auc"]
    assert result["warnings"] == []
    assert len(run.metrics(rules=True)) == len(run.metrics()) + 3


def test_stored_rules_are_read_without_counting_again(shop, monkeypatch):
    expected = shop.evaluate(), shop.overview().sentences()
    kept = {(r.key(), *of): r.arrays() for r, of in rule_results(shop.data, shop.run.logits)}
    run = replace(shop.run, stored=lambda *key: kept.get(key) or shop.run.stored(*key))
    monkeypatch.delattr("canviz.workspace.rule_scores")
    assert (Explorer(run).evaluate(), Explorer(run).overview().sentences()) == expected


def test_popularity_among_the_scored_rows_does_not_see_their_labels():
    rows, clicked = scored_rows(items=5_000), {}
    histories = []
    for user, item, label in rows[["user_id", "item_id", "label"]].itertuples(index=False):
        histories.append(list(clicked.setdefault(user, ["first"])))
        clicked[user] += [item] if label else []
    run = opened(rows.assign(history=histories))
    counted_in_histories_too = run.data.items["popularity"].to_numpy()[run.data.cases.item]
    assert roc_auc_score(rows["label"], counted_in_histories_too) > 0.8
    found = run.evaluate()["rules"]["popularity"]
    assert found["auc"] == pytest.approx(0.5, abs=0.03) and not found["reversed"]


def test_a_rule_that_points_the_other_way_is_turned_round_and_must_be_beaten():
    rows = scored_rows()
    seen = (rows["label"] == 0) & (rows.index % 10 > 0)
    rows["history"] = [
        [*own[1:], item] if held else own
        for own, item, held in zip(rows["history"], rows["item_id"], seen, strict=True)
    ]
    run = opened(rows)
    result = run.evaluate()
    assert result["rules"]["repeat_count"]["reversed"]
    assert result["rules"]["repeat_count"]["auc"] == 1 - result["repeat_count_rule"]["auc"] > 0.9
    opening = run.overview().sentences()[0]
    assert re.match("Neither .* beats a simple rule: the reversed repeat-count rule", opening)
    assert opening == result["rules_verdict"] and opening in html.unescape(run.report())
    assert "Reversed repeat-count rule" in run.overview().bars_panel().text()


def test_a_lead_over_a_rule_counts_only_beyond_its_noise():
    rows = scored_rows()
    rows["history"] = [
        own * (1 + (n % 3 < 1 + rows["label"][n])) for n, own in rows["history"].items()
    ]
    rows["weak_logit"] = rows["history"].map(len) + 0.5 * (rows.index == rows["label"].idxmax())
    run = opened(rows)
    assert run._space.aucs(["weak"])["weak"] > run._space.best_rule.auc
    assert run._space.shortfall(["weak"]).startswith("Weak does not clearly beat a simple rule")
    assert run._space.shortfall(run.models) is None
    assert run.overview().sentences()[0].startswith("The highest AUC of 2 models is Strong's")


def mostly_empty(rows):
    return rows.assign(history=[own if n % 50 == 0 else [] for n, own in rows["history"].items()])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (mostly_empty, "98% of the test histories are empty"),
        (lambda rows: rows.groupby("label").head(1), "there are only 2 test cases"),
        (lambda rows: rows.assign(label=rows.index < 5), "test cases hold only 5 positives"),
        (lambda rows: rows.assign(label=rows.index > 0), "test cases hold only 1 negative"),
        (lambda rows: rows.assign(user_id=rows.index % 3), "come from only 3 users"),
    ],
)
def test_an_auc_that_means_nothing_says_so_first_and_names_no_winner(
    change, reason, tmp_path, capsys
):
    change(scored_rows()).to_parquet(path := tmp_path / "rows.parquet")
    run = canviz.open(path)
    comparison = run.compare()
    assert reason in run.evaluate()["warnings"][0] and reason in repr(run).splitlines()[0]
    assert reason in run.overview().sentences()[0] and reason in run.check()["warnings"][0]
    with pytest.warns(UserWarning, match=reason):
        run.metrics()
    assert not comparison.slices()["better"].isin(run.models).any()
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", str(path)])
    printed = capsys.readouterr().out
    assert reason in printed.splitlines()[0]
    for text in (printed, json.dumps(comparison.to_dict()), *run.overview().sentences()):
        assert not NAMES_A_WINNER.search(text)


def test_items_that_training_never_saw_are_a_warning(shop):
    source = shop.about.source.model_copy(update={"unknown_items": 0.98})
    run = Explorer(replace(shop.run, about=shop.about.model_copy(update={"source": source})))
    assert "98% of the test cases have an item unknown" in run.warnings[0]
    assert not NAMES_A_WINNER.search(" ".join(run.overview().sentences()))
    assert shop.warnings == []


def written_sweep(folder, values, seeds, cases=400):
    """Four heads score far better than one."""
    random, trials = np.random.default_rng(0), []
    label, user = np.arange(cases) % 2, np.arange(cases) // 2
    for option, value in [("", None), *(("heads", value) for value in values)]:
        heads = int(value or 2)
        trials += [
            Trial(
                key=f"{heads}a{s}",
                model="can",
                option=option,
                value=value,
                is_base=heads == 2,
                seed=s,
            )
            for s in seeds
        ]
    folder.mkdir()
    write_plan(folder, Plan(title="log", trials=trials))
    for key in sorted({trial.key for trial in trials}):
        logit = random.normal(size=cases) + label * int(key[0]) / 2
        write_outcome(folder, key, Outcome(np.array(0.6), label, user, logit))
    return canviz.open_sweep(folder)


def test_a_value_listed_twice_in_a_sweep_counts_once(tmp_path):
    once = written_sweep(tmp_path / "once", [1, 4, 2], [0, 1, 2])
    twice = written_sweep(tmp_path / "twice", [1, 1, 4, 4.0, 2], [0, 1, 2])
    pd.testing.assert_frame_equal(twice.table(), once.table())
    assert twice.verdict() == once.verdict() and "The largest gain is heads = 4" in once.verdict()


def test_a_sweep_names_no_gain_that_it_could_not_test(tmp_path):
    assert "2 untested" in written_sweep(tmp_path / "one seed", [1, 4], [0]).verdict()
    tiny = written_sweep(tmp_path / "tiny", [1, 4], [0, 1], cases=20)
    assert "only 20 test cases" in tiny.warnings[0] and "gain" not in tiny.verdict()
