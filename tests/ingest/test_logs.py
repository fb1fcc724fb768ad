import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from canviz.errors import InputError
from tests.support.planted import as_rows, loaded, shop_items, shop_log

LOG, ITEMS = shop_log(events=400, users=20), shop_items()
DATES = pd.to_datetime(LOG["timestamp"], unit="s")
CHINESE = ["用户ID", "商品ID", "时间", "行为类型"]


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/log.csv", LOG.to_csv(index=False))
        archive.writestr("__MACOSX/export/._log.csv", b"\0\1")


def partitioned(path):
    LOG.assign(timestamp=DATES).to_parquet(path, partition_cols=["behaviour"])
    (path / "_SUCCESS").touch()


def dated(layout):
    return lambda path: LOG.assign(timestamp=DATES.dt.strftime(layout)).to_csv(path, index=False)


SAVED = {
    "log.tsv": lambda p: LOG.to_csv(p, sep="\t", index=False),
    "semicolons.csv": lambda p: LOG.to_csv(p, sep=";", index=False, lineterminator="\r\n"),
    "log.csv.gz": lambda p: LOG.to_csv(p, index=False),
    "log.zip": zipped,
    "log.xlsx": lambda p: LOG.assign(timestamp=DATES, item_id=LOG["item_id"].astype(int)).to_excel(
        p, index=False, startrow=2
    ),
    "log.jsonl": lambda p: LOG.to_json(p, orient="records", lines=True),
    "log.parquet": lambda p: LOG.assign(item_id=LOG["item_id"].astype(float)).to_parquet(p),
    "spark": partitioned,
    "log.inter": lambda p: LOG.add_suffix(":token").to_csv(p, sep="\t", index=False),
    "log.dat": lambda p: p.write_text(LOG.to_csv(index=False, header=False).replace(",", "::")),
    "gbk.csv": lambda p: LOG.set_axis(CHINESE, axis=1).to_csv(p, index=False, encoding="gbk"),
    "utf16.txt": lambda p: LOG.to_csv(p, sep="\t", index=False, encoding="utf-16"),
    "headers.csv": lambda p: LOG.to_csv(
        p, index=False, header=[" User ID", "ITEM-ID", "Time Stamp ", "Behavior"]
    ),
    "title.csv": lambda p: p.write_text(
        "Shop log,,,\n\n" + LOG.to_csv(index=False).replace("\n", "\n\n", 9)
    ),
    "milliseconds.csv": lambda p: LOG.assign(timestamp=LOG["timestamp"] * 1_000).to_csv(
        p, index=False
    ),
    "day-first.csv": dated("%d/%m/%Y %H:%M:%S"),
    "american.csv": dated("%m/%d/%Y %I:%M:%S %p"),
    "two-columns.csv": lambda p: (
        LOG.drop(columns="timestamp")
        .assign(date=DATES.dt.date, time=DATES.dt.time)
        .to_csv(p, index=False)
    ),
    "shuffled.csv": lambda p: (
        LOG.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(p, index=False)
    ),
    "typed.csv": lambda p: (
        LOG.replace({"click": "Click.", "buy": "ｂｕｙ"})
        .assign(name=None, type=None)
        .to_csv(p, index=False)
    ),
    "r.txt": lambda p: LOG.to_csv(p, sep=" ", index_label=False),
    "year-first.csv": dated("%y/%m/%d %H:%M:%S"),
    "compact.csv": dated("%Y%m%d %H%M%S"),
    "apache.csv": dated("%d/%b/%Y:%H:%M:%S +0000"),
    "packed-time.csv": lambda p: (
        LOG.drop(columns="timestamp")
        .assign(date=DATES.dt.strftime("%Y%m%d"), time=DATES.dt.strftime("%H%M%S").astype(int))
        .to_csv(p, index=False)
    ),
    "seconds-watched.csv": lambda p: (
        LOG.drop(columns="timestamp")
        .assign(created_at=DATES, time=np.arange(400) % 90)
        .to_csv(p, index=False)
    ),
    "decimal.parquet": lambda p: LOG.assign(
        item_id=[Decimal(f"{item}.0000000000") for item in LOG["item_id"]]
    ).to_parquet(p),
    "with-index.csv": lambda p: LOG.to_csv(p),
}


def essence(result):
    train, test = result.splits.train, result.splits.test
    encoded = {name: values.tolist() for name, values in train.encoded_items.items()}
    return train.schema, as_rows(train), as_rows(test), encoded, train.items["name"].tolist()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return essence(loaded(tmp_path_factory.mktemp("clean"), LOG, ITEMS))


@pytest.mark.parametrize("name", SAVED)
def test_an_ordinary_file_gives_the_same_cases_as_a_clean_one(tmp_path, clean, name):
    SAVED[name](tmp_path / name)
    assert essence(loaded(tmp_path, tmp_path / name, ITEMS)) == clean


def test_an_item_table_with_decimal_commas_and_float_ids(tmp_path, clean):
    ITEMS.astype({"item_id": float}).to_csv(tmp_path / "i.csv", sep=";", decimal=",", index=False)
    assert essence(loaded(tmp_path, LOG, tmp_path / "i.csv")) == clean


