"""What every model promises of its sites. A new kind is tested here without being named."""

import numpy as np
import pytest

from canviz.analysis.gate_health import GateHealth
from canviz.arrays import logit_of
from canviz.capabilities import Capabilities, GateSite, HiddenSite, SelfAttentionSite
from canviz.model import UNCHANGED, GateTrace, Intervention, Model, Trace
from canviz.nn.models import KINDS
from tests.support.planted import random_cases, random_model

DATA = random_cases()
BATCH = DATA.batch(np.arange(12))


@pytest.mark.parametrize("rows", [np.arange(12), np.array([0])], ids=["mixed", "empty history"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_site_that_a_model_lists_is_traced_as_its_type_says(kind, rows):
    model, batch = random_model(DATA, kind=kind), DATA.batch(rows)
    sites = model.capabilities.sites
    trace = model.trace(batch, also=sites)
    assert sorted(trace.sites) == sorted(site.name for site in sites)
    np.testing.assert_allclose(trace.logit, model.score(batch), atol=1e-5)
    for site in sites:
        count = len(batch if site.sequence is None else batch.histories[site.sequence])
        if isinstance(site, GateSite):
            assert trace.sites[site.name].value.shape == (count, len(site.fields))
        elif isinstance(site, HiddenSite):
            assert trace.array(site).shape == (count, site.width)
        elif isinstance(site, SelfAttentionSite):
            assert trace.array(site).shape[:2] == (len(batch), site.heads)
            np.testing.assert_allclose(trace.array(site).sum(-1), 1, atol=1e-5)


def test_an_intervention_changes_the_site_that_it_names_and_no_other():
    model = random_model(DATA)
    before = model.trace(BATCH)
    after = model.trace(BATCH, {"s1/gates": Intervention(bias_shift=2)})
    assert np.array_equal(after.gates[0].value, before.gates[0].value)
    np.testing.assert_allclose(after.gates[1].logit, before.gates[1].logit + 2, atol=1e-5)
    with pytest.raises(ValueError, match="no site called 's2/gates'"):
        model.score(BATCH, {"s2/gates": Intervention(bias_shift=2)})


def test_an_analysis_applies_to_any_model_with_a_site_of_its_type():
    class Mixture(Model):
        """Gates on each case, as in MMoE, that never choose the third expert."""

        site = GateSite("click", "gates", fields=("a", "b", "c"), experts=True)
        capabilities = Capabilities("mixture", "Three experts", (site,), rescores=False)

        def trace(self, batch, edit=UNCHANGED, also=()):
            value = np.where(batch.rows[:, None] % 2, [0.98, 0.01, 0.01], [0.01, 0.98, 0.01])
            gates = GateTrace(np.arange(len(batch)), np.ones(len(batch)), value, logit_of(value))
            return Trace(np.zeros(len(batch)), {self.site.name: gates})

    assert GateHealth.applies(Mixture.capabilities)
    states = GateHealth.measure(Mixture(), DATA, DATA.cases.measured).states()
    assert states.tolist() == ["switching", "switching", "stuck_shut"]
