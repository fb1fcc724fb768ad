import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score
from torch import nn

import canviz
from canviz import InputError
from tests.support.own_model import (
    LENGTH,
    WEIGHINGS,
    OwnCan,
    feed,
    opened,
    own_logits,
    own_rows,
    tensors,
)

ROWS = own_rows()
FULL = int(np.argmax(ROWS["hist_item_id"].map(len) == LENGTH))
SHORT = int(np.argmax(ROWS["hist_item_id"].map(len) == 3))


def variants(number, histories, **changes):
    rows = pd.DataFrame([ROWS.iloc[number]] * len(histories)).astype(ROWS.dtypes).assign(**changes)
    categories = [[item % 4 + 1 if item else 0 for item in own] for own in histories]
    return rows.assign(hist_item_id=histories, hist_cate_id=categories)


@pytest.mark.parametrize("weighing", WEIGHINGS)
def test_it_shows_the_attention_and_gates_that_the_model_applied(weighing):
    model = OwnCan(weighing)
    run, expected = opened(model), own_logits(model, ROWS)
    real = tensors(ROWS)["hist_item_id"] > 0
    trace = run.run.model("my-model").trace(run.data.batch(np.arange(len(ROWS))))
    known = np.isfinite(expected)
    np.testing.assert_allclose(trace.logit[known], expected[known], atol=1e-5)
    np.testing.assert_allclose(trace.attention[0].weight, model.attention[real], atol=1e-6)
    np.testing.assert_allclose(trace.gates[0].value, model.gate[real], atol=1e-6)
    capabilities = run._space.capabilities("my-model")
    assert (capabilities.gates[0].heads, capabilities.normalised) == (
        2,
        weighing not in ("raw", "sigmoid"),
    )
    kinds = [finding["kind"] for finding in run.check()["models"]["my-model"]["findings"]]
    assert ("attention_on_padding" in kinds) == (weighing == "no mask")
    assert np.isfinite(run.case(SHORT).shapley().values).all()


@pytest.mark.parametrize(
    ("hiding", "left"), [("compact", False), ("compact", True), ("pad", False), ("pad", True)]
)
def test_effects_equal_the_users_own_model_on_edited_rows(hiding, left):
    model, history = OwnCan(), ROWS["hist_item_id"][SHORT]
    case = opened(model, hiding=hiding, padding="left" if left else None).case(SHORT)
    hole = [0] * (hiding == "pad")
    without = [[*history[:n], *hole, *history[n + 1 :]] for n in range(3)]
    full, empty, *hidden = own_logits(model, variants(SHORT, [history, [], *without]), left)
    np.testing.assert_allclose(case.effects().removal, full - np.array(hidden), atol=1e-5)
    assert case.shapley().values.sum() == pytest.approx(full - empty, abs=1e-5)
    assert ("closes up" in case.notes()[0]) == (hiding == "compact")


def test_what_if_carries_an_items_category_with_it():
    model, history = OwnCan(), ROWS["hist_item_id"][FULL]
    edited = (
        opened(model, hiding="compact")
        .case(FULL)
        .what_if([1], [("hist_item_id", "7"), ("hist_item_id", "9")], "14", {"age": 3})
    )
    expected = variants(FULL, [[*history[2:], 7, 9]] * 2, item_id=14, cate_id=3, age=np.float32(3))
    assert edited.effects().logit == pytest.approx(own_logits(model, expected)[0], abs=1e-5)


def test_the_rank_is_the_users_own_models():
    model, items = OwnCan(), np.arange(1, 30)
    case = opened(model).case(FULL)
    rivals = variants(FULL, [ROWS["hist_item_id"][FULL]] * 29, item_id=items, cate_id=items % 4 + 1)
    logits = pd.Series(own_logits(model, rivals), items)
    assert case.top_items()["item"].tolist() == logits.nlargest(10).index.astype(str).tolist()


def test_freezing_a_gate_equals_holding_it_in_the_users_own_forward():
    model, label = OwnCan(), ROWS["label"]
    gates, own = opened(model).gates(), own_logits(model, ROWS)
    model.hold = torch.where(torch.arange(8) == 5, 1.0, torch.nan)
    held, price = own_logits(model, ROWS), gates.freeze(5)["open"]
    assert price.auc.value == pytest.approx(
        roc_auc_score(label, held) - roc_auc_score(label, own), abs=1e-5
    )
    loss = np.subtract(*(log_loss(label, 1 / (1 + np.exp(-z.astype(float)))) for z in (held, own)))
    assert price.log_loss.value == pytest.approx(loss, abs=1e-6) != 0


