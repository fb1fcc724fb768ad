from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from captum.attr import ShapleyValueSampling

from canviz.analysis.attention import AttentionStudy, relation_classes
from canviz.analysis.effects import measure_effects
from canviz.analysis.faithfulness import Faithfulness
from canviz.analysis.shapley import shapley_values
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import model_options
from canviz.nn.options import dimension_fields
from canviz.training.loop import fit
from tests.support.literal import Literal
from tests.support.planted import SMALL, joined, loaded, prepared_rows, random_cases, random_model

DATA = random_cases(lengths=(14, 6))
KINDS = [{"kind": "can"}, {"kind": "din"}, {"kind": "din", "softmax": False}, {"kind": "pool"}]
each_kind = pytest.mark.parametrize("options", KINDS, ids=str)


def case_of_length(length):
    return DATA.batch(np.array([np.abs(DATA.cases.history_length - length).argmin()]))


def with_oracle(options):
    model = random_model(DATA, **options)
    return model, Literal(model.weights, DATA.schema, model.ranker.options)


@each_kind
@pytest.mark.parametrize("length", [0, 2, 18])
def test_removal_equals_real_rescoring(options, length):
    (model, oracle), case = with_oracle(options), case_of_length(length)
    effects, past = measure_effects(model, case), case.behaviours.item

    def loss(hidden):
        return (oracle.logits(case) - oracle.logits(case.keep(~hidden)))[0]

    assert effects.removal == pytest.approx(
        [loss(row) for row in np.eye(len(past), dtype=bool)], abs=1e-5
    )
    assert effects.item_removal == pytest.approx(
        [loss(past == item) for item in effects.items], abs=1e-5
    )
    assert effects.logit - effects.empty_logit == pytest.approx(loss(past >= 0), abs=1e-5)


@each_kind
def test_shapley_values_equal_the_mean_over_every_order(options):
    (model, oracle), case = with_oracle(options), case_of_length(4)
    orders = [np.argsort(order) for order in permutations(range(4))]
    expected = np.mean(
        [
            np.diff([oracle.logits(case.keep(turn < n))[0] for n in range(5)])[turn]
            for turn in orders
        ],
        0,
    )
    found = shapley_values(model, case)
    assert found.exact
    assert found.values == pytest.approx(expected, abs=1e-5)


@each_kind
@pytest.mark.parametrize("length", [0, 7, 18])
def test_shapley_values_sum_to_the_gap_and_repeat_with_a_seed(options, length):
    (model, oracle), case = with_oracle(options), case_of_length(length)
    found, nothing = shapley_values(model, case), np.zeros(len(case.behaviours), bool)
    gap = oracle.logits(case) - oracle.logits(case.keep(nothing))
    assert found.values.sum() == pytest.approx(gap[0], abs=1e-5)
    assert np.array_equal(found.values, shapley_values(model, case).values)


def test_the_stated_sampling_error_is_the_real_one():
    model, case = random_model(DATA), case_of_length(10)
    exact, scaled = shapley_values(model, case).values, []
    for seed in range(20):
        found = shapley_values(model, case, seed, permutations=100)
        errors = [found.total(np.array([i]))[1] for i in range(len(exact))]
        scaled.append((found.values - exact) / errors)
    assert np.std(scaled) == pytest.approx(1, abs=0.2)


def test_shapley_values_agree_with_captum():
    (model, oracle), case = with_oracle({}), case_of_length(18)
    static, t, behaviours, _ = oracle.embed(case)

    def forward(keep):
        masks = keep.bool().split([len(history) for history in case.histories], 1)
        many = [x.expand(len(keep), *x.shape[1:]) for x in (static, t, *behaviours)]
        return oracle.run(many[0], many[1], many[2:], masks)[0]

    torch.manual_seed(0)
    ones = torch.ones(1, len(case.behaviours))
    expected = ShapleyValueSampling(forward).attribute(
        ones, n_samples=600, perturbations_per_eval=20
    )[0]
    found = shapley_values(model, case, permutations=2_000).values
    assert np.abs(found - expected.numpy()).max() < 0.15 * np.abs(found).max()


