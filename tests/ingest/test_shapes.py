"""However the same impressions or events are laid out, they give the same cases."""

import json

import numpy as np
import pandas as pd
import pytest

from canviz.metrics import auc
from tests.support.impressions import cases_of, category, one_item_a_row, slates, spelt, truth
from tests.support.planted import as_rows, loaded, shop_log

VISITS = slates()
ROWS = one_item_a_row(VISITS)
LOG = shop_log(events=1_200, users=60)
WHEN = pd.to_datetime(VISITS["time"], unit="s")


def each(table, make):
    return [make(row) for row in table.itertuples()]


def mind(path):
    shown = each(VISITS, lambda v: " ".join(f"{i}-{int(i == v.clicked)}" for i in v.shown))
    columns = [VISITS["user"], WHEN.dt.strftime("%m/%d/%Y %I:%M:%S %p")]
    table = pd.concat([*columns, spelt(VISITS["history"], " "), pd.Series(shown)], axis=1)
    table.to_csv(path, sep="\t", header=False)


def lists_of_ids(path):
    table = VISITS[["user", "time", "history"]].assign(
        article_ids_inview=VISITS["shown"], article_ids_clicked=each(VISITS, lambda v: [v.clicked])
    )
    table.to_parquet(path)


def lists_of_flags(path):
    flags = each(VISITS, lambda v: [int(item == v.clicked) for item in v.shown])
    table = VISITS[["user", "time", "history"]].assign(slate=VISITS["shown"], labels=flags)
    table.to_json(path, orient="records", lines=True)


def one_clicked_id(path):
    VISITS[["user", "time"]].assign(
        reference=VISITS["clicked"],
        impressions=spelt(VISITS["shown"], "|"),
        prices=spelt(VISITS["shown"].map(lambda shown: [200 + 3 * n for n in shown]), "|"),
        history=spelt(VISITS["history"], "|"),
    ).to_csv(path, index=False)


def structs(path):
    history = each(
        ROWS, lambda r: [{"ts": t, "sku": i} for i, t in zip(r.history, r.times, strict=True)]
    )
    ROWS[["user", "item", "time", "label"]].assign(history=history).to_parquet(path)


def nested(path):
    records = each(
        ROWS,
        lambda r: {
            "user": {"id": r.user, "history": r.history},
            "item": {"id": r.item},
            "context": {"timestamp": r.time},
            "label": r.label,
        },
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def numbered(filler, stem="hist_{}", step=1):
    def save(path):
        cells = each(ROWS, lambda r: (r.history[::step] + [filler] * 10)[:10])
        wide = pd.DataFrame(cells, columns=[stem.format(n) for n in range(1, 11)])
        ROWS[["user", "item", "time", "label"]].join(wide).to_csv(path, index=False)

    return save


def bare_with_times(path):
    """No header, and the rows' own times are among those in the lists."""
    kinds = ROWS["history"].map(
        lambda history: [f"Kind {'abcdefgh'[category(i)]}" for i in history]
    )
    lists = {"ids": ROWS["history"], "kinds": kinds, "times": ROWS["times"]}
    table = ROWS[["label", "user", "item", "time"]].assign(
        **{name: spelt(column, ",") for name, column in lists.items()}
    )
    table.sort_values("time").to_csv(path, sep="\t", index=False, header=False)


SHAPES = {
    "train_data": bare_with_times,
    "behaviors.tsv": mind,
    "inview.parquet": lists_of_ids,
    "flags.jsonl": lists_of_flags,
    "clickouts.csv": one_clicked_id,
    "structs.parquet": structs,
    "nested.jsonl": nested,
    "blanks.csv": numbered(None),
    "zeros.csv": numbered(0),
    "newest-first.csv": numbered(None, "last_item_{}", -1),
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_of_impressions_gives_the_planted_cases(tmp_path, name):
    SHAPES[name](tmp_path / name)
    assert cases_of(loaded(tmp_path, tmp_path / name)) == truth(ROWS)


def test_a_table_of_histories_by_user_gives_each_case_only_its_past(tmp_path):
    VISITS.assign(time=WHEN)[["user", "time", "shown", "clicked"]].to_parquet(
        data := tmp_path / "behaviors.parquet"
    )
    last = VISITS.groupby("user", as_index=False).last()
    pd.DataFrame(
        {
            "user": last["user"],
            "impression_time_fixed": each(
                last, lambda v: list(pd.to_datetime([*v.times, v.time], unit="s"))
            ),
            "article_id_fixed": each(last, lambda v: [*v.history, v.clicked]),
        }
    ).to_parquet(users := tmp_path / "history.parquet")
    assert cases_of(loaded(tmp_path, data, users=users)) == truth(ROWS)


def test_impressions_with_no_history_get_the_users_earlier_clicks(tmp_path):
    VISITS[["user", "time", "shown", "clicked"]].to_parquet(tmp_path / "visits.parquet")
    clicks = each(
        ROWS, lambda r: r.history[len(r.history) - (r.time - ROWS["time"][0]) // 40_000 :]
    )
    assert cases_of(loaded(tmp_path, tmp_path / "visits.parquet")) == truth(
        ROWS.assign(history=clicks)
    )


def test_a_click_on_an_item_that_was_not_shown_is_counted(tmp_path):
    visits = VISITS[["user", "time", "shown"]].assign(
        clicked=VISITS["clicked"].where(VISITS.index >= 3, 999)
    )
    visits.to_parquet(tmp_path / "visits.parquet")
    account = loaded(tmp_path, tmp_path / "visits.parquet").accounts[0]
    assert account.columns["clicked"].endswith("not shown in their row: 3)")


def test_nested_sessions_are_an_event_log(tmp_path):
    events = LOG.set_axis(["session", "aid", "ts", "type"], axis=1)
    events = events.assign(aid=events["aid"].astype(int), ts=events["ts"] * 1_000)
    sessions = [
        {"session": session, "events": own[["aid", "ts", "type"]].to_dict("records")}
        for session, own in events.groupby("session")
    ]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, sessions)))
    result = loaded(tmp_path, tmp_path / "train.jsonl")
    assert as_rows(result.splits.test) == as_rows(loaded(tmp_path, LOG).splits.test)
    assert [account.used for account in result.accounts] == [60, 1_200]


