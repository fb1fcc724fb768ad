"""Against the real libraries. `make test-libraries` runs these in an environment of their own."""

import runpy
import socket
from pathlib import Path

import numpy as np
import pytest
import torch

import canviz
from canviz import InputError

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
    np.testing.assert_allclose(run.score(run.run.logits[f"{library}-din"]), scores, atol=1e-5)
    assert run.anatomy(f"{library}-din").normalised == softmax

    trace = run.run.model(f"{library}-din").trace(run.data.batch(np.arange(len(scores))))
    found, real = trace.sequences[0], rows["hist_item_id"] > 0
    maps = found.attention[:, None] if found.maps is None else found.maps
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
