"""Against the real libraries. `make test-libraries` runs these in an environment of their own."""

import re
import runpy
import socket
from pathlib import Path

import numpy as np
import pytest
import torch

import canviz
from canviz import InputError
from canviz.adapters.submodules import private_copy

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.fixture(scope="module", params=["deepctr", "rechub", "fuxictr"])
def example(request):
    """A trained example. Nothing may look up another host while it is imported and opened."""
    lookups = []
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        patch.setattr(socket, "getaddrinfo", lambda *given, **_: lookups.append(given) or [])
        yield request.param, runpy.run_path(str(EXAMPLES / f"{request.param}_din.py"))
    assert lookups == []


def set_softmax(library, model, on):
    if library == "deepctr":
        model.attention.weight_normalization = on
    for layer in getattr(model, "attention_layers", ()):
        layer.use_softmax = on


def own_pass(library, model, rows):
    """The library's own scores, and each attention layer's history and pooled vector."""
    seen, layers = [], [model.attention] if library == "deepctr" else model.attention_layers
    history = 0 if library == "rechub" else 1
    hooks = [
        layer.register_forward_hook(
            lambda _, given, out: seen.append((given[history], out.flatten(1)))
        )
        for layer in layers
    ]
    with torch.no_grad():
        if library == "deepctr":
            scores = model.predict(rows, len(rows["label"]))
        else:
            scores = model.eval()({name: torch.tensor(values) for name, values in rows.items()})
    for hook in hooks:
        hook.remove()
    return np.ravel(scores["y_pred"] if library == "fuxictr" else scores), seen


@pytest.mark.parametrize("softmax", [True, False])
def test_scores_and_attention_are_the_librarys_own(example, softmax):
    library, names = example
    model, rows = names["model"], names["adapter"].rows
    set_softmax(library, model, softmax)
    run = canviz.open(getattr(canviz, f"{library}_din")(model, rows))
    scores, layers = own_pass(library, model, rows)
    np.testing.assert_allclose(
        run._space.score(run.run.logits[f"{library}-din"]), scores, atol=1e-5
    )
    assert run._space.capabilities(f"{library}-din").normalised == softmax

    trace = run.run.model(f"{library}-din").trace(run.data.batch(np.arange(len(scores))))
    found, real = trace.attention[0], rows["hist_item_id"] > 0
    maps = found.weight[:, None] if found.maps is None else found.maps
    assert maps.shape[1] == len(layers) == (2 if library == "rechub" else 1)
    on_padding = []
    for weights, (history, pooled) in zip(maps.T, layers, strict=True):
        cells = np.zeros(real.shape)
        cells[real] = weights
        rest = pooled.numpy() - np.einsum("bl,bld->bd", cells, history.numpy())
        # Every padded slot holds one vector, so what the behaviours leave is a multiple of it.
        pad = history.numpy()[~real][0]
        spent = rest @ pad / max(pad @ pad, 1e-30) if library == "rechub" else np.zeros(len(rest))
        filled = real.any(1)
        np.testing.assert_allclose(
            rest[filled],
            np.outer(spent, pad)[filled],
            atol=1e-5 * max(float(pooled.abs().max()), 1),
        )
        on_padding.append(np.abs(spent) / (np.abs(spent) + np.abs(cells).sum(1) + 1e-30))
    np.testing.assert_allclose(found.padding[filled], np.mean(on_padding, 0)[filled], atol=1e-3)


def test_the_example_learns_and_opens(example):
    library, names = example
    set_softmax(library, names["model"], library != "fuxictr")
    run = canviz.open(names["adapter"])
    assert run.metrics()["auc"].iloc[0] > 0.7
    assert "aisle" in " ".join(run.case(3).sentences())
    assert "times an even share" in run.attention().verdict()
    findings = run.check()["models"][f"{library}-din"]["findings"]
    assert ("attention_on_padding" in [f["kind"] for f in findings]) == (library == "rechub")


def test_a_flipped_softmax_flag_is_caught_by_the_users_predictions(example):
    library, names = example
    model, rows = names["model"], names["adapter"].rows
    set_softmax(library, model, True)
    scores = own_pass(library, model, rows)[0]
    set_softmax(library, model, False)
    with pytest.raises(InputError, match="softmax flag"):
        canviz.open(getattr(canviz, f"{library}_din")(model, rows, predictions=scores))


@pytest.mark.parametrize("softmax", [True, False])
def test_an_entry_that_gets_no_attention_has_no_effect(example, softmax):
    library, names = example
    model, rows = private_copy(names["model"]), names["adapter"].rows
    set_softmax(library, model, softmax)
    ignored, seen = 7, {}

    def note_ids(module, given):
        if library == "deepctr":
            seen["ids"] = given[0][:, slice(*module.feature_index["hist_item_id"])]
        else:
            seen["ids"] = given[0]["hist_item_id"]

    def ignore(module, given, scores):
        return scores.masked_fill((seen["ids"] == ignored).reshape(scores.shape), -80 * softmax)

    model.register_forward_pre_hook(note_ids)
    for name, part in model.named_modules():
        if re.fullmatch(r"attention\.local_att|attention_layers\.\d\.attention(_layer)?", name):
            part.register_forward_hook(ignore)
    run = canviz.open(getattr(canviz, f"{library}_din")(model, rows))
    ids = rows["hist_item_id"]
    holders = np.flatnonzero((ids == ignored).any(1) & np.isin(rows["seq_length"], (3, 4, 5)))
    number = int(holders[np.abs(run.run.logits[f"{library}-din"][holders]).argmin()])
    removal = run.case(number).effects().removal
    assert removal[ids[number][ids[number] > 0] == ignored] == pytest.approx(0, abs=1e-4)
    assert np.abs(removal).max() > 1e-2


def test_tags_and_a_vector_as_wide_as_the_history_are_not_part_of_it():
    deepctr, random = canviz.import_deepctr(), np.random.default_rng(0)
    sparse, sequence = deepctr.inputs.SparseFeat, deepctr.inputs.VarLenSparseFeat
    rows = runpy.run_path(str(EXAMPLES / "shop.py"))["make_rows"](300, seed=0)
    rows["tags"] = random.integers(1, 9, (300, 10)) * (
        np.arange(10) < random.integers(1, 11, (300, 1))
    )
    rows["dense"] = random.normal(size=(300, 10))
    columns = [
        sparse("item_id", 61, 8),
        sequence(
            sparse("hist_item_id", 61, 8, embedding_name="item_id"), 10, length_name="seq_length"
        ),
        sequence(sparse("tags", 9, 8), 10),
        deepctr.inputs.DenseFeat("dense", 10),
    ]
    model = deepctr.models.DIN(columns, ["item_id"], att_weight_normalization=True, init_std=0.3)
    run = canviz.open(canviz.deepctr_din(model, rows))
    own = model.predict(dict(rows), 300)[:, 0]
    np.testing.assert_allclose(run._space.score(run.run.logits["deepctr-din"]), own, atol=1e-5)
    number = int(np.argmax(rows["seq_length"] == 4))
    rows["hist_item_id"][number] = np.r_[rows["hist_item_id"][number, 1:], 0]
    rows["seq_length"][number] = 3
    hidden = run._space.score(np.array(run.case(number).what_if(hide=[0]).effects().logit))
    assert hidden == pytest.approx(model.predict(dict(rows), 300)[number, 0], abs=1e-5)
