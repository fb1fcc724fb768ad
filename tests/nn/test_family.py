import numpy as np
import pytest
import torch
from torch.nn import functional as F

from canviz.analysis.fields import field_site
from canviz.capabilities import TermSite
from canviz.model import frozen_at, second_target
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import model_options
from canviz.nn.tracer import Tracer
from tests.support.literal_family import LiteralFamily
from tests.support.planted import random_cases, random_model

DATA = random_cases()
ROWS = np.arange(12)
LONGEST = DATA.batch(DATA.cases.history_length.argmax()[None])
FIELDS = {"kind": "can-fields", "pair_width": 8}
SHAPES = [
    FIELDS,
    FIELDS | {"shared_projection": True, "pair_bias": False, "fusion": "concat", "temperature": 1},
    FIELDS | {"feature_age": True},
    {"kind": "can-micro"},
    {"kind": "dien"},
    {"kind": "dsin"},
    {"kind": "deepfm", "pair_width": 4},
    {"kind": "xdeepfm", "pair_width": 4, "cin": (3, 2, 2)},
    {"branch": "din", "base": "dcn"},
    {"branch": "gru", "base": "fibinet", "pair_width": 4},
    {"second_target": True, "feature_age": True, "temperature": 0.5},
]
each_shape = pytest.mark.parametrize("options", SHAPES, ids=str)


def pair(options):
    model = random_model(DATA, **options)
    return model, LiteralFamily(model.weights, DATA.schema, model.ranker.options)


@each_shape
def test_a_batch_matches_the_formula_for_each_case_alone(options):
    (model, oracle), delay = pair(options), np.resize([0, 3, 100, 90_000], len(ROWS)).astype(float)
    sites = [field_site(model.capabilities)] if model.capabilities.attended_fields else []
    trace = model.trace(DATA.batch(ROWS, None, delay), also=sites)
    for row in ROWS:
        case = DATA.batch(ROWS[[row]], None, delay[[row]])
        assert trace.logit[row] == pytest.approx(oracle.case(case), abs=5e-5)
        if oracle.seen["attention"]:
            found = np.concatenate([site.weight for site in model.trace(case).attention])
            np.testing.assert_allclose(found, oracle.seen["attention"], atol=1e-5)
        if "pairs" in oracle.seen:
            np.testing.assert_allclose(
                trace.array(sites[0])[row, 0], oracle.seen["pairs"], atol=1e-5
            )
            found = [gates.value[row] for gates in trace.gates]
            np.testing.assert_allclose(found, oracle.seen["gates"], atol=1e-5)


@each_shape
def test_subsets_and_other_candidates_equal_the_formula(options):
    (model, oracle), random = pair(options), np.random.default_rng(0)
    for case in (LONGEST, DATA.batch(ROWS[:1])):
        keep = random.random((4, len(case.behaviours))) < [[0], [0.3], [0.7], [1]]
        found = model.score_candidates(case, np.arange(len(DATA.items)), keep)
        np.testing.assert_allclose(
            model.rescore(case, keep), found[:, case.candidate[0]], atol=1e-5
        )
        for subset, item in enumerate(random.integers(len(DATA.items), size=4)):
            edited = case.variants(keep[[subset]], np.array([item]))
            assert found[subset, item] == pytest.approx(oracle.case(edited), abs=5e-5)


@each_shape
def test_saved_weights_load_and_attributions_add_up(options):
    model = random_model(DATA, **options)
    loaded = LoadedRanker.from_weights(DATA.schema, model.ranker.options, model.weights)
    found, logit = loaded.attribute(LONGEST), model.score(LONGEST)[0]
    total = sum(found.fields.values()) + found.dimensions.sum()
    assert total - found.error == pytest.approx(logit - found.baseline_logit, abs=1e-4)
    assert abs(found.error) < 0.05


