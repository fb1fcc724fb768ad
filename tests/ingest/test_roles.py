"""A header is a hint. What a column holds decides its role."""

import numpy as np
import pandas as pd
import pytest

from canviz.errors import InputError
from tests.support.impressions import (
    ITEMS,
    cases_of,
    category,
    one_item_a_row,
    slates,
    spelt,
    truth,
)
from tests.support.planted import as_rows, loaded, shop_items, shop_log

ROWS = one_item_a_row(slates())
PLAIN = ROWS[["user", "item", "time", "label"]]
LOG = shop_log(events=1_200, users=60)
DATES = pd.to_datetime(LOG["timestamp"], unit="s")


def beside(draw):
    """A list with an entry for each behaviour, drawn anew for every row."""
    random = np.random.default_rng(1)
    return ROWS["history"].map(lambda history: draw(random, len(history)).tolist())


def roles(result):
    return result.read.columns


def fields(result):
    return {field.name: field.side for field in result.splits.test.schema.fields}


@pytest.mark.parametrize(
    ("history", "negatives"),
    [("hist_item_id", "neg_hist_item_id"), ("seq_b", "seq_a"), ("past", "hist_other_items")],
)
def test_sampled_negatives_are_no_history_whatever_their_name(tmp_path, history, negatives):
    sampled = beside(lambda random, size: random.integers(1, ITEMS, size))
    rows = PLAIN.assign(**{negatives: spelt(sampled), history: spelt(ROWS["history"])})
    assert cases_of(loaded(tmp_path, rows)) == truth(ROWS)
    with pytest.raises(InputError, match=f"not a history of items.*--column history={history}"):
        loaded(tmp_path, rows, read={"columns": {"history": negatives}})


def test_a_history_of_categories_is_refused_though_they_are_item_ids_too(tmp_path):
    kinds = ROWS["history"].map(lambda history: list(map(category, history)))
    rows = PLAIN.assign(hist_a=spelt(kinds), hist_b=spelt(ROWS["history"]))
    assert cases_of(loaded(tmp_path, rows)) == truth(ROWS)
    with pytest.raises(InputError, match="'hist_a' is not a history of items"):
        loaded(tmp_path, rows, read={"columns": {"history": "hist_a"}})


def test_a_list_of_event_ids_does_not_take_the_place_of_the_items(tmp_path):
    events = [[f"{row.user}e{n}" for n in range(len(row.history))] for row in ROWS.itertuples()]
    rows = PLAIN.assign(hist_a=spelt(pd.Series(events)), hist_b=spelt(ROWS["history"]))
    assert cases_of(loaded(tmp_path, rows)) == truth(ROWS)


def test_a_users_tags_are_no_second_history(tmp_path):
    number = ROWS["user"].str[1:].astype(int)
    tags = number.map(lambda user: [user % 45 + 1, user % 11 + 1, 3][: user % 2 + 2])
    result = loaded(tmp_path, PLAIN.assign(history=spelt(ROWS["history"]), likes=spelt(tags)))
    assert cases_of(result) == truth(ROWS)


def test_each_list_beside_a_history_gets_its_own_use(tmp_path):
    lists = {
        "hist_action": beside(lambda random, size: random.integers(1, 5, size)),
        "hist_dwell_time": beside(lambda random, size: random.integers(1, 900, size)),
        "hist_c": ROWS["history"].map(lambda history: list(map(category, history))),
        "hist_item": ROWS["history"],
        "hist_when": ROWS["times"],
    }
    rows = PLAIN.assign(category=category(ROWS["item"]), **lists)
    rows = rows[rows["item"] > 30]  # the others' categories are only in the lists
    rows.to_parquet(tmp_path / "rows.parquet")
    test = loaded(tmp_path, tmp_path / "rows.parquet").splits.test

    assert test.items["category"].tolist() == [str(category(int(i))) for i in test.items["id"]]
    batch = test.batch(np.array([0]))
    case, item = test.cases.table.iloc[0], int(test.items["id"][test.cases.item[0]])
    row = rows.set_index(["user", "time", "item"]).loc[case["user"], case["time"], item]
    assert batch.histories[0].time.tolist() == row["hist_when"]
    assert test.details(batch).astype(float).to_dict("list") == {
        "action": row["hist_action"],
        "dwell time": row["hist_dwell_time"],
    }


def test_a_logs_ratings_stay_with_their_behaviours(tmp_path):
    log = LOG.drop(columns="behaviour").drop_duplicates(["user_id", "item_id"])
    log["rating"] = np.random.default_rng(2).integers(1, 6, len(log))
    test = loaded(tmp_path, log).splits.test
    batch, user = test.batch(np.array([0])), test.cases.table["user"][0]
    given = log[log["user_id"] == user].set_index("item_id")["rating"]
    expected = given[test.items["id"].to_numpy()[batch.histories[0].item]].tolist()
    assert expected and test.details(batch)["rating"].tolist() == expected


