from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score

from canviz.analysis import doctor
from canviz.analysis.attention import AttentionStudy
from canviz.analysis.dead_units import DeadUnits, behaviours_shown
from canviz.analysis.gate_ablation import Freezer, SingleGateAblation
from canviz.analysis.gate_health import GateHealth
from canviz.analysis.gate_logits import GateLogits
from canviz.analysis.gate_profile import GateProfile
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import can
from tests.support.literal import Literal
from tests.support.planted import SMALL, random_cases, random_model

DATA = random_cases(cases=300, lengths=(30, 6))
ROWS = DATA.cases.measured
EVERYTHING = DATA.batch(ROWS)
RECIPE = can.Options(kind="can").model_dump()


def forced(biases, seed=0):
    """A healthy model, but for the first unit's gates that are tied to these biases."""
    model = random_model(DATA, seed, gate_init=0.2)
    gates = model.ranker.encoders[0].gates
    for dimension, bias in biases.items():
        gates.last_weight.view(16, -1)[dimension] *= 0.1 * (abs(bias) > 1)
        gates.last_bias[dimension] = bias
    return model


def gate_findings(model):
    health = GateHealth.measure(model, DATA, ROWS)
    return list(doctor.gate_findings(health, model.capabilities, RECIPE, DEFAULT_THRESHOLDS))


