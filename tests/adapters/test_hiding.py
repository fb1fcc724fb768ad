"""A removal effect is the item's, with no option set."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from canviz import InputError
from canviz.data.batch import Batch, History
from canviz.serving.padded import PaddedRanker, model_inputs
from canviz.serving.replay import cut_logits
from tests.support.model_zoo import IGNORED, SLOTS, Zoo, open_module, zoo_logits, zoo_rows
from tests.support.own_model import OwnCan, opened, own_rows, tensors

POSITIONS = ("none", "slot", "oldest", "newest")
SIDES = (False, True)
DESIGNS = [
    *product(["softmax"], POSITIONS, ("id", "mask", "length", "none"), SIDES),
    *product(["by hand", "sum", "max", "fused"], ["newest"], ("id", "length", "none"), [False]),
    *product(["mean", "recency"], ("none", "oldest"), ("id", "length"), [True]),
    *product(["transformer", "causal"], ("slot", "newest"), ["id"], SIDES),
    *product(["gru"], ("none", "slot"), ["none"], SIDES),
    *product(["packed gru"], ("none", "oldest"), ("id", "length"), [False]),
    *product(["loop"], ["none"], ("id", "length"), SIDES),
    *product(["loop"], ("slot", "oldest", "newest"), ["id"], [True]),
    *product(["mean with candidate", "root mean", "bag"], ["oldest"], ("id", "length"), [False]),
    *product(["decay"], ["none"], ("id", "length"), SIDES),
    *product(["top three", "long and short"], ("oldest", "newest"), ["id"], [True]),
    ("softmax", "computed", "length", False),
]
CAN_IGNORE = ("softmax", "by hand", "sum", "max", "fused", "transformer", "loop")


@pytest.mark.parametrize(("pooling", "positions", "masking", "left"), DESIGNS)
def test_a_behaviour_is_taken_out_and_nothing_else_moves(pooling, positions, masking, left):
    model, rows = Zoo(pooling, positions, masking, left), zoo_rows(left)
    run = open_module(model, rows)
    for number in (3, 5, 7):
        ids, effects = rows["hist_item_id"][number], run.case(number).effects()
        out = np.vstack([np.zeros(SLOTS, bool), np.eye(SLOTS, dtype=bool)[ids > 0]])
        full, *without = zoo_logits(model, rows, number, out)
        np.testing.assert_allclose(effects.removal, full - np.array(without), atol=2e-5)
        assert np.abs(effects.removal).max() > 1e-3
        if pooling in CAN_IGNORE:
            assert effects.removal[ids[ids > 0] == IGNORED] == pytest.approx(0, abs=2e-5)
        if pooling not in ("recency", "gru", "loop", "long and short"):
            unmasked = masking == "none"  # its attention on padding is reported
            assert all(unmasked and "Padding takes" in note for note in run.case(number).notes())
        edited = run.case(number).what_if(hide=[1])
        assert edited.effects().logit == pytest.approx(without[1], abs=2e-5)


def test_hiding_the_newest_behaviour_leaves_the_others_as_old_as_they_were():
    model, rows = Zoo("softmax", "time", "id", False), zoo_rows()
    clock = 1_700_000_000 + np.random.default_rng(0).integers(1, 5, (80, SLOTS)).cumsum(1)
    rows["hist_ts"] = clock * (rows["hist_item_id"] > 0)
    full, *without = zoo_logits(model, rows, 7, np.eye(SLOTS + 1, SLOTS, -1, dtype=bool))
    removal = open_module(model, rows).case(7).effects().removal
    np.testing.assert_allclose(removal, full - np.array(without), atol=2e-5)


@pytest.mark.parametrize("masking", ["id", "length", "none"])
def test_an_ignored_entry_has_no_shapley_value(masking):
    rows = zoo_rows()
    shapley = open_module(Zoo("sum", "newest", masking, False), rows).case(5).shapley()
    ignored = rows["hist_item_id"][5, :5] == IGNORED
    assert shapley.values[ignored] == pytest.approx(0, abs=1e-5)
    assert np.abs(shapley.values[~ignored]).min() > 1e-3


def test_a_model_that_cannot_take_a_batch_of_empty_histories_is_explained():
    class Trimming(Zoo):
        def forward(self, batch, out=None):
            ids = batch["hist_item_id"]
            return super().forward(batch, out) + 0 * ids[ids > 0].max()

    model, rows = Trimming("loop", "oldest", "id", False), zoo_rows()
    run = open_module(model, rows)
    with torch.no_grad():
        own = model({name: torch.tensor(values) for name, values in rows.items()})
    assert run.case(0).effects().logit == pytest.approx(float(own[0]), abs=1e-5)
    hidden = run.case(2).what_if(hide=[0, 1]).effects().logit
    assert hidden == pytest.approx(
        zoo_logits(model, rows, 2, np.ones((1, SLOTS), bool))[0], abs=1e-5
    )


def test_newest_first_lists_are_hidden_in_the_same_places():
    model, rows = Zoo("softmax", "newest", "length", False), zoo_rows()
    forward, backward = (open_module(model, rows, newest_first=told) for told in SIDES)
    np.testing.assert_allclose(
        backward.case(5).effects().removal, forward.case(5).effects().removal[::-1], atol=1e-5
    )


def test_an_added_behaviour_that_the_model_ignores_has_no_effect():
    run = open_module(Zoo("softmax", "slot", "id", True), zoo_rows(left=True))
    removal = run.case(7).what_if([2], [("hist_item_id", str(IGNORED))]).effects().removal
    assert removal[-1] == pytest.approx(0, abs=1e-5)
    assert np.abs(removal).max() > 1e-2


@pytest.mark.parametrize("weighing", ["softmax", "minus infinity", "by hand", "raw", "no mask"])
def test_attention_after_a_hiding_is_what_the_model_applied(weighing):
    model, rows = OwnCan(weighing).eval(), own_rows()
    number = int(np.argmax(rows["hist_item_id"].map(len) == 4))
    found = opened(model).case(number).what_if(hide=[1]).effects().attention
    model(tensors(rows))
    own = model.attention[number].detach().numpy()
    scale = 1 if weighing == "raw" else 1 - own[1]
    np.testing.assert_allclose(found, own[[0, 2, 3]] / scale, atol=1e-5)


def test_a_history_that_is_cut_short_in_serving_closes_up():
    model, rows = Zoo("softmax", "slot", "id", False), zoo_rows()
    run = open_module(model, rows)
    found = cut_logits(run.run.model("my-model"), run.data, np.array([7]), 3)
    cut = rows | {"hist_item_id": np.pad(rows["hist_item_id"][:, 4:], ((0, 0), (0, 4)))}
    assert found == pytest.approx(zoo_logits(model, cut, 7, np.zeros((1, SLOTS), bool)), abs=1e-5)


def test_where_no_way_is_faithful_the_effect_is_not_called_the_items():
    rows = zoo_rows()
    with pytest.raises(InputError, match=r'moving the others.*hiding="compact"'):
        open_module(Zoo("loop", "computed", "id", False), rows)
    told = open_module(Zoo("loop", "computed", "id", False), rows, hiding="compact")
    assert "closes up" in told.case(5).notes()[0]
    for design in (("loop", "slot", "length"), ("loop", "none", "none")):
        note = open_module(Zoo(*design, False), rows).case(5).notes()[0]
        assert "has no way to leave a behaviour out" in note
    note = open_module(Zoo("log mean", "oldest", "id", False), rows).case(5).notes()[0]
    assert "may still count it" in note


class Wrapped(nn.Module):
    """One of canviz's rankers behind padded rows, as a user might wrap it."""

    def __init__(self, ranker, stored, schema, exported):
        super().__init__()
        self.ranker, self.stored, self.exported = ranker, stored, exported
        self.inputs = model_inputs(ranker, schema)

    def forward(self, batch):
        rows, candidate = batch["row"].numpy(), batch["item"].numpy() - 1
        fields = {name: own[rows] for name, own in self.stored.fields.items()}
        if self.exported:
            given = [self._input(own, batch, fields, candidate) for own in self.inputs]
            return PaddedRanker(self.ranker, self.inputs, 0.0)(*given)[0]
        histories = []
        for number in range(len(self.stored.histories)):
            real = batch[f"past_{number}"] > 0
            owner = real.nonzero()[:, 0].numpy()
            item, place, time = (
                batch[f"{part}_{number}"][real].numpy() for part in ("past", "place", "time")
            )
            histories.append(History(owner, item - 1, place, time.astype(float), owner))
        return self.ranker(Batch(candidate, fields, tuple(histories), self.stored.items, rows))

    def _input(self, own, batch, fields, candidate):
        if own.field is None:
            return batch[f"place_{own.sequence}"]
        if own.field.side != "item":
            return torch.tensor(fields[own.field.name])
        codes = torch.tensor(self.stored.items[own.field.name])
        if own.sequence is None:
            return codes[candidate]
        past = batch[f"past_{own.sequence}"]
        return codes[past - 1] * (past > 0) if own.field.name == "item" else codes[past - 1]


@pytest.mark.parametrize(
    ("name", "exported"), [("can", True), ("can", False), ("din", True), ("dien", False)]
)
def test_a_canviz_model_has_the_same_effects_through_adapt(family, name, exported):
    data, native = family.data, family.run.model(name)
    stored = data.batch(np.arange(150))
    rows = {"row": np.arange(150), "item": stored.candidate + 1, "label": data.cases.label[:150]}
    for number, history in enumerate(stored.histories):
        parts = {"past": history.item + 1, "place": history.position, "time": history.time}
        for part, values in parts.items():
            lists = [values[history.batch_index == row].astype(int) for row in range(150)]
            rows[f"{part}_{number}"] = pd.Series(lists)
    model = Wrapped(native.ranker, stored, data.schema, exported)
    histories = [f"past_{number}" for number in range(len(stored.histories))]
    run = open_module(model, rows, history=histories, output="logit")
    for number in np.flatnonzero(data.cases.history_length[:150] > 3)[[0, -1]]:
        ours, theirs = family.case(int(number)), run.case(int(number))
        np.testing.assert_allclose(theirs.effects().removal, ours.effects(name).removal, atol=2e-5)
        np.testing.assert_allclose(theirs.shapley().values, ours.shapley(name).values, atol=2e-5)