def test_the_gradient_at_a_gate_is_the_one_at_its_bias():
    model = OwnCan("raw").eval()
    run = opened(model)
    found = run.run.model("my-model").gate_gradients(
        run.data.batch(np.arange(120)), ROWS["label"].to_numpy()
    )
    label = torch.tensor(ROWS["label"].to_numpy()).float()
    nn.functional.binary_cross_entropy_with_logits(
        model(tensors(ROWS)), label, reduction="sum"
    ).backward()
    np.testing.assert_allclose(
        found.sum(0), torch.cat([h[2].bias.grad for h in model.gates]), atol=1e-4
    )


def test_gates_that_stop_short_of_the_sigmoid_give_the_same():
    whole, short = opened(), opened(gates="gates.*.2", gate_logits=True)
    np.testing.assert_allclose(
        short.gates().table()["mean"], whole.gates().table()["mean"], atol=1e-6
    )
    assert short.gates().freeze(1)["shut"].log_loss.value == pytest.approx(
        whole.gates().freeze(1)["shut"].log_loss.value, abs=1e-5
    )


def test_the_users_model_is_left_as_it_was():
    model = OwnCan().train()
    model.gates[0].eval()
    model.items.weight.requires_grad_(False)
    model.score.register_forward_hook(lambda *_: None)
    model(tensors(ROWS)).sum().backward()

    def state():
        return (
            [
                (m.training, len(m._forward_hooks), len(m._forward_pre_hooks))
                for m in model.modules()
            ],
            {name: tensor.tolist() for name, tensor in model.state_dict().items()},
            [
                (w.requires_grad, None if w.grad is None else w.grad.tolist())
                for w in model.parameters()
            ],
            model.attention.tolist(),
            torch.get_rng_state().tolist(),
        )

    before, adapter = state(), canviz.adapt(model, feed, ROWS, gates="gates", attention="score")
    adapter.record(0, 0.5)
    run = canviz.open(adapter)
    gates = run.gates()
    assert all(
        [gates.figure(), gates.freeze(), gates.trial(2), run.heads().verdict(), run.report()]
    )
    assert len(run.attention().checks()) == 1
    assert state() == before


def test_training_on_does_not_change_a_run_that_is_open():
    model = OwnCan()
    run, before = opened(model), own_logits(copy.deepcopy(model), ROWS)
    model.tower[-1].bias.data += 5
    assert run.case(FULL).effects().logit == pytest.approx(before[FULL], abs=1e-5)


def test_concurrent_viewers_get_the_answers_of_one_alone():
    def work(run, number):
        if number % 3:
            return run.case(number).behaviours()[["attention", "removal_effect"]].to_numpy()
        return np.array(run.gates().freeze(number % 8)["shut"].log_loss.value)

    alone, shared = opened(), opened()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda number: work(shared, number), range(32)))
    for number, own in enumerate(found):
        np.testing.assert_allclose(own, work(alone, number), atol=1e-6)


@pytest.mark.parametrize("weighing", WEIGHINGS)
def test_with_nothing_named_it_finds_the_same(weighing, capsys):
    found, named = opened(OwnCan(weighing), gates=None, attention=None), opened(OwnCan(weighing))
    pd.testing.assert_frame_equal(found.gates().table(), named.gates().table())
    pd.testing.assert_frame_equal(found.case(FULL).behaviours(), named.case(FULL).behaviours())
    said = capsys.readouterr().out
    assert "Attention over hist_item_id: score" in said and "Gates gates.0: 8 for each" in said


@pytest.mark.parametrize("wrap", [nn.DataParallel, torch.compile, copy.copy])
def test_a_probability_and_a_wrapped_model_give_the_same_logits(wrap):
    model = OwnCan()
    run = opened(wrap(model), call=lambda m, b: torch.sigmoid(m(b))[:, None])
    np.testing.assert_allclose(run.run.logits["my-model"], own_logits(model, ROWS), atol=1e-4)


