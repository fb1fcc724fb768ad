"""Which cases a list holds, and in what order."""

import pytest

import canviz
from canviz.report.wording import in_order


def test_a_search_tells_a_user_from_an_item(demo):
    everything = demo.cases()
    for search, column in (("1313", "user"), ("Household 1313", "user"), ("item 1313", "item")):
        found = demo.cases(search=search)
        assert len(found) and found.index.equals(everything.query(f"{column} == '1313'").index)
    assert "of the item with id" in demo.case_list(search="1313").headline().text()


def test_a_name_that_starts_with_the_word_for_a_user_is_still_a_name(demo):
    found = demo.cases(search="household cl")
    assert found["user"].nunique() > 30
    assert demo.case_list(search="household nobody").verdict().startswith("0 cases matching")


@pytest.mark.parametrize("preset", ["Worth reading", "Typical"])
def test_a_first_list_has_every_case_and_starts_with_both_outcomes(demo, preset):
    table = demo.cases(preset)
    assert sorted(table.index) == demo.data.cases.measured.tolist()
    assert 0.3 <= table["label"][:50].mean() <= 0.7


def test_the_first_list_starts_with_the_featured_cases_and_repeats_no_user(demo):
    table = demo.cases("Worth reading")[:200]
    assert table.index[:3].tolist() == list(demo.featured().values())
    assert table["user"].is_unique and table["history"].min() > 0


def test_a_list_sorts_by_any_column_and_its_ends_meet(demo):
    cases = demo.case_list(search="banana")
    assert cases.sorted_by("user").table()["user"].astype(int).is_monotonic_increasing
    assert cases.sorted_by("-din_score").table()["din_score"].is_monotonic_decreasing
    picked = demo.case_list().only([9, 3, 5])
    assert [picked.after(number) for number in (9, 3, 5)] == [3, 5, 9]
    assert "2 of 3" in picked.steps(3).text()
    with pytest.raises(canviz.InputError, match="no column"):
        cases.sorted_by("nonsense")


def test_amounts_are_in_order_of_size(demo):
    incomes = demo.case(0).panels().field_choices()["income"][1]
    assert incomes[:2] == ["Under 15K", "15-24K"] and incomes[-1] == "250K+"
    names = ["B: over 20", "B: 5 to 20", "B: under 5", "A: none", "A: 1,200", "A: 90"]
    assert in_order(names) == [names[n] for n in (2, 1, 0, 5, 4, 3)]


def test_the_candidate_is_no_rival_and_no_edit(demo):
    case = demo.case(4)
    assert not case.what_if(candidate=case.candidate["id"]).edits
    with pytest.raises(canviz.InputError, match="its own rival"):
        case.counterfactual(rival=case.candidate["id"])