@pytest.mark.parametrize(
    ("coarse", "fine"), [("date", "request_time"), ("timestamp", "logged"), ("dt", "created")]
)
def test_of_two_times_the_finer_is_taken(tmp_path, coarse, fine):
    log = LOG.drop(columns="timestamp").assign(**{coarse: DATES.dt.date, fine: DATES})
    result = loaded(tmp_path, log)
    assert as_rows(result.splits.test) == as_rows(loaded(tmp_path, LOG).splits.test)
    assert result.accounts[0].columns[coarse] == "left out: it repeats the time"


def test_a_lone_date_is_the_time_and_readable_text_is_the_name(tmp_path):
    log = LOG.drop(columns="timestamp").assign(t_dat=DATES.dt.date)
    items = shop_items().rename(columns={"name": "label_text"}).assign(numberOfViews=range(40))
    result = loaded(tmp_path, log, items)
    assert roles(result)["time"] == ["t_dat"]
    assert result.splits.test.items["name"][0] == "Item 0"
    assert fields(result)["number_of_views"] == "item"


@pytest.mark.parametrize("blank", [None, "NULL", "0"])
def test_of_two_user_ids_the_filled_one_is_taken(tmp_path, blank):
    signed_in = LOG["user_id"].str.endswith("7")
    log = LOG.assign(anonymous_id=LOG["user_id"], user_id=LOG["user_id"].where(signed_in, blank))
    result = loaded(tmp_path, log)
    assert roles(result)["user"] == ["anonymous_id"] and not result.accounts[0].skipped


def test_words_and_dates_that_hold_small_numbers_are_no_history(tmp_path):
    day = DATES.dt.day.astype(str)
    log = LOG.assign(timestamp=DATES.dt.strftime("%d %b %Y %H:%M:%S"), page="deal of day " + day)
    assert as_rows(loaded(tmp_path, log).splits.test) == as_rows(loaded(tmp_path, LOG).splits.test)


def test_disguised_ids_keep_their_roles(tmp_path):
    names = ["session_id_hash", "product_sku_hash", "server_timestamp_epoch_ms", "product_action"]
    log = LOG.set_axis(names, axis=1).assign(event_type="event_product")
    assert as_rows(loaded(tmp_path, log).splits.test) == as_rows(loaded(tmp_path, LOG).splits.test)


def test_the_item_is_the_finest_id_that_users_share(tmp_path):
    log = shop_log(events=1_200, users=60, items=200).rename(columns={"item_id": "venueId"})
    log = log.assign(venueKindId=log["venueId"].astype(int) % 30, checkinId=range(len(log)))
    assert roles(loaded(tmp_path, log))["item"] == ["venueId"]
    with pytest.raises(InputError, match="--column item=venueId or --column item=friendId"):
        loaded(tmp_path, log.assign(friendId=np.random.default_rng(9).integers(0, 90, len(log))))


def test_a_latitude_is_neither_the_item_nor_its_category(tmp_path):
    place = LOG["item_id"].astype(int)
    columns = {"lat": 30.2359091167 + place / 70, "lon": -97.7951395833 - place / 90, "id": place}
    log = LOG[["user_id", "timestamp"]].assign(**columns)
    log.to_csv(tmp_path / "checkins.txt", sep="\t", index=False, header=False)
    found = roles(loaded(tmp_path, tmp_path / "checkins.txt"))
    assert found["item"] == ["column 5"] and "category" not in found


def test_a_category_that_does_not_follow_the_item_is_not_the_items(tmp_path):
    device = np.where(LOG["user_id"].str[-1] < "5", "mobile", "desktop")
    result = loaded(tmp_path, LOG.assign(**{"device.category": device}))
    assert fields(result)["device_category"] == "user" and "category" not in roles(result)


def test_a_session_is_no_field_of_the_item(tmp_path):
    visits = shop_log(events=900, users=60, items=4_000, taste=1).rename_axis("session_id")
    log = pd.concat([visits.assign(timestamp=visits["timestamp"] + n) for n in range(4)])
    assert "session_id" not in fields(loaded(tmp_path, log.reset_index()))


def test_a_list_is_never_an_id(tmp_path):
    rows = PLAIN.assign(item=spelt(ROWS["history"]), history=spelt(ROWS["history"]))
    with pytest.raises(InputError, match="holds lists, so it cannot be the item"):
        loaded(tmp_path, rows, read={"columns": {"item": "item", "history": "history"}})


def test_split_evidence_stops_and_names_the_flags(tmp_path):
    shipped = DATES + pd.to_timedelta(np.arange(len(LOG)) % 17 * 7.3, unit="D")
    log = LOG.drop(columns="timestamp").assign(placed=DATES, shipped=shipped)
    with pytest.raises(InputError, match="--column time=placed or --column time=shipped"):
        loaded(tmp_path, log)
    assert roles(loaded(tmp_path, log, read={"columns": {"time": "placed"}}))["time"] == ["placed"]


