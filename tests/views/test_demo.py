import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from canviz.locations import DEMO
from canviz.model import score_cases


def test_the_demo_is_small_and_rich(demo):
    result, cases = demo.evaluate(), demo.data.cases
    assert sum(path.stat().st_size for path in DEMO.rglob("*")) < 20_000_000
    assert result["cases"] >= 20_000
    assert result["users"] >= 1_000
    assert len(demo.behaviour_types) >= 2
    assert len(demo.data.schema.fields) >= 8
    assert demo.data.items["name"].is_unique
    real = ~cases.table["note"].fillna("").str.contains("cut short")
    assert {0, 1} <= set(np.sign(cases.history_length[real & (cases.history_length < 5)]))


def test_can_and_din_beat_pooling_and_the_repeat_count(demo):
    result = demo.evaluate()
    for model in ("can", "din"):
        assert demo.compare(model, "pool").difference.auc.sign == 1
        assert result["models"][model]["auc"] > result["repeat_count_rule"]["auc"]


def test_the_stated_metrics_are_those_of_the_weights(demo):
    rows = demo.data.cases.measured
    for name, stated in demo.metrics()["auc"].items():
        logits = demo.run.logits[name]
        assert stated == pytest.approx(roc_auc_score(demo.data.cases.label[rows], logits[rows]))
        found = score_cases(demo.run.model(name), demo.data, rows[::50])
        np.testing.assert_allclose(found, logits[rows[::50]], atol=1e-3)


def test_the_shuffled_control_is_alive_and_unlike_the_model(demo):
    for study in demo.attention().faithfulness.values():
        assert np.isfinite(study.randomised).mean() > 0.95  # a dead control gives NaN throughout
        assert abs(np.nanmean(study.randomised)) < 0.1


def test_only_the_saturated_model_has_a_fault(demo):
    assert [name for name, entry in demo.check()["models"].items() if entry["fault"]] == [
        "can-saturated"
    ]
    assert len(demo.training("can-saturated").deaths()) > 32
