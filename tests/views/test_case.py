import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import canviz
from canviz import InputError
from canviz.analysis.selection import PRESETS
from canviz.report.wording import ordinal
from tests.support.literal import Literal


def literal(run, name="can"):
    return Literal(run.run.model(name).weights, run.data.schema, run.about.models[name].recipe)


def true_rank(run, batch, name="can"):
    """By scoring every item in turn with the literal model."""
    items = np.arange(len(run.data.items))
    logits = [literal(run, name).logits(replace(batch, candidate=np.array([i])))[0] for i in items]
    merit = logits + np.log(run.data.items["sampling_share"].to_numpy())
    return 1 + (merit > merit[batch.candidate[0]]).sum()


@pytest.mark.parametrize("number", [0, 7, 100])
def test_ranks_in_the_sentences_are_true(shop, number):
    case = shop.case(number)
    first, _, third = case.sentences()
    assert f" {ordinal(true_rank(shop, case._study.batch))} of 40 items" in first
    assert ordinal(true_rank(shop, case._study.batch, "din")) in third
    for item in case._study.batch.behaviours.item[:2].tolist():
        without = case._study.batch.keep(case._study.batch.behaviours.item != item)
        assert case._study.standing("can").rank_without(item) == true_rank(shop, without)


def test_hiding_a_behaviour_moves_the_score_by_its_removal_effect(shop):
    case = shop.case(3)
    for index, row in case.behaviours("din").head(5).iterrows():
        after = case.what_if(hide=[index]).effects("din").logit
        assert case.effects("din").logit - after == pytest.approx(row["removal_effect"], abs=1e-5)


def test_edits_change_just_what_they_say(shop):
    case, unit = shop.case(3), shop.behaviour_types[0]
    edited = case.what_if(hide=[0], add=[(unit, "5")], candidate="9", fields={"hour": "03"})
    ids, before, after = (
        shop.data.items["id"],
        case._study.batch.histories[0],
        edited._study.batch.histories[0],
    )
    assert ids[after.item].tolist() == [*ids[before.item[1:]], "5"]
    assert after.position.tolist() == [*before.position[1:], 0]
    assert ids[edited._study.candidate] == "9"
    assert shop.data.vocabulary.values["hour"][edited._study.batch.fields["hour"][0] - 2] == "03"
    assert edited.effects().logit == pytest.approx(
        literal(shop).logits(edited._study.batch)[0], abs=1e-5
    )
    assert edited._study.hiding(np.array([0, len(after) - 1])) == replace(
        edited.edits, hide=(0, 1), add=()
    )
    assert len(edited.changes()) == len(case._study.batch.behaviours) - 1


@pytest.mark.parametrize(
    "edit",
    [
        {"hide": [999]},
        {"candidate": "none"},
        {"add": [("x", "1")]},
        {"fields": {"x": 1}},
        {"fields": {"hour": "25"}},
    ],
)
def test_a_bad_edit_is_refused(shop, edit):
    with pytest.raises(InputError):
        shop.case(0).what_if(**edit)


def test_a_counterfactual_really_drops_the_candidate(shop):
    reached = 0
    for number in shop._space.case_numbers("Confidently right")[:30]:
        case = shop.case(number)
        rival = case.top_items()["item"].iloc[-1]
        for found, rival_id in (
            (case.counterfactual(), None),
            (case.counterfactual(rival=rival), rival),
        ):
            if found.reached and found.items:
                reached += 1
                past = case.behaviours()
                hide = past.index[past["item"].isin(found.items)]
                rank = true_rank(shop, case.what_if(hide)._study.batch)
                beaten_by = (
                    10
                    if rival_id is None
                    else true_rank(shop, case.what_if(hide, candidate=rival)._study.batch)
                )
                assert rank > beaten_by
    assert reached >= 3


def test_a_waterfall_runs_from_the_empty_history_to_the_score(demo):
    case = demo.case(0)
    for by in ("item", "category"):
        _, bars, ends = case.waterfall(by=by).data
        assert len(bars.x) <= 10
        assert list(ends.x) == pytest.approx(
            [case.effects().empty_logit, case.effects().logit], abs=1e-4
        )


def test_viewers_at_once_get_the_answers_of_one_alone(shop_run):
    def answers(run, number):
        case = run.case(number).what_if(hide=[0])
        return case.explain(), case.attributions().fields, run.gates().trial(1 + number).change

    together, alone = canviz.open(shop_run), canviz.open(shop_run)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda number: answers(together, number), range(8)))
    assert found == [answers(alone, number) for number in range(8)]


def test_every_figure_and_table_draws_for_every_length_of_history(shop):
    for preset in PRESETS:
        case = shop.case(shop._space.case_numbers(preset)[0])
        for model in shop.models:
            assert len(case.behaviours(model)) == shop.data.cases.history_length[case.number]
            assert case.waterfall(model).data
            assert case.field_figure(model).data
        assert "<img" not in case.gate_figure().to_json()
    for view in (shop.gates(), shop.heads(), shop.attention(), shop.compare(), shop.training()):
        assert view.figure().data
        assert len(view.table())
        assert repr(view).endswith(".")
    with pytest.raises(InputError, match="DIN has no gates"):
        shop.gates("din").table()


def test_search_is_literal(shop):
    assert set(shop.cases(search="**BOLD** :red[")["name"].map(len)) > set()
    assert shop.cases(search=".*").empty
    user = shop.cases()["user"].iloc[0]
    assert set(shop.cases(search=user)["user"]) == {user}


def test_a_report_holds_only_the_chosen_cases_and_no_user_ids(shop):
    page = shop.report([4, 9])
    assert re.findall(r"<h2>Case (\d+)", page) == ["4", "9"]
    assert "secret-u" not in page
    assert shop.case(4).facts["user"].removeprefix("<b>") in shop.report([4], user_ids=True)