def test_each_file_has_its_own_roles_and_any_can_be_switched_off(tmp_path):
    log = LOG.assign(aisle=LOG["item_id"].astype(int) % 3)
    log[["user_id", "item_id", "aisle", "timestamp"]].to_csv(
        data := tmp_path / "log.csv", index=False, header=False
    )
    shop_items()[["item_id", "name", "price", "category"]].to_csv(
        items := tmp_path / "bare.csv", index=False, header=False
    )
    told = {"columns": {"category": 3}, "item_columns": {"name": [], "category": []}}
    catalogue = loaded(tmp_path, data, items, read=told).splits.test.items
    assert catalogue["name"].tolist() == catalogue["id"].tolist()
    assert catalogue["category"].tolist() == [str(int(i) % 3) for i in catalogue["id"]]

    result = loaded(tmp_path, data, items, read={"columns": {"ignore": 3}})
    assert result.accounts[0].columns["column 3"] == "left out, as told"
    assert result.accounts[1].columns["column 3"] == "item field (a number)"


def test_the_example_is_a_real_case(tmp_path):
    names = pd.DataFrame({"item": range(ITEMS), "title": [f"Book {n}" for n in range(ITEMS)]})
    example = loaded(tmp_path, PLAIN.assign(history=spelt(ROWS["history"])), names).example
    told = {
        f"User: {row.user}, at {pd.Timestamp(row.time, unit='s')}\n"
        f"Candidate: Book {row.item} (id {row.item})\n"
        f"Last behaviour: Book {row.history[-1]} (id {row.history[-1]})\n"
        f"The one before: Book {row.history[-2]} (id {row.history[-2]})\n"
        f"And before that: Book {row.history[-3]} (id {row.history[-3]})\n"
        "Outcome: clicked (label 1)"
        for row in ROWS[(ROWS["label"] == 1) & (ROWS["history"].map(len) > 2)].itertuples()
    }
    assert example in told


def test_a_long_name_is_refused_and_no_name_can_reverse_a_sentence(tmp_path):
    with pytest.raises(InputError, match="line 2: a cell has 5,000 characters, and the limit"):
        loaded(tmp_path, LOG, shop_items().replace("Item 0", "x" * 5_000))
    items = loaded(tmp_path, LOG.assign(item_id="\u202e" + LOG["item_id"])).splits.test.items
    assert not items["name"].str.contains("\u202e").any()


def test_a_leak_is_found_before_histories_are_cut(tmp_path):
    random = np.random.default_rng(0)
    histories = [random.permutation([item, *range(500, 559)]).tolist() for item in ROWS["item"]]
    result = loaded(tmp_path, PLAIN.assign(history=spelt(pd.Series(histories))))
    assert result.splits.warnings[0].startswith("Leak: ")
    assert not result.splits.test.cases.repeat_count().any()


def test_a_headerless_id_that_only_groups_a_finer_one_is_the_category(tmp_path):
    random = np.random.default_rng(0)
    user, track = random.integers(60, size=3_000), random.integers(300, size=3_000)
    artist = pd.Series(track // 10).map("a-{}".format)
    plays = pd.DataFrame(
        {
            "user": [f"user_{number}" for number in user],
            "time": pd.date_range("2009-01-01", periods=3_000, freq="h"),
            "artist": artist.mask(artist == "a-3"),
            "artist name": artist.str.replace("a-", "Band"),
            "track": [f"t-{number}" for number in track],
        }
    )
    plays.to_csv(path := tmp_path / "plays.tsv", sep="\t", index=False, header=False)
    items = loaded(tmp_path, path).splits.test.items.set_index("id")
    assert items.loc["t-57", "category"] == "a-5"

    # An order has one user, so it is no item, though it decides the item and is finer.
    orders = plays[["user", "artist name", "time"]].assign(order=plays.index.map("o-{}".format))
    pd.concat([orders, orders]).to_csv(path, sep="\t", index=False, header=False)
    assert "Band5" in set(loaded(tmp_path, path).splits.test.items["id"])


@pytest.mark.parametrize(("name", "per_user"), [("tags", False), ("user_tags", True), ("x", False)])
def test_codes_in_the_range_of_item_ids_are_no_second_history(tmp_path, name, per_user):
    random = np.random.default_rng(0)
    user, item, label = (random.integers(size, size=600) for size in (50, 60, 2))
    history, codes = (
        pd.Series([random.integers(1, 60, random.integers(1, 11)).tolist() for _ in user])
        for _ in range(2)
    )
    codes = codes[user].reset_index(drop=True) if per_user else codes
    rows = pd.DataFrame({"user_id": user, "item_id": item + 1, "label": label})
    rows = rows.assign(hist_item_id=spelt(history), **{name: spelt(codes)})
    assert roles(loaded(tmp_path, rows))["history"] == ["hist_item_id"]
