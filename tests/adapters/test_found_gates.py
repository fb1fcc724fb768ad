"""Gates, routers and outputs are found with no options, and are the module's own."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

import canviz
from canviz import InputError
from tests.support.rankers import (
    EXPERTS,
    ITEMS,
    WIDTH,
    Fields,
    Gated,
    Mixture,
    opened,
    ranker_rows,
    run_on,
    task_rows,
    tensors,
)

TASKS = task_rows()
ROWS = {name: own for name, own in TASKS.items() if name != "is_buy"}
RANGES = {"senet": 1, "relu senet": np.nan, "pepnet": 2, "tanh": 2, "hard": 1, "in place": 1}
RANGES |= {"pruned": 2, "stretched": 1}


@pytest.mark.parametrize("kind", RANGES)
def test_each_kind_of_gate_is_read_and_frozen_in_its_own_range(kind):
    model = Gated(kind)
    gates, own = opened(model, ROWS).gates(), run_on(model, ROWS)
    table, label = gates.table(), ROWS["is_click"]
    np.testing.assert_allclose(table["mean"], model.gate.mean(0), atol=1e-5)
    np.testing.assert_allclose(table["spread"], model.gate.std(0, correction=0), atol=1e-3)
    np.testing.assert_allclose(table["high"], RANGES[kind])
    assert list(table["field"].unique()) == ["item_id", "cate_id", "device"]
    model.hold = torch.where(torch.arange(len(table)) == 1, 0.0, torch.nan)
    expected = roc_auc_score(label, run_on(model, ROWS)) - roc_auc_score(label, own)
    assert gates.freeze(1)["shut"].auc.value == pytest.approx(expected, abs=1e-4) != 0


def test_a_gate_is_judged_by_its_own_range():
    doubled, unbounded = Gated("pepnet"), Gated("relu senet")
    doubled.personal.weight.data[:3] = 0
    doubled.personal.bias.data[:3] = torch.tensor([-9, 0, 9])  # 0, 1 and 2
    unbounded.excite[2].bias.data[:2] = torch.tensor([-9, 9])
    states = [list(opened(m, ROWS).gates().table()["state"]) for m in (doubled, unbounded)]
    assert states[0][:4] == ["stuck_shut", "constant", "stuck_open", "graded"]
    assert states[1][0] == "stuck_shut" and "stuck_open" not in states[1]


class Stepped(nn.Module):
    """A hand-written recurrence, an ESMM product, and a gate whose result is thrown away."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.items, self.update = nn.Embedding(ITEMS, WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.idle, self.ends = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2)

    def forward(self, batch):
        state = t = self.items(batch["item_id"])
        for step in self.items(batch["hist_item_id"]).unbind(1):
            keep = self.update(torch.cat([state, step], 1)).sigmoid()
            state = keep * state + (1 - keep) * step
        _ = self.idle(t).sigmoid() * state
        click, buy = self.ends(state * t).sigmoid().unbind(1)
        return click * buy


@pytest.mark.parametrize("model", [Gated("dice"), Stepped()], ids=["dice", "stepped"])
def test_what_only_looks_like_a_gate_is_none(model):
    assert "no gates" in opened(model, ranker_rows()).obstacle("gates")


@pytest.mark.parametrize(
    "routing", ["softmax", "scatter", "dispatch", "switch", "straight through", "biased"]
)
def test_a_router_has_its_own_loads_and_its_dead_expert_is_a_fault(routing):
    model = Mixture(routing)
    run = opened(model, TASKS)
    run_on(model, TASKS)
    routes, table = torch.stack(model.routes), run.routers().table()
    np.testing.assert_allclose(table["load"], routes.mean(1).flatten(), atol=1e-5)
    shares = routes / routes.sum(2, keepdim=True)
    entropy = torch.special.entr(shares).sum(2).mean(1) / np.log(EXPERTS)
    np.testing.assert_allclose(table["entropy"][::EXPERTS], entropy, atol=1e-4)
    assert table["task"].tolist() == ["ctr"] * EXPERTS + ["buy_pred"] * EXPERTS
    found = run.check()["models"]["my-model"]
    dead = [(g["unit"], g["dimension"]) for g in found["gates"] if g["state"] == "stuck_shut"]
    unused = (routes.amax(1) < 1e-6).nonzero().tolist()
    assert dead == [(f"routers.{task}", expert) for task, expert in unused] and found["fault"]
    assert "“routers.1” almost never uses expert 2" in run.routers().verdict()


