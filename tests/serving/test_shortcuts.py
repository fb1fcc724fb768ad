import copy
from collections import OrderedDict
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from canviz import InputError
from canviz.data.schema import UNKNOWN
from canviz.model import score_cases
from canviz.serving import replay
from canviz.serving.cache import Lookups, lru_hits
from canviz.serving.latency import time_requests
from canviz.serving.precision import FORMATS, Rounded
from canviz.serving.static_form import distil
from tests.support.literal import Literal
from tests.support.own_model import opened
from tests.support.planted import random_cases, random_model

DATA = random_cases(cases=200)
ROWS = DATA.cases.measured
EVERYTHING = DATA.batch(ROWS)


def timed(seconds):
    return replace(DATA, cases=replace(DATA.cases, table=DATA.cases.table.assign(time=seconds)))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("kind", ["can", "can-fields"])
def test_rounding_errs_as_much_as_the_real_format_and_the_same_way(name, kind):
    model = random_model(DATA, kind=kind)
    full = model.score(EVERYTHING)
    real = copy.deepcopy(model.ranker).to(FORMATS[name])(EVERYTHING).float().numpy() - full
    found = Rounded(model, name).score(EVERYTHING) - full
    assert found.std() == pytest.approx(real.std(), rel=0.25)
    assert np.corrcoef(found, real)[0, 1] > 0.7
    assert np.array_equal(model.score(EVERYTHING), full)


def test_fp16_overflows_where_bf16_does_not():
    model = random_model(DATA)
    model.ranker.tower[0].weight.mul_(1e5)
    finite = {name: np.isfinite(Rounded(model, name).score(EVERYTHING)).all() for name in FORMATS}
    assert finite == {"FP16": False, "BF16": True}


def test_latency_is_the_median_and_tail_of_what_the_clock_shows():
    now, turns = [0.0], count()

    def spiky():
        now[0] += 0.5 if next(turns) % 50 == 49 else 0.002

    def slow():
        now[0] += 1

    found = time_requests({"spiky": spiky, "slow": slow}, 200, 5, lambda: now[0])
    assert (found["spiky"].median, found["spiky"].p99, found["spiky"].runs) == pytest.approx(
        (2, 500, 200)
    )
    assert (found["slow"].runs, np.isnan(found["slow"].p99)) == (5, True)


def test_a_cut_history_equals_cases_made_with_that_limit():
    model, short = random_model(DATA), replace(DATA, cases=DATA.cases.cut_to([2, 2]))
    expected = Literal(model.weights, DATA.schema, model.ranker.options).logits(short.batch(ROWS))
    np.testing.assert_allclose(replay.cut_logits(model, DATA, ROWS, 2), expected, atol=2e-5)


@pytest.mark.parametrize("delay", [1, 1_801, 9_000, 10**7])
def test_a_delay_equals_cases_made_without_the_late_behaviours(delay):
    cases, model = DATA.cases, random_model(DATA)
    data = timed(cases.events.time[cases.stop[:, -1] - 1] + 1_800)
    arrived = np.searchsorted(cases.events.time, data.cases.time - delay, "right")
    earlier = replace(
        data, cases=replace(data.cases, stop=arrived[:, None].clip(cases.start, cases.stop))
    )
    found = replay.stale_logits(model, data, ROWS, score_cases(model, data), delay, False)
    np.testing.assert_allclose(found, score_cases(model, earlier), atol=1e-5)


def test_access_patterns_with_known_hit_rates():
    cycle = np.tile(np.arange(10), 100)
    assert (lru_hits(cycle, 9).mean(), lru_hits(cycle, 10).mean()) == (0, 0.99)
    even = np.random.default_rng(0).integers(200, size=100_000)
    assert lru_hits(even, 50).mean() == pytest.approx(50 / 200, abs=0.01)


@given(st.lists(st.integers(0, 8), min_size=1), st.integers(1, 6))
def test_hits_equal_a_plain_cache(keys, size):
    held, expected = OrderedDict(), []
    for key in keys:
        expected.append(held.pop(key, False))
        held[key] = True
        if len(held) > size:
            held.popitem(last=False)
    assert lru_hits(np.array(keys), size).tolist() == expected