@pytest.mark.parametrize("seed", range(5))
def test_forced_gates_are_all_found_with_no_false_alarm(seed):
    states = GateHealth.measure(forced({1: -5, 9: -5, 4: 5, 12: 0.4}, seed), DATA, ROWS).states()
    odd = {divmod(at, len(states) // 2): states[at] for at in np.flatnonzero(states != "graded")}
    assert odd == {
        (0, 1): "stuck_shut",
        (0, 9): "stuck_shut",
        (0, 4): "stuck_open",
        (0, 12): "constant",
    }


def test_selective_and_switching_gates_are_not_stuck():
    data = random_cases(cases=60, lengths=(200,), shortest=200)

    class Planted(LoadedRanker):
        def trace(self, batch, *edit):
            true, slot = super().trace(batch, *edit), np.arange(len(batch.behaviours)) % 200
            gate = np.full((len(slot), 16), 0.01, np.float32)
            gate[slot == 0, 0] = 0.95  # shut on 99.5% of behaviours, open on the attended one
            gate[slot % 2 == 1, 1] = 0.99
            gate[slot == 1, 2] = 0.95  # open as rarely, but where nothing looks
            attention = np.where(slot == 0, 0.2, 0.8 / 199).astype(np.float32)
            planted = replace(true.gates[0], value=gate, attention=attention)
            return replace(true, sites={"s0/gates": planted})

    health = GateHealth.measure(Planted(random_model(data).ranker), data, data.cases.measured)
    assert health.states()[:3].tolist() == ["selective", "switching", "stuck_shut"]
    assert health.states(Thresholds(stuck=0.75))[0] == "stuck_shut"


def test_shares_and_histograms_equal_a_plain_count():
    model = random_model(DATA, scale=0.7)
    health, profile = GateHealth.measure(model, DATA, ROWS), GateProfile.measure(model, DATA, ROWS)
    oracle = Literal(model.weights, DATA.schema, model.ranker.options)
    attention, gate, mask = oracle.run(*oracle.embed(EVERYTHING, 9))[1][1]
    attention, gate = attention[mask].numpy(), gate[mask].numpy()
    np.testing.assert_allclose(health.shut.reshape(2, -1)[1], (gate < 0.1).mean(0), atol=2e-3)
    np.testing.assert_allclose(
        health.open_attention.reshape(2, -1)[1], np.average(gate > 0.9, 0, attention), atol=2e-3
    )
    np.testing.assert_allclose(
        health.slope.reshape(2, -1)[1], (gate * (1 - gate)).mean(0), atol=1e-4
    )
    np.testing.assert_allclose(
        profile.value_counts[19], np.histogram(gate[:, 3], 20, (0, 1))[0], atol=1
    )
    owner = EVERYTHING.histories[1].batch_index
    assert gate[owner == profile.top_cases[19, 0, 0], 3].mean() == pytest.approx(
        max(gate[owner == case, 3].mean() for case in set(owner)), abs=1e-5
    )


def test_the_gradient_that_arrives_is_the_one_that_training_would_see():
    model = random_model(DATA, temperature=0.5)
    found = model.gate_gradients(EVERYTHING, DATA.cases.label).sum(0)
    logit = model.ranker.requires_grad_()(EVERYTHING)
    label = torch.tensor(DATA.cases.label).float()
    torch.nn.functional.binary_cross_entropy_with_logits(logit, label, reduction="sum").backward()
    np.testing.assert_allclose(
        found, torch.cat([u.gates.last_bias.grad for u in model.ranker.encoders]), atol=1e-4
    )


@pytest.mark.parametrize("residual", [False, True])
def test_freezing_equals_rescoring_with_the_gate_held(residual):
    model = random_model(DATA, scale=0.45, residual=residual)
    freezer, oracle = (
        Freezer.prepare(model, DATA, ROWS),
        Literal(model.weights, DATA.schema, model.ranker.options),
    )
    label, own, each = (
        DATA.cases.label,
        oracle.logits(EVERYTHING),
        SingleGateAblation.measure(model, DATA, ROWS).log_loss,
    )
    for gate, freeze, level in (
        (2, "shut", 0),
        (21, "open", 1),
        (7, "at its mean", None),
        (30, "at its mean", None),
    ):
        frozen = np.full(32, np.nan)
        frozen[gate] = freezer.cases.mean[gate] if level is None else level
        held, change = (
            oracle.logits(EVERYTHING, frozen=frozen),
            freezer.change(freezer.logits(np.array([gate]), freeze)),
        )
        loss = np.subtract(*(log_loss(label, 1 / (1 + np.exp(-z))) for z in (held, own)))
        assert change.auc.value == pytest.approx(
            roc_auc_score(label, held) - roc_auc_score(label, own), abs=1e-4
        )
        assert change.log_loss.value == pytest.approx(loss, abs=1e-6)
        if level is None:
            assert each[gate] == pytest.approx(loss, abs=1e-6)


def test_over_a_quarter_stuck_is_a_fault():
    assert gate_findings(forced({})) == []
    (note,) = gate_findings(forced(dict.fromkeys(range(8, 12), -6)))
    (fault,) = gate_findings(forced(dict.fromkeys(range(7, 12), -6)))
    assert (note.fault, fault.fault) == (False, True)
    assert fault.message == "5 of 16 gates in the “s0” unit are stuck shut, 4 of them in head 3."


def test_gates_that_never_moved_are_found():
    untrained = LoadedRanker(can.Options(kind="can", **SMALL).build(DATA.schema))
    assert [(f.kind, f.remedy) for f in gate_findings(untrained)] == [
        ("unmoved_gates", {"gate_rate": 0.9})
    ] * 2


def test_collapsed_attention_and_dead_units_are_found():
    def kinds(model):
        study, dead = (kind.measure(model, DATA, ROWS) for kind in (AttentionStudy, DeadUnits))
        found = [
            *doctor.attention_findings(study, DATA.schema, RECIPE, DEFAULT_THRESHOLDS),
            *doctor.dead_unit_findings(
                dead,
                behaviours_shown(DATA),
                model.capabilities,
                RECIPE,
                DEFAULT_THRESHOLDS,
            ),
        ]
        return [(finding.kind, finding.unit, *finding.remedy) for finding in found]

    model = random_model(DATA)
    assert kinds(model) == []
    model.ranker.encoders[0].attention.last.weight.mul_(50)
    model.ranker.encoders[1].gates.first.bias[:8] = -99
    assert kinds(model) == [
        ("collapsed_attention", "s0", "attention_rate"),
        ("dead_units", "s1", "gate_rate"),
    ]
    model.ranker.encoders[1].gates.first.bias[:] = -99
    model.ranker.encoders[1].attention.first.bias[:] = -99
    assert kinds(model)[1:] == [
        ("dead_units", "s1", f"{net}_rate") for net in ("attention", "gate")
    ]


def test_the_mean_before_the_sigmoid_is_not_clipped():
    model = forced({1: -400, 4: 90})
    logits = GateLogits.measure(model, DATA, ROWS)
    assert logits.mean[[1, 4]] == pytest.approx([-400, 90], abs=1)
    np.testing.assert_allclose(
        logits.mean[16:], model.trace(EVERYTHING).gates[1].logit.mean(0), atol=1e-4
    )
    assert (logits.counts[:16].sum(1) == len(EVERYTHING.histories[0])).all()


def test_a_shut_gate_is_stuck_even_where_nothing_is_attended():
    health = GateHealth.measure(forced({1: -5}), DATA, ROWS)
    nothing = np.full_like(health.shut, np.nan)
    unattended = replace(health, shut_attention=nothing, open_attention=nothing)
    assert unattended.states()[1] == "stuck_shut"