class TokenMixture(nn.Module):
    """Every token is routed, and only the candidate's result is read."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.items, self.router = nn.Embedding(ITEMS, WIDTH), nn.Linear(WIDTH, EXPERTS)
        self.experts = nn.Linear(WIDTH, EXPERTS * WIDTH)

    def forward(self, batch):
        x = self.items(torch.cat([batch["hist_item_id"], batch["item_id"][:, None]], 1))
        x = x + x.mean(1, keepdim=True)
        self.weights = self.router(x).softmax(2)
        mixed = self.weights[..., None] * self.experts(x).unflatten(2, (EXPERTS, WIDTH))
        return mixed[:, -1].sum((1, 2))


def test_only_the_tokens_whose_routing_reaches_the_score_are_counted():
    model, rows = TokenMixture(), ranker_rows()
    table = opened(model, rows).routers().table()
    run_on(model, rows)
    assert set(table["router"]) == {"router, last token"}
    np.testing.assert_allclose(table["load"], model.weights[:, -1].mean(0), atol=1e-5)


def test_an_experts_worth_and_its_slice_are_what_was_planted():
    model = Mixture(returns="tuple")
    routers, own = opened(model, TASKS).routers(), run_on(model, TASKS)
    model.without = 1
    expected = [
        roc_auc_score(TASKS[label], after) - roc_auc_score(TASKS[label], before)
        for label, before, after in zip(
            ("is_click", "is_buy"), own, run_on(model, TASKS), strict=True
        )
    ]
    np.testing.assert_allclose(routers.table()["auc_change"][1::EXPERTS], expected, atol=1e-4)
    assert routers.routed().query("expert == 1")["slice"].iloc[0] == "Field device: 2"


@pytest.mark.parametrize(
    ("returns", "names"),
    [
        ("dict", ["buy_pred", "ctr"]),
        ("tuple", ["is_click", "is_buy"]),
        ("columns", ["is_click", "is_buy"]),
    ],
)
def test_each_output_has_its_own_label_and_no_label_is_a_field(returns, names):
    run = opened(Mixture(returns=returns), TASKS)
    click, buy = run_on(Mixture(returns="tuple"), TASKS)
    assert run.outputs == names
    for name in names:
        logits, label = (buy, "is_buy") if "buy" in name else (click, "is_click")
        chosen = run.at_output(name)
        np.testing.assert_allclose(chosen.run.logits["my-model"], logits, atol=1e-4)
        assert chosen.metrics()["auc"].iloc[0] == pytest.approx(roc_auc_score(TASKS[label], logits))
        assert not {"is_buy", "is_click"} & {field.name for field in chosen.data.schema.fields}


def test_labels_can_be_told_and_two_classes_are_one_output():
    told = opened(Mixture(returns="tuple"), TASKS, label=["is_buy", "is_click"])
    assert told.outputs == ["is_buy", "is_click"]
    model = Fields()

    def two_classes(own, batch):
        logit = own(batch)
        return torch.stack([-logit / 2, logit / 2], 1)

    run = canviz.open(canviz.adapt(model, lambda *given: two_classes(*given).softmax(1), ROWS))
    np.testing.assert_allclose(run.run.logits["my-model"], run_on(model, ROWS), atol=1e-5)
    with pytest.raises(InputError, match="second logit minus the first"):
        canviz.open(canviz.adapt(model, two_classes, ROWS))
    unusual = {
        name.replace("is_buy", "like").replace("is_click", "finish"): own
        for name, own in TASKS.items()
    }
    assert opened(Mixture(returns="tuple"), unusual).outputs == ["finish", "like"]
    with pytest.raises(InputError, match="label="):
        opened(model, unusual)


def test_a_gate_that_is_bounded_by_hand_is_taken_when_it_is_named():
    class Squashed(nn.Linear):
        def forward(self, x):
            return (1 + nn.functional.softsign(super().forward(x))) / 2

    model = Gated("plain")
    with pytest.raises(InputError, match="gates lie between 0 and 1"):
        opened(model, ROWS, gates="personal")
    model.personal = Squashed(WIDTH, 3 * WIDTH)
    table = opened(model, ROWS, gates="personal").gates().table()
    run_on(model, ROWS)
    np.testing.assert_allclose(table["mean"], model.gate.mean(0), atol=1e-5)


def test_integrated_gradients_equal_a_plain_sum_along_the_path():
    model, number = Fields(), 5
    found = opened(model, ROWS).case(number).attributions()
    batch = {name: values[[number]] for name, values in tensors(ROWS).items()}
    point = torch.cat([model.embed(batch).flatten(1), batch["age"][:, None]], 1).detach()
    path = (torch.linspace(0, 1, 4_001)[:, None] * point).requires_grad_()
    model.tower(path).sum().backward()
    shares = [float(part.sum()) for part in (path.grad.mean(0) * point[0]).split(WIDTH)]
    assert list(found.fields) == ["item_id", "cate_id", "device", "age"]
    np.testing.assert_allclose(list(found.fields.values()), shares, atol=5e-3)


def test_dead_units_are_counted_in_a_users_layer():
    model = Fields()
    model.tower[0].bias.data[:9] = -50
    findings = opened(model, ROWS).check()["models"]["my-model"]["findings"]
    (dead,) = [finding for finding in findings if finding["kind"] == "dead_units"]
    assert "9 of 16 hidden units in the “tower.0” layer" in dead["message"]


def test_an_item_that_no_row_holds_can_be_the_candidate_and_new_rows_can_be_scored():
    model, ids = Fields(), np.arange(1, ITEMS + 2)
    rows = pd.DataFrame(ROWS).query("item_id != 7")
    items = pd.DataFrame({"item_id": ids, "cate_id": ids % 4, "name": [f"Film {n}" for n in ids]})
    run = opened(model, rows, items=items.assign(category=[f"Genre {n % 4}" for n in ids]))
    new = rows.head(3).drop(columns="is_click").assign(item_id=7, cate_id=3)
    own = run_on(model, {name: new[name].to_numpy() for name in new})
    assert run.case(0).what_if(candidate="7").effects().logit == pytest.approx(
        float(own[0]), abs=1e-5
    )
    np.testing.assert_allclose(run.score_rows(new)["my-model_logit"], own, atol=1e-5)
    assert "Field cate_id: Genre 3" in run.slices
    with pytest.raises(InputError, match=r"the table 'tables\.item_id' has ids 0 to 29"):
        run.case(0).what_if(candidate=str(ITEMS + 1))