def test_a_users_events_in_lists_with_a_flag_beside_them_are_no_impression(tmp_path):
    log = LOG.drop(columns="behaviour").assign(timestamp=LOG["timestamp"].rank().astype(int))
    lists = log.assign(is_organic=log.index % 3 == 0).sort_values("timestamp").groupby("user_id")
    lists.agg(list).reset_index().to_parquet(tmp_path / "users.parquet")
    result = loaded(tmp_path, tmp_path / "users.parquet")
    assert as_rows(result.splits.test) == as_rows(loaded(tmp_path, log).splits.test)


def test_events_that_hold_their_items_in_a_list_are_an_event_log(tmp_path):
    keys = ["user_id", "timestamp", "behaviour"]
    log = LOG.assign(timestamp=LOG["timestamp"] // 20_000 * 20_000)
    baskets = log.groupby(keys)["item_id"].agg(lambda ids: [{"item_id": i} for i in ids])
    baskets.rename("items").reset_index().to_parquet(tmp_path / "events.parquet")
    assert baskets.map(len).max() > 1
    result = loaded(tmp_path, tmp_path / "events.parquet")
    assert as_rows(result.splits.test) == as_rows(loaded(tmp_path, log).splits.test)


def test_an_item_listed_twice_in_a_row_is_one_decision(tmp_path):
    random = np.random.default_rng(0)
    lists = [random.integers(0, 900, random.integers(3, 40)) for _ in range(600)]
    twice = [np.repeat(items, random.integers(1, 3, len(items))) for items in lists]
    pd.DataFrame({"user_id": range(600), "items": twice}).to_parquet(tmp_path / "users.parquet")
    cases = loaded(tmp_path, tmp_path / "users.parquet").splits.train.cases
    assert auc(cases.label, cases.repeat_count()) == pytest.approx(0.5, abs=0.01)


def test_padding_is_told_from_an_item_with_the_same_id(tmp_path):
    rows = ROWS.assign(item=ROWS["item"].replace(1, 0))
    cells = each(rows, lambda r: (r.history + [0] * 10)[:10])
    table = rows[["user", "item", "time", "label"]].assign(history=spelt(pd.Series(cells)))
    assert (rows["item"] == 0).any() and cases_of(loaded(tmp_path, table)) == truth(rows)


@pytest.mark.parametrize("header", [False, True])
def test_rows_with_no_user_train_and_say_so(tmp_path, header):
    kinds = ROWS["history"].map(lambda history: list(map(category, history)))
    columns = {"hist_items": spelt(ROWS["history"], " "), "hist_cates": spelt(kinds, " ")}
    columns |= {"item": ROWS["item"], "cate": category(ROWS["item"]), "label": ROWS["label"]}
    pd.DataFrame(columns).to_csv(tmp_path / "rows.txt", sep=";", index=False, header=header)
    result = loaded(tmp_path, tmp_path / "rows.txt")
    assert sorted(case[1:] for case in cases_of(result)) == sorted(case[1:] for case in truth(ROWS))
    assert "no user column" in result.splits.warnings[0]
    assert "user" not in [field.name for field in result.splits.test.schema.fields]


def test_prepared_rows_with_no_label_get_negatives_that_popularity_cannot_tell(tmp_path):
    random = np.random.default_rng(0)
    popular = (random.random((6_000, 6)) ** 3 * 300).astype(int)
    rows = pd.DataFrame(
        {"session_id": range(6_000), "item_id_list": spelt(pd.Series(popular[:, 1:].tolist()), " ")}
    ).assign(item_id=popular[:, 0])
    splits = loaded(tmp_path, rows).splits
    cases, ids = splits.train.cases, splits.train.items["id"].astype(int).to_numpy()
    assert splits.negatives == "invented" and cases.label.mean() == 0.5
    positives = cases.table[cases.label == 1]
    assert (ids[positives["item"]] == popular[positives["user"].astype(int), 0]).all()
    assert auc(cases.label, -ids[cases.item]) == pytest.approx(0.5, abs=0.02)
    assert auc(cases.label, cases.repeat_count()) == pytest.approx(0.5, abs=0.02)


def test_the_rarest_types_of_behaviour_share_a_history(tmp_path):
    share = 0.75 ** np.arange(12)
    types = np.random.default_rng(0).choice(list("abcdefghijkl"), 6_000, p=share / share.sum())
    log = shop_log(users=60, items=2_000).assign(behaviour=types)
    splits = loaded(tmp_path, log, targets=["a", "l"], history=200).splits
    test = splits.test
    assert [sequence.name for sequence in test.schema.sequences] == [*"abcdefl", "other"]

    batch, case = test.batch(np.array([0])), test.cases.table.iloc[0]
    past = log[(log["user_id"] == case["user"]) & (log["timestamp"] < case["time"])]
    rare = past[past["behaviour"].isin(list("ghijk"))]
    assert len(batch.behaviours.item) == len(past) and len(rare)
    assert test.details(batch)["type"].dropna().tolist() == rare["behaviour"].tolist()
