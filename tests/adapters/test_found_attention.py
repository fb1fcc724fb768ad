"""Attention is found with no options, and is what the module itself computed."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import canviz
from canviz import InputError
from canviz.analysis.attention_heads import attention_heads
from canviz.model import score_cases
from tests.support.rankers import (
    HEADS,
    ITEMS,
    SLOTS,
    WIDTH,
    Encoder,
    Transformer,
    feed,
    opened,
    ranker_rows,
    run_on,
)

STYLES = ("module", "tokens first", "fused", "softmax", "heads outside", "heads last")
READERS = {
    "last": "candidate",
    "first": "candidate",
    "next": "candidate",
    "summary": "summary token",
    "apart": "newest behaviour",
    "pooled": None,
}
DESIGNS = [
    *((style, "last", False) for style in STYLES),
    *((STYLES[n], place, False) for n, place in enumerate(READERS) if n),
    *((STYLES[-n], place, True) for n, place in enumerate(READERS) if place != "next"),
]


@pytest.mark.parametrize(("style", "candidate", "left"), DESIGNS)
def test_every_layer_and_head_is_the_modules_own(style, candidate, left):
    model, rows = Transformer(style, candidate), ranker_rows(left)
    run = opened(model, rows)
    np.testing.assert_allclose(run.run.logits["my-model"], run_on(model, rows), atol=1e-5)
    layers = run.run.models["my-model"].capabilities.attention_layers
    assert [(s.heads, s.reading_query) for s in layers] == [(HEADS, READERS[candidate])] * 2
    assert not run.run.models["my-model"].capabilities.gates
    with torch.no_grad():
        weights = torch.cat([block.ask() for block in model.blocks], 1).numpy()
    for number in (int(np.argmax(rows["seq_length"] == n)) for n in (1, 3, SLOTS)):
        keys = model.first + np.flatnonzero(rows["hist_item_id"][number])
        queries = keys if model.reader is None else [int(model.reader[number])]
        expected = weights[number][:, queries].mean(1)[:, keys].T
        history = run.case(number).explain()["history"][::-1]
        found = [[entry["weight"] for entry in past["attention_maps"]] for past in history]
        np.testing.assert_allclose(found, expected, atol=1e-5)
        assert [entry["name"] for entry in history[0]["attention_maps"]] == [
            f"layer {layer}, head {head}" for layer in (1, 2) for head in (1, 2)
        ]
        assert not run.case(number).effects().padding.any()
        whole = np.array(run.case(number).attention_figure(head=3).data[0].z)
        np.testing.assert_allclose(
            whole[: len(keys), : len(keys)], weights[number, 3][np.ix_(keys, keys)], atol=1e-5
        )


@pytest.mark.parametrize("style", ["module", "fused", "softmax", "heads outside"])
def test_shutting_a_head_equals_zeroing_its_output_weights(style):
    model, rows = Transformer(style, "last"), ranker_rows()
    run = opened(model, rows)
    adapted = run.run.model("my-model")
    merge = model.blocks[0].mixer.out_proj if style == "module" else model.blocks[0].merge
    merge.weight.data[:, WIDTH // 2 :] = 0
    shut = score_cases(adapted, run.data, edit=attention_heads(adapted.capabilities)[1].shut)
    np.testing.assert_allclose(shut, run_on(model, rows), atol=1e-5)
    assert np.abs(shut - run.run.logits["my-model"]).max() > 0.01


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("masked", [True, False])
def test_watching_torchs_encoder_leaves_its_fast_paths_scores(masked, left):
    model, rows = Encoder(masked), ranker_rows(left)
    run, own = opened(model, rows), run_on(model, rows).numpy()
    filled = rows["seq_length"] > 0
    trace = run.run.model("my-model").trace(run.data.batch(np.arange(len(own))))
    for logits in (run.run.logits["my-model"], trace.logit):
        np.testing.assert_allclose(logits[filled], own[filled], atol=1e-5)
    assert len(run.heads().table()) == 2 * HEADS
    case = run.case(int(np.argmax(rows["seq_length"] == 4)))
    effects = case.effects()
    assert case.shapley().values.sum() == pytest.approx(
        effects.logit - effects.empty_logit, abs=1e-4
    )


class Cross(nn.Module):
    """The candidate is the one query. A second attention is worked out, and never used."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.items = nn.Embedding(ITEMS, WIDTH)
        self.used, self.idle = (nn.MultiheadAttention(WIDTH, 4, batch_first=True) for _ in range(2))

    def forward(self, batch):
        t, b = self.items(batch["item_id"])[:, None], self.items(batch["hist_item_id"])
        given = {"key_padding_mask": batch["hist_item_id"] == 0, "average_attn_weights": False}
        pooled, self.weights = self.used(t, b, b, **given)
        self.idle(t, b, b, **given)
        return (pooled * t).sum((1, 2))


