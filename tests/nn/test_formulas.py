import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from canviz.model import Intervention, at_each, score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import can
from canviz.nn.tracer import Tracer
from tests.support.literal import Literal
from tests.support.planted import SMALL, random_cases, random_model

DATA = random_cases()
EVERYTHING = DATA.batch(np.arange(len(DATA.cases)))
SHAPES = [
    *({"heads": heads} for heads in (1, 2, 4, 8)),
    {"heads": 3, "width": 24, "hidden": 12},
    {"residual": True, "temperature": 0.3},
    {"positions": False, "activation": "dice"},
    {"kind": "din"},
    {"kind": "din", "softmax": False},
    {"kind": "din", "softmax": False, "activation": "dice"},
    {"kind": "pool"},
]
each_shape = pytest.mark.parametrize("options", SHAPES, ids=str)


def literal(model):
    return Literal(model.weights, DATA.schema, model.ranker.options)


@each_shape
@pytest.mark.parametrize("padding", [0, 300])
def test_matches_the_literal_formula_however_much_that_is_padded(options, padding):
    model = random_model(DATA, **options)
    oracle = literal(model)
    logit, expected = oracle.run(*oracle.embed(EVERYTHING, padding))
    trace = model.trace(EVERYTHING)
    np.testing.assert_allclose(trace.logit, logit, atol=2e-5)
    assert len(trace.attention) == (0 if options.get("kind") == "pool" else len(expected))
    assert len(trace.gates) == sum(gate is not None for _, gate, _ in expected)
    for found, (attention, _, mask) in zip(trace.attention, expected, strict=False):
        np.testing.assert_allclose(found.weight, attention[mask], atol=1e-5)
    for found, (_, gate, mask) in zip(trace.gates, expected, strict=False):
        np.testing.assert_allclose(found.value, gate[mask], atol=1e-5)


def test_gradients_match_the_literal_formula():
    model = random_model(DATA, residual=True)
    oracle = literal(model)
    for weight in oracle.w.values():
        weight.requires_grad_()
    oracle.run(*oracle.embed(EVERYTHING))[0].sum().backward()
    model.ranker.requires_grad_()(EVERYTHING).sum().backward()
    for name, weight in model.ranker.named_parameters():
        np.testing.assert_allclose(weight.grad, oracle.w[name].grad, atol=1e-4, err_msg=name)


@given(
    st.sampled_from(SHAPES), st.lists(st.integers(0, len(DATA.cases) - 1), min_size=1, max_size=9)
)
def test_batch_mates_do_not_move_a_score(options, rows):
    model = random_model(DATA, **options)
    found = model.trace(DATA.batch(np.array(rows))).logit
    np.testing.assert_allclose(found, model.trace(EVERYTHING).logit[rows], atol=1e-5)


@each_shape
def test_half_precision_moves_a_score_only_by_rounding(options):
    model = random_model(DATA, **options)
    half = copy.deepcopy(model.ranker).half()(EVERYTHING)
    assert half.dtype == torch.float16
    np.testing.assert_allclose(half.float(), model.trace(EVERYTHING).logit, atol=0.01)


def test_an_empty_history_yields_the_fallback_and_no_attention():
    model = random_model(DATA)
    empty = DATA.batch(np.array([0]))
    pooled = model.ranker.pool(model.ranker.embed(empty), Tracer())
    for encoder, output in zip(model.ranker.encoders, pooled, strict=True):
        assert torch.equal(output[0], encoder.fallback)
    assert [len(site.weight) for site in model.trace(empty).attention] == [0, 0]


@pytest.mark.parametrize(("start", "temperature"), [(0.2, 1), (0.1, 0.2), (0.7, 3)])
def test_gates_start_where_the_recipe_says(start, temperature):
    shape = can.Options(kind="can", gate_init=start, temperature=temperature)
    gate = LoadedRanker(shape.build(DATA.schema)).trace(EVERYTHING).gates[0].value
    assert np.abs(gate - start).max() < 0.04


def test_heads_must_divide_the_sizes():
    with pytest.raises(ValidationError, match="3 heads do not divide width 64"):
        can.Options(kind="can", heads=3)


def test_every_head_holds_the_same_mix_of_fields():
    fields = np.reshape(
        can.Options(kind="can").build(DATA.schema).capabilities.gates[0].fields, (4, 16)
    )
    assert (fields == fields[0]).all()
    assert set(fields[0]) == {"item", "category", "tags"}


@each_shape
def test_subsets_and_other_candidates_equal_a_full_pass(options):
    model, random = random_model(DATA, **options), np.random.default_rng(0)
    candidates = np.arange(len(DATA.items))
    for number in range(8):
        case = DATA.batch(np.array([number]))
        keep = random.random((4, len(case.behaviours))) < [[0], [0.3], [0.7], [1]]
        found = model.score_candidates(case, candidates, keep)
        np.testing.assert_allclose(
            model.rescore(case, keep), found[:, case.candidate[0]], atol=1e-5
        )
        for subset, item in zip(range(4), random.choice(candidates, 4), strict=True):
            edited = case.keep(keep[subset])
            edited.candidate[0] = item
            assert found[subset, item] == pytest.approx(literal(model).logits(edited)[0], abs=2e-5)


def test_hiding_an_overwhelming_behaviour_does_not_underflow():
    model = random_model(DATA)
    model.ranker.encoders[0].attention.last.weight.mul_(2_000)
    case = DATA.batch(np.array([np.argmax(DATA.cases.history_length)]))
    keep = ~np.eye(len(case.behaviours), dtype=bool)
    expected = [literal(model).logits(case.keep(row))[0] for row in keep]
    np.testing.assert_allclose(model.rescore(case, keep), expected, atol=1e-3)


def test_an_intervention_equals_changed_weights_and_leaves_the_model_alone():
    model = random_model(DATA)
    before = score_cases(model, DATA)
    edit = at_each(model.capabilities.gates, Intervention(temperature=2, bias_shift=1))
    found = score_cases(model, DATA, edit=edit)
    weights = {k: v + 2 * k.endswith("gates.last_bias") for k, v in model.weights.items()}
    oracle = Literal(weights, DATA.schema, can.Options(kind="can", temperature=2, **SMALL))
    np.testing.assert_allclose(found, oracle.logits(EVERYTHING), atol=2e-5)
    model.shuffled(0)
    assert np.array_equal(score_cases(model, DATA), before)
