from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from canviz.analysis.attention_heads import (
    AttentionHeadStudy,
    attention_head_effects,
    attention_heads,
    attention_maps,
    case_attention,
    key_classes,
    roles,
)
from canviz.analysis.heads import MIN_CONTRAST
from canviz.charts.case import attention_by_head, attention_map
from canviz.model import score_cases
from canviz.report.wording import model_label
from tests.support.planted import random_cases, random_model

DATA = random_cases(cases=400, lengths=(12,))
ROWS = DATA.cases.measured
CLASSES = key_classes(DATA.schema)
ROLES = [role.name for role in roles(DATA.schema)]
CATEGORY = ROLES.index("same category")


def wired(heads=(1,), sign=1):
    """A dsin whose `heads` seek their query's category, or shun it. The others look evenly."""
    model = random_model(DATA, kind="dsin", width=32, session_gap=1e9)
    encoder, layers = model.ranker.encoders[0], model.ranker.encoders[0].encoder
    for bias in (encoder.session_bias, encoder.place_bias, encoder.dimension_bias):
        bias.zero_()
    model.ranker.embeddings.tables[1][2:] = torch.eye(4, 8)  # dimensions 16 to 19 of an item
    layers.project.weight[:64] = layers.project.bias[:64] = 0
    for head in heads:
        for first, scale in ((8 * head, 5 * sign), (32 + 8 * head, 5)):  # queries, then keys
            layers.project.weight[first : first + 4, 16:20] = scale * torch.eye(4)
    return model


def test_a_head_built_to_follow_the_category_is_seen_to():
    study = AttentionHeadStudy.measure(wired(), DATA, ROWS)
    lift = dict(zip(CLASSES, study.relation_lift[1], strict=True))
    assert lift["same category"] > 2 and lift["unrelated"] < 0.01
    others = study.relation_lift[[0, 2, 3]]
    np.testing.assert_allclose(others[np.isfinite(others)], 1, atol=1e-4)
    np.testing.assert_allclose(study.distance_lift[0, :4], 1, atol=1e-4)
    length = DATA.cases.history_length
    mean_keys = np.average(length, weights=length * (length > 1))
    assert study.effective_keys[0] == pytest.approx(mean_keys, rel=1e-4)
    assert study.effective_keys[1] < mean_keys / 2


@pytest.mark.parametrize("sign", [1, -1])
def test_only_the_wired_head_is_named_and_for_the_category(sign):
    model = wired(sign=sign)
    study = AttentionHeadStudy.measure(model, DATA, ROWS)
    assert study.roles_earned(model.capabilities) == {1: CATEGORY}
    assert sign * study.effect[1, CATEGORY] > 0.2
    np.testing.assert_allclose(np.nan_to_num(study.effect[[0, 2, 3]]), 0, atol=1e-4)
    # Each control has a bar of its own, and either can deny the name, as can noise.
    for bar in ("reinitialised_bar", "regrouped_bar"):
        assert 0 < getattr(study, bar) < abs(study.effect[1, CATEGORY])
        assert not replace(study, **{bar: np.array(1.0)}).roles_earned(model.capabilities)
    assert not replace(study, error=np.abs(study.effect)).roles_earned(model.capabilities)


def test_heads_that_all_follow_the_category_earn_no_name():
    model = wired(heads=range(4))
    study = AttentionHeadStudy.measure(model, DATA, ROWS)
    assert (study.effect[:, CATEGORY] > 0.2).all()
    assert not study.roles_earned(model.capabilities)


@pytest.mark.parametrize("options", [{"kind": "bst", "layers": 2}, {"kind": "dsin"}], ids=str)
def test_random_models_are_rarely_named_though_their_heads_differ(options):
    named, unchecked = 0, 0
    for seed in range(10):
        model = random_model(DATA, seed, scale=0.7, heads=2, **options)
        study = AttentionHeadStudy.measure(model, DATA, ROWS[:200])
        named += bool(study.roles_earned(model.capabilities))
        no_control = replace(study, reinitialised_bar=np.array(MIN_CONTRAST))
        unchecked += bool(no_control.roles_earned(model.capabilities))
    assert named <= 1 and unchecked > named