def test_a_candidate_apart_is_the_one_query_and_what_moves_no_score_is_left_out(capsys):
    model, rows = Cross(), ranker_rows()
    run = opened(model, rows)
    said = capsys.readouterr().out
    assert "layer 1 (used), 4 heads, read at the candidate" in said
    assert "Left out: the softmax in idle" in said
    run_on(model, rows)
    number = int(np.argmax(rows["seq_length"] == 4))
    found = run.case(number).attention_maps().sort_index()
    np.testing.assert_allclose(found.T, model.weights[number, :, 0, :4], atol=1e-6)
    assert np.isfinite(run.case(number).shapley().values).all()


def test_a_feed_in_inference_mode_loses_only_the_gradients():
    model, rows = Transformer("module", "last"), ranker_rows()
    run = canviz.open(canviz.adapt(model, torch.inference_mode()(feed), rows))
    pd.testing.assert_frame_equal(
        run.case(3).behaviours(), opened(model, rows).case(3).behaviours(), atol=1e-5
    )
    with pytest.raises(InputError, match="could not get them"):
        run.case(3).attributions()


def test_names_choose_among_the_layers():
    model, rows = Transformer("fused", "last"), ranker_rows()
    assert len(opened(model, rows, attention="blocks.1").heads().table()) == HEADS
    assert "that canviz could find" in opened(model, rows, attention=[]).obstacle("attention")
    with pytest.raises(InputError, match="gives no weights on the history"):
        opened(model, rows, attention="tower")


class Packed(nn.Module):
    """It cannot take an empty history, in one of three ways."""

    def __init__(self, failing):
        super().__init__()
        torch.manual_seed(0)
        self.failing, self.items = failing, nn.Embedding(ITEMS, WIDTH)
        self.gru = nn.GRU(WIDTH, WIDTH, batch_first=True)

    def forward(self, batch):
        ids, t = batch["hist_item_id"], self.items(batch["item_id"])
        length = batch["seq_length"] if self.failing == "length" else (ids > 0).sum(1)
        assert self.failing == "packing" or length.all()
        packed = nn.utils.rnn.pack_padded_sequence(self.items(ids), length, True, False)
        states = nn.utils.rnn.pad_packed_sequence(self.gru(packed)[0], True)[0]
        scores = (states * t[:, None]).sum(2)
        padding = torch.arange(states.shape[1]) >= length[:, None]
        self.weights = scores.masked_fill(padding, -1e9).softmax(1)
        return ((self.weights[..., None] * states).sum(1) * t).sum(1)


@pytest.mark.parametrize("left_out", ["packing", "length", "ids"])
def test_a_model_that_fails_on_an_empty_history_loses_only_what_needs_one(left_out):
    model, rows = Packed(left_out), ranker_rows(shortest=1)
    run, own = opened(model, rows), run_on(model, rows)
    np.testing.assert_allclose(run.run.logits["my-model"], own, atol=1e-5)
    number = int(np.argmax(rows["seq_length"] == 3))
    table = run.case(number).behaviours().sort_index()
    np.testing.assert_allclose(table["attention"], model.weights[number, :3], atol=1e-5)
    assert table["removal_effect"].abs().min() > 0
    assert table["shapley"].isna().all() == (left_out == "ids")
    assert "empty history" in " ".join(run.case(number).notes())
    assert "nan" not in str(run.case(number).explain()).replace("'name'", "")
