import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from canviz.analysis.attention_heads import (
    AttentionHeadStudy,
    attention_head_effects,
    attention_heads,
    case_attention,
    key_classes,
)
from canviz.model import score_cases
from tests.support.planted import random_cases, random_model

DATA = random_cases(cases=400, lengths=(12,))
ROWS = DATA.cases.measured
CLASSES = key_classes(DATA.schema)


def wired():
    """A dsin whose head 1 looks for its query's category, and whose other heads look evenly."""
    model = random_model(DATA, kind="dsin", width=32, session_gap=1e9)
    encoder, layers = model.ranker.encoders[0], model.ranker.encoders[0].encoder
    for bias in (encoder.session_bias, encoder.place_bias, encoder.dimension_bias):
        bias.zero_()
    model.ranker.embeddings.tables[1][2:] = torch.eye(4, 8)  # dimensions 16 to 19 of an item
    layers.project.weight[:64] = layers.project.bias[:64] = 0
    for first in (8, 40):  # head 1's queries, then its keys
        layers.project.weight[first : first + 4, 16:20] = 5 * torch.eye(4)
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