def test_an_endless_cache_misses_only_an_ids_first_request():
    data = timed(np.arange(200.0)[::-1])
    lookups, codes = Lookups.of(data), data.encoded_items["item"]
    served, seen = lookups.served(data.batch(ROWS), lru_hits(lookups.keys, 10**6)), set()
    for row in ROWS[::-1]:
        case, own = data.batch(row[None]), served.behaviours.batch_index == row
        wanted = codes[[*case.candidate, *case.behaviours.item]].tolist()
        found = served.items["item"][[served.candidate[row], *served.behaviours.item[own]]]
        assert found.tolist() == [code if code in seen else UNKNOWN for code in wanted]
        seen |= set(wanted)


def test_a_negative_meets_the_same_cache_as_its_positive(shop):
    request, cases = (
        Lookups.of(shop.data).request,
        shop.data.cases.table.iloc[shop.data.cases.measured],
    )
    assert (
        cases.assign(request=request[cases.index]).groupby(["user", "time"])["request"].nunique()
        == 1
    ).all()


def test_distilling_recovers_a_table_that_is_already_static():
    model = random_model(DATA, kind="can-fields", pair_width=4, temperature=1)
    mixer = model.ranker.fields.mixer
    mixer.attention.projections[0].weight.zero_()
    mixer.gates.weight.zero_()
    mixer.gates.bias.zero_()
    student, table = distil(model, DATA, ROWS[:100])
    expected = 0.5 * mixer.attention.bias.masked_fill(
        torch.eye(len(table)) > 0, -torch.inf
    ).softmax(1)
    np.testing.assert_allclose(student.score(EVERYTHING), model.score(EVERYTHING), atol=2e-3)
    np.testing.assert_allclose(table, expected, atol=0.03)


def test_distilling_beats_the_table_that_it_starts_from(monkeypatch):
    model = random_model(DATA, kind="can-fields", pair_width=4, scale=0.5)

    def error():
        return np.abs(
            distil(model, DATA, ROWS)[0].score(EVERYTHING) - model.score(EVERYTHING)
        ).mean()

    fitted = error()
    monkeypatch.setattr("canviz.serving.static_form.RATE", 0)
    assert fitted < 0.8 * error()


@pytest.mark.parametrize(
    ("model", "check", "unchanged"),
    [
        ("can", "precision", "format == 'FP32'"),
        ("dsin", "history", "length == 6"),
        ("can", "stale", "delay_seconds == 0 and model == 'can'"),
    ],
)
def test_a_check_shows_no_change_where_there_is_none_and_some_elsewhere(
    family, model, check, unchanged
):
    result = family.launch(model).check(check)
    assert result.table().query(unchanged)["auc_change"].tolist() == pytest.approx([0], abs=1e-4)
    assert result.table()["auc_change"].abs().max() > 0
    assert result.figure().data
    assert ("CAN-aged, trained with random delay" in result.verdict()) == (check == "stale")


def test_the_static_form_is_tested_on_other_users_than_it_was_fitted_on(family, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "canviz.serving.static_form.distil", lambda *given: seen.append(given[2]) or distil(*given)
    )
    monkeypatch.setattr(
        "canviz.launch.numerics.score_cases",
        lambda *given: seen.append(given[2]) or score_cases(*given),
    )
    assert family.launch("can-fields").check("static").figure().data
    fitted, tested = (set(family.data.cases.user_code[rows]) for rows in seen[:2])
    assert fitted and tested and not fitted & tested


def test_the_cache_check_counts_memory_and_hits_more_as_it_grows(family):
    table = family.launch("din").check("cache").table()
    assert table["hit_rate"].is_monotonic_increasing
    assert table["hit_rate"].iloc[0] < 0.2 < 0.8 < table["hit_rate"].iloc[-1]
    assert (table["memory_mb"] * 1e6 / table["ids"]).between(4 * 4, 4 * 8).all()


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("stale", "needs a timestamp"),
        ("cache", "was not trained by canviz"),
        ("speed", "no check 'speed'"),
    ],
)
def test_a_check_whose_inputs_are_missing_says_so(check, message):
    with pytest.raises(InputError, match=message):
        opened().launch().check(check)
