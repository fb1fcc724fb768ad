"""Which columns belong to the history, and which to the item."""

import re

import numpy as np
import pytest
import torch
from torch import nn

import canviz
from canviz import InputError
from canviz.adapters import sample
from tests.support.model_zoo import ITEMS, SLOTS, open_module, zoo_rows

COUNT = 300


def rows_with_lists(left=False, full=False):
    """Beside the history, lists of its width that are part of it, and others that are not."""
    random, rows = np.random.default_rng(1), zoo_rows(left, COUNT)
    if full:
        rows["hist_item_id"] = random.integers(1, ITEMS, (COUNT, SLOTS))
        rows["seq_length"] = np.full(COUNT, SLOTS)
    ids, shape = rows["hist_item_id"], (COUNT, SLOTS)
    real = ids > 0

    def tags(most):
        count = random.integers(1, most + 1, (COUNT, 1))
        return random.integers(1, ITEMS, shape) * (np.arange(SLOTS) < count)

    own = {
        "kinds": np.where(real, ids % 5 + 1, 9),
        "weights": np.where(real, random.random(shape), -1).astype(np.float32),
        "noisy": random.random(shape).astype(np.float32),
        "steps": np.tile(np.arange(SLOTS), (COUNT, 1)),
        "clock": 1_700_000_000 + random.integers(1, 9, shape).cumsum(1),
    }
    others = {
        "tags": tags(SLOTS),
        "few_tags": tags(2),
        "sorted_tags": np.sort(random.integers(1, ITEMS, shape), 1),
        "dense": random.normal(size=shape).astype(np.float32),
    }
    return rows | own | others | {"is_padding": ~real}


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.items, self.dense = nn.Embedding(ITEMS, 4), nn.Linear(SLOTS, 4)

    def forward(self, batch):
        past = sum(self.items(batch[name]) for name in ("hist_item_id", "kinds", "steps"))
        weight = batch["weights"] + batch["noisy"] + (batch["clock"] % 7) / 7
        weight = weight.masked_fill(batch["is_padding"] | (batch["hist_item_id"] == 0), 0)
        tags = sum(self.items(batch[name]).mean(1) for name in ("tags", "few_tags", "sorted_tags"))
        user = (weight[..., None] * past).sum(1) / 9 + tags + self.dense(batch["dense"])
        return (user * self.items(batch["item_id"])).sum(1)


def own_logits(model, rows):
    with torch.no_grad():
        return model({name: torch.tensor(own) for name, own in rows.items()}).numpy()


@pytest.mark.parametrize("hiding", [None, "compact"])
@pytest.mark.parametrize("layout", [{}, {"left": True}, {"full": True}], ids=str)
def test_only_what_belongs_to_the_history_is_hidden_with_it(layout, hiding):
    model, rows = Reader(), rows_with_lists(**layout)
    run = open_module(model, rows, hiding=hiding, history="hist_item_id")
    np.testing.assert_allclose(run.run.logits["my-model"], own_logits(model, rows), atol=1e-5)
    slots = np.flatnonzero(rows["hist_item_id"][5])
    without = {name: own[[5] * len(slots)] for name, own in rows.items()}
    without["is_padding"][np.arange(len(slots)), slots] = True
    expected = own_logits(model, rows)[5] - own_logits(model, without)
    np.testing.assert_allclose(run.case(5).effects().removal, expected, atol=1e-5)


def test_one_short_history_does_not_make_a_vector_part_of_it():
    rows = rows_with_lists(full=True)
    rows["hist_item_id"][0, -1], rows["seq_length"][0] = 0, SLOTS - 1
    found = sample.read_sample(rows, {"history": "hist_item_id"}, sample.Layout())
    assert (found.beside("kinds"), found.beside("dense"), found.beside("tags")) == (0, None, None)


def test_padding_that_a_model_reads_is_fed_as_the_rows_have_it():
    class Unmasked(Reader):
        def forward(self, batch):
            past = self.items(batch["hist_item_id"]) + self.items(batch["steps"])
            return (past * (batch["weights"] * batch["kinds"])[..., None]).mean((1, 2))

    model, rows = Unmasked(), rows_with_lists()
    run = open_module(model, rows, history="hist_item_id")
    np.testing.assert_allclose(run.run.logits["my-model"], own_logits(model, rows), atol=1e-5)