def test_the_second_target_has_its_own_gates_and_the_same_attention():
    model, oracle = pair({"second_target": True})
    first, second = model.trace(LONGEST), second_target(model).trace(LONGEST)
    assert second.logit[0] == pytest.approx(oracle.case(LONGEST, second=True), abs=2e-5)
    assert np.array_equal(first.attention[0].weight, second.attention[0].weight)
    assert np.abs(first.gates[0].value - second.gates[0].value).mean() > 0.05


def test_a_pair_effect_is_the_logit_lost_by_cutting_that_link():
    model, oracle = pair(FIELDS)
    effects = model.ablate(DATA.batch(ROWS), field_site(model.capabilities))
    for row, link in ((3, (0, 1)), (3, (1, 0)), (7, (6, 2)), (0, (4, 7))):
        case = DATA.batch(ROWS[[row]])
        expected = oracle.case(case) - oracle.case(case, cut=link)
        assert effects[row][link] == pytest.approx(expected, abs=1e-5)
    assert np.abs(effects).max() > 1e-3


def test_a_co_action_effect_is_the_logit_lost_without_that_term():
    model, oracle = pair({"kind": "can-micro"})
    effects = model.ablate(LONGEST, *model.capabilities.of_type(TermSite))
    for term in ((0, 0), (2, 1), (len(effects) - 1, 2)):
        expected = oracle.case(LONGEST) - oracle.case(LONGEST, dropped=term)
        assert effects[term] == pytest.approx(expected, abs=1e-5)


def test_a_frozen_field_gate_equals_weights_that_hold_it():
    model, oracle = pair(FIELDS)
    oracle.w["fields.mixer.gates.weight"][2] = 0
    oracle.w["fields.mixer.gates.bias"][2] = 0
    level = np.tile(np.where(np.arange(8) == 2, 0.5, np.nan), len(model.capabilities.gates))
    found = model.score(LONGEST, frozen_at(model.capabilities, level))
    assert found[0] == pytest.approx(oracle.case(LONGEST), abs=1e-5)
    assert abs(found[0] - model.score(LONGEST)[0]) > 1e-4


@pytest.mark.parametrize("options", SHAPES[-3:-1], ids=str)
def test_freezing_through_the_tower_alone_equals_a_full_pass(options):
    model, batch = random_model(DATA, **options), DATA.batch(ROWS)
    level = np.where(np.arange(32) % 3, np.nan, 0.9)
    expected = model.score(batch, frozen_at(model.capabilities, level))
    np.testing.assert_allclose(model.freezable([batch]).logits(level), expected, atol=2e-5)


def test_the_auxiliary_loss_tells_the_next_behaviour_from_another():
    (model, oracle), batch = pair({"kind": "dien", "auxiliary_weight": 1}), DATA.batch(ROWS)
    tracer = Tracer()
    model.ranker.train()(batch, tracer)
    found = tracer.losses[0]
    _, _, padded, masks = oracle.embed(batch)
    histories = [b[mask] for b, mask in zip(padded[0], masks[0], strict=True) if mask.any()]
    following, losses, first = torch.cat(histories)[1:], [], 0
    for b in histories:
        for step, h in enumerate(oracle.gru("sequences.0.encoder", b)[:-1]):
            other = following[first + step - len(following) // 2]
            losses.append(-F.logsigmoid(h @ b[step + 1]) - torch.log(1 - torch.sigmoid(h @ other)))
        first += len(b)
    assert float(found) == pytest.approx(float(np.mean(losses)), abs=1e-5)


def test_fields_start_at_their_own_scale_prior_and_gate():
    data = random_cases(items=400)
    shape = model_options({"kind": "can-fields", "pair_prior": [("device", "item", 3.0)]})
    model = LoadedRanker(shape.build(data.schema))
    item, category = (table[2:].std().item() for table in model.ranker.embeddings.tables[:2])
    assert (item, category) == pytest.approx((0.3, 0.15), rel=0.25)
    site = field_site(model.capabilities)
    trace = model.trace(data.batch(np.arange(40)), also=[site])
    assert trace.array(site)[:, 0, site.fields.index("device"), 0].min() > 0.6
    assert np.mean([gates.value for gates in trace.gates]) == pytest.approx(0.2, abs=0.02)
