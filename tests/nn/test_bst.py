import json

import numpy as np
import pytest
import torch
from torch import nn

from canviz.analysis.attention_heads import AttentionHeadStudy, attention_heads, case_attention
from canviz.analysis.effects import measure_effects
from canviz.cli import main
from canviz.metrics import auc
from canviz.model import Intervention, score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import model_options
from canviz.serving.export import TOLERANCE, export, largest_error
from canviz.training.loop import fit
from tests.support.planted import joined, loaded, prepared_rows, random_cases, random_model

DATA = random_cases()
ROWS = np.arange(16)
SHAPES = [{"layers": 1, "heads": 1}, {"layers": 1, "heads": 4}, {"layers": 3, "heads": 2}]
each_shape = pytest.mark.parametrize("options", SHAPES, ids=str)


def torchs_layer(layer):
    """Torch's own Transformer layer, holding the weights of one of bst's."""
    width, hidden = layer.widen.in_features, layer.widen.out_features
    theirs = nn.TransformerEncoderLayer(
        width, layer.heads, hidden, 0.0, nn.functional.leaky_relu, batch_first=True
    )
    projections = layer.query, layer.key, layer.value
    theirs.self_attn.in_proj_weight.data = torch.cat([part.weight for part in projections])
    theirs.self_attn.in_proj_bias.data = torch.cat([part.bias for part in projections])
    theirs.self_attn.out_proj.load_state_dict(layer.merge.state_dict())
    theirs.linear1, theirs.linear2 = layer.widen, layer.narrow
    theirs.norm1, theirs.norm2 = layer.first_norm, layer.second_norm
    return theirs.eval()


@torch.no_grad()
def oracle(model, case, shut=None):
    """One case alone, with no padding: its logit, and each layer's weights by site."""
    ranker, pooled, weights = model.ranker, [], {}
    embedded = ranker.embed(case)
    for scope, encoder, history in zip(
        ranker.scopes, ranker.encoders, embedded.histories, strict=True
    ):
        x = torch.cat([history.vectors, embedded.context.candidate])[None]
        for number, layer in enumerate(map(torchs_layer, encoder.layers), 1):
            site, attention = f"{scope}/layer {number}", layer.self_attn
            if shut and shut.site.name == site:
                attention.out_proj.weight.view(x.shape[2], attention.num_heads, -1)[
                    :, shut.number
                ] = 0
            weights[site] = attention(x, x, x, average_attn_weights=False)[1][0].numpy()
            x = layer(x)
        pooled.append(x[:, -1] if len(history.vectors) else encoder.fallback[None])
    return float(ranker.decide(embedded.context, pooled)), weights


@each_shape
def test_scores_and_heads_are_those_of_torchs_own_transformer(options):
    model = random_model(DATA, kind="bst", **options)
    together = model.score(DATA.batch(ROWS))
    for row in ROWS:
        case = DATA.batch(ROWS[[row]])
        logit, expected = oracle(model, case)
        assert together[row] == pytest.approx(logit, abs=2e-5)
        for site, weight in case_attention(model, case).items():
            length = len(case.histories[site.sequence])
            last = site.part == f"layer {options['layers']}"
            assert weight.shape == (options["heads"], 1 if last else length + 1, length + 1)
            np.testing.assert_allclose(weight, expected[site.name][:, -len(weight[0]) :], atol=1e-5)
            if last and length:
                mean = expected[site.name][:, -1, :-1].mean(0)
                shown = model.trace(case).attention[site.sequence].weight
                np.testing.assert_allclose(shown, mean / mean.sum(), atol=1e-5)


def test_a_shut_head_is_one_whose_output_weights_are_zero():
    model, case = random_model(DATA, kind="bst", layers=2, heads=2), DATA.batch(ROWS[[3]])
    assert all(map(len, case.histories))
    for head in attention_heads(model.capabilities):
        found = model.score(case, head.shut)[0]
        assert found == pytest.approx(oracle(model, case, head)[0], abs=2e-6)
        assert found != model.score(case)[0]