def test_roles_by_position(tmp_path, clean):
    LOG.iloc[:, [1, 0, 2, 3]].to_csv(tmp_path / "bare.csv", index=False, header=False)
    told = {"columns": {"user": 2, "item": 1}}
    assert essence(loaded(tmp_path, tmp_path / "bare.csv", ITEMS, read=told)) == clean


def test_skipped_rows_are_counted_with_their_lines(tmp_path):
    log = LOG.astype("str").assign(quantity="1")
    log.loc[3, "user_id"], log.loc[5, "timestamp"], log.loc[8, "quantity"] = None, "soon", "-2"
    log.loc[9, "timestamp"] = "-1586903608"
    account = loaded(tmp_path, log).accounts[0]
    assert account.describe()[:5] == [
        "data.csv: 400 rows read, 396 used, 4 skipped",
        "  1 with no user (line 5)",
        "  1 with no readable time (line 7)",
        "  1 with an implausible time (line 11)",
        "  1 returns, with a negative quantity (line 10)",
    ]


def test_other_columns_become_fields_only_where_that_is_safe(tmp_path):
    log, random = shop_log(), np.random.default_rng(5)
    item = log["item_id"].astype(int)
    log = log.assign(
        brand=item % 3,
        country="c" + log["user_id"].str[-1],
        device=random.choice(["phone", "desk"], len(log)),
        rating=item % 5 + random.integers(3, size=len(log)),
        order_id=np.arange(len(log)) // 3,
    )
    genres = shop_items().assign(genres=["Crime|Drama", "Drama"] * 20)[["item_id", "genres"]]
    users = pd.DataFrame({"user_id": log["user_id"].unique()}).assign(age=lambda t: t.index + 20)
    fields = loaded(tmp_path, log, genres, users).splits.train.schema.fields
    assert {
        f.name: (f.side, f.kind)
        for f in fields
        if f.name not in ("item", "user", "hour", "weekday")
    } == {
        "category": ("item", "tags"),
        "brand": ("item", "category"),
        "age": ("user", "number"),
        "country": ("user", "category"),
        "device": ("context", "category"),
    }


def test_a_column_that_gives_away_the_label_is_left_out(tmp_path):
    log, random = shop_log(), np.random.default_rng(5)
    log["click"] = random.integers(2, size=len(log))
    log["dwell"], log["bid"] = log["click"] * random.random(len(log)), random.random(len(log))
    splits = loaded(tmp_path, log).splits
    assert [f.name for f in splits.train.schema.fields if f.kind == "number"] == ["bid"]
    assert splits.warnings == ("Column 'dwell' was left out: it gives away the label.",)


@pytest.mark.parametrize("label", ["clicks", "has_clicked", "点击标签", "是否购买"])
def test_a_labelled_log_is_not_mistaken_for_something_else(tmp_path, label):
    log, random = shop_log(events=1_000), np.random.default_rng(5)
    clicked = random.integers(2, size=len(log))
    log = log.assign(
        seq_no=np.arange(len(log)) % 30,
        hist_ctr=random.random(len(log)),
        click_time=log["timestamp"].where(clicked == 1),
        duration=clicked * random.integers(2, size=len(log)) * 1.5,
        **{label: clicked},
    )
    splits = loaded(tmp_path, log).splits
    assert splits.negatives == "real"
    assert {"duration", "click_time"}.isdisjoint(f.name for f in splits.train.schema.fields)


def test_an_impression_is_no_positive(tmp_path):
    log = LOG.replace("click", "impression")
    cases = loaded(tmp_path, log).splits.train.cases
    assert set(cases.time) <= set(log["timestamp"][log["behaviour"] == "buy"])


def test_placeholder_dates_and_null_users_are_skipped(tmp_path):
    log = LOG.assign(timestamp=DATES.dt.strftime("%Y/%m/%d %H:%M"))
    log.loc[3, "timestamp"], log.loc[4, "user_id"] = "9999/12/31 00:00", "\\N"
    assert set(loaded(tmp_path, log).accounts[0].skipped) == {
        "with no user",
        "with an implausible time",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"data": LOG.assign(customer_id=np.arange(400) % 30)},
            "--column user=user_id or --column user=customer_id",
        ),
        ({"data": LOG.drop(columns="timestamp")}, "no time column.*--column time=NAME"),
        (
            {"data": LOG.assign(timestamp="never")},
            "line 2: the time column 'timestamp' holds 'never'",
        ),
        ({"data": LOG.assign(timestamp="1.71003E+12")}, "were rounded"),
        ({"data": LOG.head(12)}, "Too little data"),
        ({"data": LOG.assign(timestamp=5)}, "only 1 distinct times"),
        ({"data": LOG.assign(label=1)}, "is 1 in every row. A model needs both classes"),
        ({"data": LOG.assign(label=np.arange(400) % 5)}, "are not 0 or 1"),
        (
            {"data": LOG, "items": ITEMS.assign(item_id=ITEMS["item_id"] + 900)},
            "items.csv matches no item",
        ),
        ({"data": LOG, "read": {"columns": {"user": "nobody"}}}, "has no such column"),
        ({"data": LOG, "history": {"cart": 5}}, "'cart'; the data has: buy, click"),
        ({"data": LOG, "test": LOG}, "--test goes with prepared rows"),
    ],
)
def test_unusable_data_gets_a_plain_message(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, **arguments)