@each_kind
@pytest.mark.parametrize("length", [0, 12])
def test_integrated_gradients_match_a_plain_integral(options, length):
    (model, oracle), case = with_oracle(options), case_of_length(length)
    found = model.attribute(case)
    static, t, behaviours, masks = oracle.embed(case)
    steps = (torch.arange(2_000, dtype=torch.float64) + 0.5) / 2_000
    ends = [static, t, *behaviours]
    path = [(steps.view(-1, *[1] * (x.ndim - 1)) * x).requires_grad_() for x in ends]
    oracle.run(path[0], path[1], path[2:], [m.expand(2_000, -1) for m in masks])[0].sum().backward()
    expected = [(x.grad.mean(0) * end[0]).numpy() for x, end in zip(path, ends, strict=True)]
    real = np.vstack([e[mask[0].numpy()] for e, mask in zip(expected[2:], masks, strict=True)])
    np.testing.assert_allclose(found.dimensions, real, atol=3e-3)
    heads = getattr(model.ranker.options, "heads", 1)
    of_category = np.array(dimension_fields(DATA.schema, SMALL["width"], heads)) == "category"
    assert found.fields["category"] == pytest.approx(expected[1][of_category].sum(), abs=5e-3)
    assert found.fields["age"] == pytest.approx(expected[0][-1], abs=5e-3)
    total = sum(found.fields.values()) + found.dimensions.sum()
    assert total - found.error == pytest.approx(
        oracle.logits(case)[0] - found.baseline_logit, abs=1e-4
    )


@pytest.fixture(scope="module")
def partners(tmp_path_factory):
    rows = joined(prepared_rows(rows=20_000, items=20))
    return loaded(tmp_path_factory.mktemp("partners"), rows, user_id=False).splits


@pytest.fixture(scope="module", params=["can", "din"])
def learned(request, partners):
    recipe = model_options(
        {"kind": request.param, "width": 32, "hidden": 32, "tower": (64, 32), "epochs": 10}
    )
    return LoadedRanker(
        fit(partners.train, partners.validation, recipe, 0, torch.device("cpu")).ranker
    )


def test_a_planted_cause_ranks_first(partners, learned):
    data, first = partners.test, []
    number = data.items["id"].str[1:].astype(int).to_numpy()
    for row in np.flatnonzero(data.cases.history_length >= 4)[:400]:
        case = data.batch(np.array([row]))
        cause = number[case.behaviours.item] == number[case.candidate[0]] ^ 1
        if cause.sum() == 1:
            measures = measure_effects(learned, case).removal, shapley_values(learned, case).values
            first.append([cause[values.argmax()] for values in measures])
    assert len(first) > 100
    assert (np.mean(first, axis=0) >= 0.9).all()


def test_trust_checks_tell_real_attention_from_unrelated_attention(partners, learned):
    data = partners.test
    rows = data.cases.measured[data.cases.label == 1][:400]
    study = Faithfulness.measure(learned, data, rows)
    assert study.top_agrees.mean() > 3 * study.chance.mean()
    by_effect, by_attention, _, at_random = study.deletion[:, 1]
    assert by_effect >= by_attention > 2 * at_random
    assert np.isfinite(study.randomised).mean() > 0.9
    assert abs(np.nanmean(study.randomised)) < 0.25

    class Misreporting(LoadedRanker):
        def trace(self, batch, *edit):
            true, random = super().trace(batch, *edit), np.random.default_rng(len(batch.behaviours))
            noise = {
                name: replace(site, weight=random.random(len(site.weight)))
                for name, site in true.sites.items()
                if name.endswith("attention")
            }
            return replace(true, sites=true.sites | noise)

    assert Faithfulness.measure(Misreporting(learned.ranker), data, rows).top_agrees.mean() < 0.3


def test_attention_sums_equal_a_plain_count():
    model = random_model(DATA)
    study = AttentionStudy.measure(model, DATA, DATA.cases.measured)
    got, due, newest, tops = 0, 0, 0, []
    category = DATA.items["category"].to_numpy()
    for row in DATA.cases.measured:
        case = DATA.batch(np.array([row]))
        history, attention = case.histories[0], model.trace(case).attention[0].weight
        if len(history) >= 5:
            candidate = case.candidate[0]
            own = (category[history.item] == category[candidate]) & (history.item != candidate)
            own &= [
                not set(DATA.item_fields["tags"][i].split("|"))
                & set(DATA.item_fields["tags"][candidate].split("|"))
                for i in history.item
            ]
            got, due = got + attention[own].sum(), due + own.mean()
            newest += attention[history.position == 0].sum()
            tops.append(attention.max())
    column = relation_classes(DATA.schema).index("same category")
    assert (study.relation_got[0, column], study.relation_due[0, column]) == pytest.approx(
        (got, due)
    )
    assert (study.position_got[0, 0], study.top_share_sum[0]) == pytest.approx((newest, sum(tops)))