def test_the_effect_and_its_error_equal_a_plain_count():
    model, rows = random_model(DATA, kind="bst", heads=2), ROWS[:200]
    users, excess = [], []
    for row in rows:
        case = DATA.batch(np.array([row]))
        (weight,) = case_attention(model, case).values()  # the candidate is the one query
        same = np.append(case.behaviours.item == case.candidate[0], False)
        if same.any():
            users.append(DATA.cases.user_code[row])
            excess.append(weight[:, 0, same].sum(1) - same.mean())
    study, mean = AttentionHeadStudy.measure(model, DATA, rows), np.mean(excess, 0)
    np.testing.assert_allclose(study.effect[:, ROLES.index("same item")], mean, atol=1e-5)
    by_user = [(excess - mean)[np.equal(users, user)].sum(0) for user in set(users)]
    error = np.linalg.norm(by_user, axis=0) / len(excess)
    np.testing.assert_allclose(study.error[:, ROLES.index("same item")], error, atol=1e-5)


def test_too_few_users_give_no_effect_and_no_name():
    model = wired()
    study = AttentionHeadStudy.measure(model, DATA, ROWS[DATA.cases.user_code[ROWS] < 9])
    assert np.isnan(study.effect).all() and not study.roles_earned(model.capabilities)


def test_a_cases_map_shows_where_the_wired_head_looks():
    case = DATA.batch(np.array([DATA.cases.history_length.argmax()]))
    maps, category = attention_maps(wired(), case), case.behaviours.item % 4
    # Each category's queries share their weight among that category, so all get the same in all.
    np.testing.assert_allclose(maps["within sessions, head 2"], 1 / 12, atol=1e-3)
    shunning = attention_maps(wired(sign=-1), case)["within sessions, head 2"]
    others = category[:, None] != category
    np.testing.assert_allclose(shunning, (others / others.sum(1)[:, None]).mean(0), atol=1e-3)
    assert np.ptp(shunning) > 0.01


def test_the_sums_equal_a_plain_count_within_sessions():
    model = random_model(DATA, kind="dsin", heads=2)
    got, due, same_moment = np.zeros((2, 2)), np.zeros(2), np.zeros(2)
    for row in ROWS[:60]:
        case = DATA.batch(np.array([row]))
        (weight,), past = case_attention(model, case).values(), case.behaviours
        assert weight.shape == (2, len(past), len(past))
        for query in range(len(past)):
            session = past.time == past.time[query]  # any two times are an hour apart
            np.testing.assert_allclose(weight[:, query, session].sum(1), 1, atol=1e-5)
            if session.sum() > 1:
                itself = np.arange(len(past)) == query
                repeats = session & ~itself & (past.item == past.item[query])
                same_moment += weight[:, query, ~itself].sum(1)
                for column, keys in enumerate((itself, repeats)):
                    got[:, column] += weight[:, query, keys].sum(1)
                    due[column] += keys.sum() / session.sum()
    study = AttentionHeadStudy.measure(model, DATA, ROWS[:60])
    assert CLASSES[:2] == ["itself", "same item"] and due.all()
    np.testing.assert_allclose(study.relation_got[:, :2], got, rtol=1e-4)
    np.testing.assert_allclose(study.relation_due[0, :2], due, rtol=1e-4)
    np.testing.assert_allclose(study.distance_got[:, 0], same_moment, rtol=1e-4)


def test_shutting_a_head_equals_zeroing_its_output_weights():
    model, zeroed = (random_model(DATA, kind="dsin") for _ in range(2))
    zeroed.ranker.encoders[0].encoder.merge.weight[:, 8:12] = 0
    before, after = score_cases(model, DATA), score_cases(zeroed, DATA)
    head = attention_heads(model.capabilities)[2]
    np.testing.assert_allclose(score_cases(model, DATA, edit=head.shut), after, atol=1e-5)
    study = AttentionHeadStudy.measure(model, DATA, ROWS)
    expected = roc_auc_score(DATA.cases.label, after) - roc_auc_score(DATA.cases.label, before)
    assert study.shut[2].auc.value == pytest.approx(expected, abs=1e-4) != 0
    most = np.abs(after - before).argmax()
    assert study.top_cases[0, 2] == most
    effect = attention_head_effects(model, DATA.batch(np.array([most])))[2]
    assert effect == pytest.approx(before[most] - after[most], abs=1e-5)
    assert AttentionHeadStudy.from_arrays(study.arrays()).shut == study.shut


def test_nearly_even_attention_is_drawn_pale_on_a_scale_from_zero():
    weight, names = np.random.default_rng(0).uniform(0.045, 0.055, (20, 20)), list("ab" * 10)
    for chart in (
        attention_map(weight, names, names),
        attention_by_head(weight, np.zeros(20), names, names),
    ):
        cells = chart.data[0]  # Plotly ignores zmin unless it is given zmax too
        assert cells.zmin == 0 and cells.zmax > 2 * weight.max()
    assert attention_map(np.eye(20), names, names).data[0].zmax == 1


def test_sentences_spell_bst_in_capitals():
    assert model_label("bst-deep") == "BST-deep"