def test_a_hidden_behaviour_leaves_the_others_their_positions():
    model, case = random_model(DATA, kind="bst", layers=2), DATA.batch(ROWS[[3]])
    without = [
        oracle(model, case.keep(row))[0] for row in ~np.eye(len(case.behaviours), dtype=bool)
    ]
    expected = oracle(model, case)[0] - np.array(without)
    np.testing.assert_allclose(measure_effects(model, case).removal, expected, atol=2e-5)


def test_even_attention_leaves_the_candidate_its_share():
    model, batch = random_model(DATA, kind="bst"), DATA.batch(ROWS)
    site = model.capabilities.attention_layers[0]
    edit = {"s0/attention": Intervention(even=True)}
    plain, even = (model.trace(batch, change, [site]) for change in ({}, edit))
    index = batch.histories[0].batch_index
    np.testing.assert_allclose(even.attention[0].weight, 1 / np.bincount(index)[index], atol=1e-5)
    np.testing.assert_allclose(even.array(site).sum(-1), 1, atol=1e-5)
    np.testing.assert_allclose(even.array(site)[..., -1], plain.array(site)[..., -1])
    assert np.abs(even.logit - plain.logit).max() > 1e-4


@pytest.mark.parametrize("options", SHAPES[1:], ids=str)
def test_it_exports(options):
    model = random_model(DATA, kind="bst", **options)
    assert largest_error(export(model, DATA), model, DATA)[0] < TOLERANCE


def test_it_learns_a_planted_partner_and_points_at_it(tmp_path):
    splits = loaded(tmp_path, joined(prepared_rows(rows=12_000, items=12)), user_id=False).splits
    sizes = {"width": 16, "hidden": 16, "tower": (16,), "heads": 2}
    options = model_options({"kind": "bst", "epochs": 12, "batch_size": 128, "patience": 0} | sizes)
    model = LoadedRanker(
        fit(splits.train, splits.validation, options, 0, torch.device("cpu")).ranker
    )
    test = splits.test
    assert auc(test.cases.label, score_cases(model, test)) > 0.7
    number = test.items["id"].str[1:].astype(int).to_numpy()
    attended, moved = [], []
    for row in range(400):
        case = test.batch(np.array([row]))
        partner = number[case.behaviours.item] == number[case.candidate[0]] ^ 1
        if partner.sum() == 1 and len(partner) >= 4:
            effects = measure_effects(model, case)
            attended.append(partner[effects.attention.argmax()])
            moved.append(partner[effects.removal.argmax()])
    assert len(moved) > 50 and np.mean(attended) > 0.8 and np.mean(moved) > 0.8
    study = AttentionHeadStudy.measure(model, test, test.cases.measured)
    assert min(change.auc.high for change in study.shut) < 0


def test_explain_gives_each_heads_weight_on_each_behaviour(family):
    number = int(family.data.cases.history_length.argmax())
    case, model = family.data.batch(np.array([number])), family.run.model("bst")
    weights, expected = oracle(model, case)[1], []
    for sequence, history in zip(family.behaviour_types, case.histories, strict=True):
        for slot, item in enumerate(family.data.items["id"].iloc[history.item]):
            heads = [
                (f"layer {layer}, head {head + 1}", weights[f"{sequence}/layer {layer}"][head, -1])
                for layer in (1, 2)
                for head in (0, 1)
            ]
            expected += [(sequence, item, name, row[slot]) for name, row in heads]
    found = [
        (entry["sequence"], entry["item"], seen["name"], seen["weight"])
        for entry in json.loads(json.dumps(family.case(number).explain("bst")))["history"]
        for seen in entry["attention_maps"]
    ]
    assert len(found) > 4 * len(case.histories)
    for ours, theirs in zip(sorted(found), sorted(expected), strict=True):
        assert ours[:3] == theirs[:3] and ours[3] == pytest.approx(theirs[3], abs=1e-5)


def test_the_command_exports_it_and_refuses_a_recurrent_model(family_run, tmp_path):
    for model, status in (("bst", "0"), ("dsin", "2")):
        out = tmp_path / f"{model}.onnx"
        with pytest.raises(SystemExit, match=status):
            main(["export", str(family_run), "--model", model, "--out", str(out)])
        assert out.exists() == (model == "bst")