def test_scores_that_are_not_the_modules_own_are_refused(monkeypatch):
    real = sample.SampleHistory.real
    monkeypatch.setattr(sample, "is_per_behaviour", lambda *_: True)
    monkeypatch.setattr(sample.SampleHistory, "real", property(lambda own: real.fget(own) | True))
    with pytest.raises(InputError, match=r"away from the model's own.*'tags'"):
        open_module(Reader(), rows_with_lists(), history="hist_item_id")


@pytest.mark.parametrize("name", ["n_clicks", "seq_length"])
def test_a_length_follows_an_edit_under_any_name_and_beyond_the_lists(name):
    class Counted(Reader):
        def forward(self, batch):
            real = torch.arange(SLOTS) < batch[name][:, None]
            return (self.items(batch["hist_item_id"]).sum(2) * real).sum(1) + batch[name] / 10

    model, rows = Counted(), zoo_rows()
    length = rows.pop("seq_length")
    rows[name] = np.where(length == SLOTS, 30, length)
    run = open_module(model, rows)
    np.testing.assert_allclose(run.run.logits["my-model"], own_logits(model, rows), atol=1e-5)
    expected = model.items(torch.tensor(rows["hist_item_id"][4, :4])).sum(1).detach() + 0.1
    np.testing.assert_allclose(run.case(4).effects().removal, expected, atol=1e-5)


RANDOM = np.random.default_rng(2)
PRICE, AGE = RANDOM.normal(size=(2, ITEMS)).astype(np.float32)
PARTS = {
    "price": lambda user, item: PRICE[item],
    "age": lambda user, item: AGE[user],
    "rare user flag": lambda user, item: user == 3,
    "constant": lambda user, item: np.ones(len(item)),
    "affinity": lambda user, item: PRICE[item] * AGE[user],
}


class Packed(nn.Module):
    def __init__(self, width):
        super().__init__()
        torch.manual_seed(0)
        self.items, self.dense = nn.Embedding(ITEMS, 4), nn.Linear(width, 4)

    def forward(self, batch):
        user = self.items(batch["hist_item_id"]).mean(1) + self.dense(batch["dense"])
        return (user * self.items(batch["item_id"])).sum(1) + 2 * user.sum(1)


def with_dense(rows, parts):
    columns = [PARTS[part](rows["user_id"], rows["item_id"]) for part in parts]
    return rows | {"dense": np.column_stack(columns).astype(np.float32)}


@pytest.mark.parametrize("width", [4, SLOTS])
def test_the_items_entries_of_a_packed_vector_follow_it(width):
    parts = np.resize(["age", "price", "rare user flag", "constant"], width)
    model, rows = Packed(width), zoo_rows(count=COUNT)
    run = open_module(model, with_dense(rows, parts), history="hist_item_id")
    assert run._space.capabilities("my-model").inexact_ranks == ""
    items = np.unique(rows["item_id"])
    for number in (3, 12):
        rivals = {name: own[[number] * len(items)] for name, own in rows.items()}
        expected = own_logits(model, with_dense(rivals | {"item_id": items}, parts))
        found = [run.case(number).what_if(candidate=str(item)).effects().logit for item in items]
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_rank_is_inexact_where_the_model_reads_what_a_rival_would_change():
    def reason(rows, model):
        run = open_module(model, rows, history="hist_item_id").run
        return run.models["my-model"].capabilities.inexact_ranks

    rows = with_dense(zoo_rows(count=COUNT), ["age", "price", "affinity"])
    assert reason(rows, Packed(3)).startswith("reads part of 'dense', which may depend on the item")
    told = open_module(Packed(3), rows, history="hist_item_id").case(5).explain()
    assert not told["rank_is_exact"]
    assert re.search(
        r"ranks “\d+” about \d+\w\w of .* its ranks are estimates", " ".join(told["sentences"])
    )
    ignoring = Packed(3)
    ignoring.dense.weight.data[:, 2] = 0
    assert reason(rows, ignoring) == ""
    too_few = with_dense(zoo_rows(count=16), ["age", "price"])
    assert "'dense'" in reason(too_few, Packed(2))


def test_a_behaviours_likeness_to_the_candidate_makes_ranks_inexact():
    rows = zoo_rows(count=COUNT)
    ids = rows["hist_item_id"]
    rows["same_aisle"] = (ids > 0) * (ids % 3 == rows["item_id"][:, None] % 3)
    adapter = canviz.adapt(
        nn.Identity(),
        lambda _, batch: batch["same_aisle"].sum(1) - 1.5,
        rows,
        history="hist_item_id",
    )
    assert "'same_aisle'" in canviz.open(adapter)._space.capabilities("my-model").inexact_ranks
