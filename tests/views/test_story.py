"""Every sentence about a case, read as a user reads it and checked by rescoring."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import canviz
from canviz.analysis import ranking
from canviz.report import story
from canviz.report.wording import ordinal
from canviz.views import case_html
from tests.support.claims import RANK, Truth, check_cards, check_sentences, number, plain_text
from tests.support.literal import Literal

REASON = "reads an item's price from a column that canviz cannot fill in for rivals"


@pytest.fixture
def run(shop_run):
    """The shop, with a name of its own for each item so that a sentence can be read back."""
    run = canviz.open(shop_run)
    run.data.items["name"] = "Item " + run.data.items["id"]
    return run


def literal_scorer(run):
    models = {
        name: Literal(run.run.model(name).weights, run.data.schema, run.about.models[name].recipe)
        for name in ("can", "din")
    }
    return lambda model, batch: models[model].logits(batch)


def random_edits(run, number, random):
    case, ids = run.case(number), run.data.items["id"].tolist()
    candidate = str(random.choice(ids)) if random.random() < 0.4 else None
    likely = [candidate or ids[case._study.candidate], *random.choice(ids, 2).tolist()]
    length = len(case._study.batch.behaviours)
    return {
        "hide": np.flatnonzero(random.random(length) < random.choice([0, 0.2, 0.8, 1])).tolist(),
        "add": [
            (run.behaviour_types[0], likely[n]) for n in random.integers(3, size=random.integers(3))
        ],
        "candidate": candidate,
        "fields": {"hour": "03"} if random.random() < 0.2 else None,
    }


def heading(case, models=("can", "din")):
    return case_html.heading(case._study, list(models), "someone", plain=True)


def make_inexact(run, name):
    model = run.run.model(name)
    model.capabilities = replace(model.capabilities, inexact_ranks=REASON)
    run.run.models[name] = replace(run.run.models[name], capabilities=model.capabilities)


def test_every_claim_about_800_cases_holds_when_rescored(run):
    random, score, cases = np.random.default_rng(0), literal_scorer(run), len(run.data.cases)
    made, false = Counter(), []
    for turn in range(800):
        edits = random_edits(run, turn % cases, random) if turn >= 280 else {}
        truth = Truth(run, score, turn % cases, **edits)
        sentences = truth.case.sentences()
        claims = [*check_sentences(truth, sentences), *check_cards(truth, heading(truth.case))]
        made.update(kind for kind, _ in claims)
        false += [(turn % cases, edits, kind, sentences) for kind, holds in claims if not holds]
    assert false == []
    for kind in ("because of", "goes with the history", "rivals move further", "added", "tied"):
        assert made[kind] >= 3, kind


@pytest.mark.parametrize("case", [13430, 23669, 26080, 24324, 77])
def test_claims_hold_among_many_items(demo, case):
    truth = Truth(demo, lambda model, batch: demo.run.model(model).score(batch), case)
    assert all(holds for _, holds in check_sentences(truth, truth.case.sentences()))


def test_a_report_lists_every_edit_and_compares_one_candidate(run):
    case, unit = run.case(3), run.behaviour_types[0]
    names, ids = run._space.item_names, run.data.items["id"]
    other = next(row for row in range(40) if row != case._study.candidate)
    edits = [0], [(unit, "5")], ids[other], {"hour": "03", "user": run.case(90).facts["user"]}
    truth = Truth(run, literal_scorer(run), 3, *edits)
    page = run.report([truth.case]).partition("<body>")[2]
    listed = re.findall("<li>(.*?)</li>", page.partition('class="cv-edits"')[2])
    expected = [
        f"Hid {names[truth.logged[0]]}",
        "Added Item 5",
        f"{names[other]} in place of {names[case._study.candidate]}",
        "Set hour to 03",
        "Set user to another user",
    ]
    for entry, start in zip(listed, expected, strict=True):
        assert plain_text(entry).startswith(start)
    assert "secret-" not in page
    assert list(check_cards(truth, page)).count(("before and after", True)) == 2
    explained = truth.case.explain()
    assert (len(explained["edits"]), explained["label"]) == (5, None)
    assert [row["item"] for row in explained["history"] if row["added"]] == ["5"]
    assert "Set hour to “03”" in repr(truth.case)
    moved, same_candidate = truth.case.changes(), case.what_if(candidate=ids[other])
    assert set(moved["can_attention_before"]) <= set(same_candidate.effects().attention)


def test_a_swap_alone_has_no_before_and_a_swap_for_itself_is_no_edit(run):
    case, ids = run.case(3), run.data.items["id"]
    assert "&rarr;" not in heading(case.what_if(candidate=ids[(case._study.candidate + 1) % 40]))
    assert case.what_if(candidate=ids[case._study.candidate]).edit_list() == []


@pytest.mark.parametrize("clock", [True, False])
def test_only_added_behaviours_are_shown_as_added(run, clock):
    run._space.wording = replace(run._space.wording, clock=clock)
    case = run.case(3)
    case = case.what_if(range(len(case._study.batch.behaviours)), [(run.behaviour_types[0], "5")])
    table = case_html.history_table(case._study, ["can"], "time", False, False)
    assert "Item 5 added" in plain_text(table)
    assert "Item 5 added" in plain_text(case_html.influences(case._study, "can", False))
    assert "Item 5 (added)" in case.waterfall().to_json()
    assert run._space.wording.ago(100.0, 100.0, 0) != "added"


def test_behaviours_that_make_no_positives_are_not_called_by_the_action_word(run):
    run.about.source.data_options["targets"] = run.behaviour_types[:1]
    told = " ".join(run.case(number).sentences()[1] for number in range(20))
    assert "logged" in told
    assert run._space.wording.action not in told


def test_where_nobody_repeats_hiding_an_item_gives_the_rank_that_was_promised(run):
    run._space.catalogue, promises = replace(run._space.catalogue, users_repeat=False), 0
    for case in map(run.case, range(120)):
        for name, rank in re.findall(rf"“([^“]*)”[^“]*? to ({RANK})", case.sentences()[1]):
            hide = np.flatnonzero(run._space.item_names[case._study.batch.behaviours.item] == name)
            assert case.what_if(hide).explain()["rank"] == number(rank)
            promises += 1
    assert promises > 10


@pytest.mark.parametrize("inexact", ["can", "din"])
def test_an_inexact_rank_is_never_given_as_exact(run, inexact):
    make_inexact(run, inexact)
    for case in (run.case(row).what_if([0]) for row in range(12)):
        page, (first, pushes, contrast) = heading(case), case.sentences()
        card = re.search(rf'data-model="{inexact}".*?</div>', page, re.S)[0]
        own = [first.partition("popularity")[0], pushes] if inexact == "can" else [contrast]
        text = " ".join([*own, plain_text(card)])
        assert len(re.findall(f"about {RANK}", text)) == len(re.findall(RANK, text)) == 3
        assert not re.search("agrees|higher|lower|because|no history", contrast)
        assert plain_text(page).count(REASON) == 1
    explained = case.explain(inexact)
    assert explained["rank_is_exact"] is False
    assert " ".join(explained["sentences"] + explained["notes"]).count(REASON) == 1
    assert case.top_items(inexact).index.name == "estimated_rank"
    outcome = story.what_it_takes(replace(case.counterfactual(inexact), reached=True), ["X"], None)
    assert re.fullmatch(f".* from about {RANK} to about {RANK}, by estimated ranks.", outcome)


def test_a_rank_among_part_of_the_catalogue_says_so(run, monkeypatch):
    monkeypatch.setattr(ranking, "POOL", 20)
    case = run.case(3)
    ranked = case.explain()["ranked_items"]
    assert ranked in (20, 21)
    assert case.explain()["rank_is_exact"] is False
    page = plain_text(heading(case))
    assert page.lower().count(f"of {ranked} popular items") == 3
    assert page.count("not all 40") == 1
    assert "of the popular items" in story.what_it_takes(case.counterfactual(), [], None)


def test_a_rank_that_every_item_shares_says_so(run):
    for name in ("can", "din"):
        run.run.model(name).ranker.tower[-1].weight.zero_()
    del run.data.items["sampling_share"]
    first, _, contrast = run.case(3).sentences()
    assert "1st (tied with 39 others) of 40" in first
    assert contrast == "DIN ranks it 1st (tied with 39 others)."


def test_ordinals():
    assert [ordinal(n) for n in (1, 12, 22, 113, 1_003)] == [
        "1st",
        "12th",
        "22nd",
        "113th",
        "1,003rd",
    ]