def batch_statistics(model, batch):
    logit = model(batch)
    return 3 * (logit - logit.mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gates": "gate"}, "no such submodule. It has: items"),
        ({"gates": "tower"}, "gives no gates that multiply something"),
        ({"attention": "gates.0", "gates": None}, "gives no weights on the history"),
        ({"attention": "gates.0"}, "named both as gates and as attention"),
        ({"gate_fields": {"item": 5}}, "labels 5 gates, and there are 8"),
        ({"heads": 3}, "3 heads do not divide 8 gates"),
        ({"call": lambda m, b: OwnCan().eval()(b)}, "must call the model that it is given"),
        ({"call": lambda m, b: m(b)[:, None].expand(-1, 2)}, r"one number for each.*, 2\]"),
        ({"call": lambda m, b: b["itemid"]}, "asks for 'itemid'. The columns are: user_id"),
        ({"call": lambda m, b: m(b, 1)}, "raised TypeError"),
        ({"call": lambda m, b: m(b).tanh().abs()}, 'Say what it is: output="probability"'),
        ({"output": "probability"}, "but the model gives -"),
        ({"call": batch_statistics}, "with the other rows of its batch"),
        ({"predictions": np.full(120, 0.5)}, "does not reproduce your predictions.*In row"),
        ({"predictions": own_logits(OwnCan(), ROWS, left=True)}, "the padding's side"),
        ({"predictions": [0.5]}, "1 predictions, and 120 rows"),
        (
            {"rows": ROWS.assign(cate_id=ROWS["cate_id"] * 2)},
            "'cate_id' holds the id 8, and the table 'categories' has ids 0 to 4",
        ),
        (
            {"rows": ROWS.assign(item_id="i" + ROWS["item_id"].astype(str))},
            "'item_id' holds text: pass vocabulary=",
        ),
        ({"vocabulary": {"item_id": {1: 1}}}, "The vocabulary of 'item_id' lacks"),
        ({"rows": ROWS.drop(columns="label")}, "no label column"),
        ({"rows": ROWS.assign(label=2)}, "should be 0 or 1, and is 2 in row 0"),
        ({"rows": ROWS.assign(age=np.nan)}, "NaN"),
        ({"rows": ROWS.iloc[:0]}, "same number of rows, and at least one"),
        ({"history": "clicks"}, 'history="clicks": .* no such column'),
        ({"name": "../x"}, "only letters and digits"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_mistake_is_named_before_anything_is_drawn(options, message):
    with pytest.raises(InputError, match=message):
        opened(**options)


def test_the_callback_feeds_the_training_page(tmp_path):
    model = OwnCan()
    adapter = canviz.adapt(model, feed, ROWS, gates="gates", attention="score")
    for step in range(0, 50, 10):
        model.zero_grad()
        (loss := model(tensors(ROWS)).square().mean()).backward()
        model.gates[1][2].bias.data[0] = -30 * (step >= 20)
        adapter.record(step, loss, validation_auc=0.6)
    adapter.save_training(tmp_path / "training.parquet")
    for run in (canviz.open(adapter), opened(model, training=tmp_path / "training.parquet")):
        assert run.training().deaths().to_dict() == {4: 20}
        last = run.training().table().iloc[-1]
        norm = torch.cat([weight.grad.flatten() for weight in model.score.parameters()]).norm()
        assert (last["loss"], last["gradient_attention"]) == pytest.approx(
            (loss.item(), norm.item())
        )
    assert "was not recorded" in opened().training().verdict()


def test_a_second_sigmoid_is_never_applied_to_gates():
    with pytest.raises(InputError, match="ends in a sigmoid"):
        opened(gate_logits=True)


def test_a_model_that_learned_nothing_gets_a_note():
    def kinds(label):
        found = opened(rows=ROWS.assign(label=label.astype(int))).check()["models"]["my-model"]
        return [finding["kind"] for finding in found["findings"]]

    logits = own_logits(OwnCan(), ROWS)
    assert "near_chance" in kinds(logits < np.median(logits))
    assert "near_chance" not in kinds(logits > np.median(logits))


def test_lists_as_pandas_prints_them_are_read_under_any_header(tmp_path):
    rows = ROWS.assign(
        **{
            name: ROWS[name].map(lambda x: str(np.array(x).tolist()))
            for name in ("hist_item_id", "hist_cate_id")
        }
    )
    rows.rename(columns={"hist_cate_id": "past_cate"}).to_csv(tmp_path / "rows.csv", index=False)

    def renamed(model, batch):
        names = {name: name for name in ROWS} | {"hist_cate_id": "past_cate"}
        return feed(model, {name: batch[own] for name, own in names.items() if name != "user_id"})

    run = opened(rows=tmp_path / "rows.csv", call=renamed, history="hist_item_id")
    np.testing.assert_allclose(run.run.logits["my-model"], own_logits(OwnCan(), ROWS), atol=1e-4)


@pytest.mark.parametrize("change", ["max_norm", "clamp", "merge in eval mode", "batch norm"])
def test_a_reading_never_moves_the_users_weights(change):
    class Restless(OwnCan):
        def forward(self, batch):
            if change == "clamp":
                self.score[0].weight.data.clamp_(-0.1, 0.1)
            if change == "batch norm":
                self.norm(self.items(batch["item_id"]))
            return super().forward(batch)

        def train(self, mode=True):
            self.positions.data += change == "merge in eval mode" and not mode
            return super().train(mode)

    model = Restless()
    model.norm = nn.BatchNorm1d(model.items.embedding_dim)
    model.items.max_norm = 1.0 if change == "max_norm" else None
    before, adapter = copy.deepcopy(model.state_dict()), canviz.adapt(model, feed, ROWS)
    adapter.record(0)
    canviz.open(adapter).case(FULL).effects()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
