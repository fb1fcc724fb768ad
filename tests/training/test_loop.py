import numpy as np
import pytest
import torch

from canviz.errors import InputError
from canviz.metrics import auc
from canviz.model import score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import can, model_options
from canviz.training.checks import choose_device
from canviz.training.loop import _warm_up, fit
from canviz.training.recipe import load_recipe
from canviz.training.stepper import Stepper
from tests.support.planted import SMALL, loaded, shop_items, shop_log


@pytest.fixture(scope="module")
def splits(tmp_path_factory):
    return loaded(tmp_path_factory.mktemp("log"), shop_log(), shop_items(), history=10).splits


def trained(splits, seed=0, device="cpu", **options):
    recipe = model_options({"kind": "can", "epochs": 2} | SMALL | options)
    return fit(splits.train, splits.validation, recipe, seed, torch.device(device))


def scores(splits, fitted):
    return score_cases(LoadedRanker(fitted.ranker), splits.test)


def gradients(splits, **options):
    torch.manual_seed(0)
    recipe = can.Options(kind="can", **SMALL | options)
    ranker = recipe.build(splits.train.schema)
    Stepper(ranker, splits.train, np.random.default_rng(0)).step(np.arange(4_000, 5_000), 1)
    return {name: weight.grad for name, weight in ranker.named_parameters()}


@pytest.mark.parametrize(
    "options",
    [{}, {"kind": "din", "activation": "dice", "softmax": False}, {"kind": "pool"}],
    ids=str,
)
def test_each_model_learns_a_planted_taste(splits, options):
    assert (
        auc(splits.test.cases.label, scores(splits, trained(splits, epochs=10, **options))) > 0.75
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_training_on_cuda_learns_and_returns_weights_for_the_cpu(splits):
    assert (
        auc(splits.test.cases.label, scores(splits, trained(splits, device="cuda", epochs=10)))
        > 0.75
    )


def test_a_seed_reproduces_a_model(splits):
    first, again, other = (scores(splits, trained(splits, seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other, atol=1e-3)


def test_early_stopping_keeps_the_best_check(splits):
    fitted = trained(splits, epochs=60, patience=2)
    checks = [(r["validation_auc"], r["step"]) for r in fitted.records if "validation_auc" in r]
    assert max(checks) == checks[-3]
    assert fitted.records[-1]["epoch"] < 60
    kept = score_cases(LoadedRanker(fitted.ranker), splits.validation)
    assert (auc(splits.validation.cases.label, kept), fitted.best_step) == pytest.approx(
        max(checks)
    )


def test_accumulated_batches_equal_one_large_batch(splits, monkeypatch):
    monkeypatch.setattr("canviz.training.stepper.BEHAVIOURS_PER_PASS", 10**9)
    whole, parts = (
        gradients(splits, batch_size=1_000),
        gradients(splits, batch_size=150, accumulation=7),
    )
    for name in whole:
        np.testing.assert_allclose(parts[name], whole[name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize("cosine_decay", [True, False])
def test_the_optimiser_steps_at_each_groups_rate_and_decay(splits, monkeypatch, cosine_decay):
    rates, decays, step = [], set(), torch.optim.AdamW.step

    def noting(optimiser):
        rates.append(sorted(group["lr"] for group in optimiser.param_groups))
        decays.update(group["weight_decay"] for group in optimiser.param_groups)
        step(optimiser)

    _warm_up(torch.device("cpu"))  # it has an optimiser too
    monkeypatch.setattr(torch.optim.AdamW, "step", noting)
    trained(splits, patience=0, learning_rate=0.02, weight_decay=0.125, cosine_decay=cosine_decay)
    cosine = np.cos(np.arange(len(rates)) / len(rates) * np.pi / 2) ** 2
    attention, gates, embeddings, tower = 0.002, 0.006, 0.02, 0.02
    expected = np.outer(
        cosine if cosine_decay else np.ones(len(rates)), [attention, gates, embeddings, tower]
    )
    assert len(rates) > 10 and decays == {0.125}
    np.testing.assert_allclose(rates, expected)


def test_gate_rescue_scales_only_the_gates_gradient(splits):
    plain, rescued = gradients(splits), gradients(splits, gate_rescue=True)
    name = "sequences.0.gates.last_bias"
    np.testing.assert_allclose(rescued[name] / plain[name], 1 + 0.5 * (1 - 0.5), atol=0.01)
    assert torch.equal(rescued["tower.0.weight"], plain["tower.0.weight"])


def test_a_penalty_keeps_gates_off_the_ends(splits):
    def saturated(**options):
        last = trained(splits, gate_rate=10, **options).records[-1]
        return (last["gate_shut"] + last["gate_open"]).mean()

    assert saturated(gate_penalty=0.01) < 0.05 < 0.5 < saturated()


def test_the_fallback_is_trained_by_emptying_histories(splits):
    assert gradients(splits, history_dropout=0.1)["sequences.1.fallback"].abs().max() > 0
    assert gradients(splits, history_dropout=0)["sequences.1.fallback"].abs().max() == 0


def test_an_unusable_device_is_named():
    with pytest.raises(InputError, match="'cuda:99' cannot be used"):
        choose_device("cuda:99")


def test_a_device_without_doubles_is_refused():
    with pytest.raises(InputError, match=r"'mps' cannot be used: it has no 64-bit.*--device cpu"):
        choose_device("mps")


def test_an_option_for_one_model_that_lacks_it_is_said_to_be_ignored(tmp_path):
    (tmp_path / "r.toml").write_text("[model]\nheads = 2\n[models.can]\n[models.din]\ncin = [4]")
    assert load_recipe(tmp_path / "r.toml").warnings == (
        "Warning: models.din.cin is ignored, because din has no such option.",
    )


def test_flags_win_over_a_model_which_wins_over_all_models(tmp_path):
    (tmp_path / "r.toml").write_text(
        "seed = 3\n[model]\nheads = 2\nwidth = 8\n[models.can-big]\nwidth = 128\nepochs = 9"
    )
    recipe = load_recipe(tmp_path / "r.toml", ["can-big", "din"], 1, seed=None, device="cpu")
    big, din = recipe.models.values()
    assert (big.kind, big.heads, big.width, big.epochs, din.width, recipe.seed) == (
        "can",
        2,
        128,
        1,
        8,
        3,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nheds = 2", "heds: no such option"),
        ("[model]\nheads = 3", "3 heads do not divide width 64"),
        ("[model]\nlearning_rate = nan", "learning_rate"),
        ("[data]\nhistory = 5001", r"data\.history: .* 5000"),
        ("[data]\nhistory = { buy = 5001 }", r"data\.history\.buy: .* 5000"),
        ("[data]\nhistory = { buy = 'x' }", r"data\.history\.buy: .*integer"),
        ("[model]\ntower = [1000000, 1000000]", r"tower\.0: .* 16384"),
        ("[model]\nepochs = 100000000000000000000", "epochs: .* 10000"),
        (f"[model]\nbatch_size = {10**400}", "batch_size"),
        (f"seed = {'[' * 2000}", "nested|recurs"),
        ("[models.mine]", "models.mine: there is no kind of model 'mine'. Choose from: can, din"),
        ("[models.can]\nkind = 'cna'", "there is no kind of model 'cna'"),
        ("model = 3", r"under \[model\]"),
        ('[models."../x"]', "only a to z"),
        ("[read.columns]\nbuyer = 1", "not a role"),
        ("= 1", "line 1"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_recipe_names_the_option(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(InputError, match=f"r.toml: .*{message}"):
        load_recipe(tmp_path / "r.toml")
