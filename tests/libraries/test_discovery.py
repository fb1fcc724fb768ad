"""The libraries' rankers open with no options, and show the tensors that they compute."""

import numpy as np
import pytest
import torch

import canviz
from canviz.analysis.attention_heads import case_attention
from canviz.arrays import sigmoid
from tests.libraries.zoo import Batch, deepctr, fuxictr, rechub, scores_of, shop_rows, trained

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIELDS_ONLY = {"history": False}
TWO_TASKS = {"history": False, "tasks": 2}


def opened(library, kind, options, shape, *names):
    """The run, its rows, and each named submodule's call in the model's own pass."""
    torch.manual_seed(0)
    model, feed = library(kind, **options)
    trained(model, feed, 20, **shape)
    rows = shop_rows(300, 1, **shape)
    run, seen = canviz.open(canviz.adapt(model, feed, rows)), []
    for name in names:
        model.get_submodule(name).register_forward_hook(
            lambda *call: seen.append(call), with_kwargs=True
        )
    with torch.no_grad():
        scores = scores_of(feed(model, Batch(rows)))
    for output, own in zip(run.outputs or [None], scores.T, strict=True):
        logits = (run.at_output(output) if output else run).run.logits["my-model"]
        np.testing.assert_allclose(logits if kind == "SASRec" else sigmoid(logits), own, atol=2e-5)
    assert "my-model" in run.check()["models"]
    assert abs(run.case(3).attributions().error) < 0.02
    return run, rows, seen


def trace(run):
    return run.run.model("my-model").trace(run.data.batch(np.arange(len(run.data.cases))))


def returned(module, args, kwargs, output):
    return output


def rechub_augru(module, args, kwargs, output):
    states, item, mask = args
    return (states @ module.Wa * item[:, None]).sum(2).masked_fill(~mask, -1e9).softmax(1)


@pytest.mark.parametrize(
    ("library", "kind", "options", "names", "weights"),
    [
        (deepctr, "DIN", {}, ["attention.local_att"], returned),
        *(
            (deepctr, "DIEN", {"gru_type": gru}, ["interest_evolution.attention"], returned)
            for gru in ("AIGRU", "AUGRU")
        ),
        (rechub, "DIN", {}, [f"attention_layers.{n}.attention" for n in (0, 1)], returned),
        (rechub, "DIEN", {}, [f"interest_evolving_layers.{n}" for n in (0, 1)], rechub_augru),
        (fuxictr, "DIN", {}, ["attention_layers.attention_layer"], returned),
        (fuxictr, "DIEN", {}, ["attention_modules.0"], returned),
    ],
)
def test_attention_from_the_candidate(library, kind, options, names, weights):
    run, rows, seen = opened(library, kind, options, {}, *names)
    real, found = rows["hist_item_id"] > 0, trace(run).attention[0]
    maps = found.weight[:, None] if found.maps is None else found.maps
    for column, call in zip(maps.T, seen, strict=True):
        own = weights(*call).detach().reshape(-1, real.shape[1])
        np.testing.assert_allclose(
            column, own[real if len(own) == len(real) else real[real.any(1)]], atol=1e-4
        )
    assert run.obstacle("gates")
    case = run.case(int(np.argmax(rows["seq_length"] == 4)))
    total = case.effects().logit - case.effects().empty_logit
    assert case.shapley().values.sum() == pytest.approx(total, abs=1e-3)


@pytest.mark.parametrize(
    ("library", "kind", "options", "pattern", "layers", "reader"),
    [
        (rechub, "BST", {}, "transformer_layers.layers.{}.self_attn", 2, "candidate"),
        (rechub, "SASRec", {}, "attention_layers.{}", 2, "newest behaviour"),
        (
            fuxictr,
            "TransAct",
            {"num_heads": 2},
            "transformer_encoders.transformer_encoder.layers.{}.self_attn",
            1,
            "candidate",
        ),
    ],
)
def test_self_attention(library, kind, options, pattern, layers, reader):
    run, rows, seen = opened(library, kind, options, {}, *map(pattern.format, range(layers)))
    number = int(np.argmax(rows["seq_length"] == 4))
    found = case_attention(run.run.model("my-model"), run.data.batch(np.array([number])))
    for (site, weight), (module, args, kwargs, _) in zip(found.items(), seen[:], strict=True):
        with torch.no_grad():
            own = module(*args, **kwargs | {"need_weights": True, "average_attn_weights": False})[1]
        np.testing.assert_allclose(weight[:, :4, :4], own[number, :, :4, :4], atol=1e-5)
        if kind != "TransAct":  # which joins the candidate to every token
            assert site.reading_query == reader
    assert len(run.heads().table()) == sum(site.heads for site in found)


@pytest.mark.parametrize(
    ("library", "kind", "options", "name"),
    [
        (deepctr, "FiBiNET", {"reduction_ratio": 1}, "SE.excitation"),
        (rechub, "FiBiNet", {}, "senet_layer.mlp"),
    ],
)
def test_senet(library, kind, options, name):
    run, _, ((*_, own),) = opened(library, kind, options, FIELDS_ONLY, name)
    table = run.gates().table()
    np.testing.assert_allclose(table["mean"], own.mean(0), atol=1e-5)
    np.testing.assert_allclose(table["shut"], (own == 0).float().mean(0), atol=1e-6)
    assert table["field"].tolist() == ["item_id", "cate_id", "user_id", "device", "city", "slot"]


@pytest.mark.parametrize(
    ("library", "kind", "names"),
    [
        (deepctr, "MMOE", ["gate_dnn_final_layer.0", "gate_dnn_final_layer.1"]),
        (
            deepctr,
            "PLE",
            [
                *(f"specific_gate_dnn_final_layer.0.{task}" for task in (0, 1)),
                "shared_gate_dnn_final_layer.0",
                *(f"specific_gate_dnn_final_layer.1.{task}" for task in (0, 1)),
            ],
        ),
        (rechub, "MMOE", ["gates.0", "gates.1"]),
        (
            rechub,
            "PLE",
            [
                *(f"cgc_layers.0.gates_specific.{task}" for task in (0, 1)),
                "cgc_layers.0.gate_shared",
                *(f"cgc_layers.1.gates_specific.{task}" for task in (0, 1)),
            ],
        ),
    ],
)
def test_routers(library, kind, names):
    run, _, seen = opened(library, kind, {}, TWO_TASKS, *names)
    assert (run.gates().units, run.outputs) == (names, ["label", "buy"])
    for found, (*_, own) in zip(trace(run).gates, seen, strict=True):
        np.testing.assert_allclose(
            found.value, own.softmax(1) if library is deepctr else own, atol=1e-5
        )
    assert run.routers().table()["task"].iloc[[0, -1]].tolist() == ["label", "buy"]
