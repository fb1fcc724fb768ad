import re

import numpy as np
import pandas as pd
import pytest

from canviz.errors import InputError
from tests.support.planted import as_rows, joined, loaded, prepared_rows

ROWS = prepared_rows(rows=600)


def expected(rows, limit=50):
    return [
        (
            r.user_id,
            r.item_id,
            r.timestamp,
            r.label,
            (tuple((h, len(r.history) - 1 - n) for n, h in enumerate(r.history))[-limit:],),
        )
        for r in rows.itertuples()
    ]


def every_case(result):
    splits = result.splits
    return [row for part in (splits.train, splits.validation, splits.test) for row in as_rows(part)]


def with_history(change):
    return joined(ROWS.assign(history=[change(row) for row in ROWS.itertuples()]))


@pytest.mark.parametrize("separator", ["^", "\x02", " ", ",", "|"])
def test_joined_histories(tmp_path, separator):
    result = loaded(tmp_path, joined(ROWS, separator), history=4)
    assert every_case(result) == expected(ROWS, 4)
    assert not result.splits.warnings


def test_histories_as_lists(tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    ROWS.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    for data in (tmp_path / "rows.parquet", tmp_path / "rows.jsonl", ROWS):
        assert every_case(loaded(tmp_path, data)) == expected(ROWS)


def test_padded_and_reversed_lists(tmp_path):
    padded = with_history(
        lambda row: (row.history + ["0"] * 8)[:8] if row.history or row.Index % 2 else []
    )
    assert every_case(loaded(tmp_path, padded)) == expected(ROWS)
    backwards, told = with_history(lambda row: row.history[::-1]), {"history_order": "newest-first"}
    assert every_case(loaded(tmp_path, backwards, read=told)) == expected(ROWS)


def test_a_test_file_is_used_whole_and_in_order(tmp_path):
    test = prepared_rows(1, rows=300).iloc[::-1]
    splits = loaded(tmp_path, joined(ROWS), test=joined(test), max_test_cases=100).splits
    assert as_rows(splits.test) == expected(test)
    assert len(splits.train.cases) + len(splits.validation.cases) == len(ROWS)


def test_several_histories_are_separate_sequences(tmp_path):
    rows = joined(ROWS).rename(columns={"history": "click_seq"})
    rows["hist_buy_ids"] = joined(prepared_rows(1, rows=600))["history"]
    assert [s.name for s in loaded(tmp_path, rows).splits.train.schema.sequences] == [
        "click",
        "buy",
    ]


def test_the_six_columns_of_the_dien_authors(tmp_path):
    def category(item):
        return f"c{int(item[1:]) % 4}"

    rows = ROWS[ROWS["item_id"] != "i7"]  # so i7's category is only in the category histories
    lines = [
        [
            str(r.label),
            r.user_id,
            r.item_id,
            category(r.item_id),
            "\x02".join(r.history),
            "\x02".join(map(category, r.history)),
        ]
        for r in rows.itertuples()
    ]
    text = "".join("\t".join(line) + "\n" for line in lines)
    (tmp_path / "local_train").write_text(
        re.sub(r"i(\d+)", lambda m: str(15 * 10**8 + int(m[1])), text)
    )
    splits = loaded(tmp_path, tmp_path / "local_train").splits
    assert len(splits.train.schema.sequences) == 1
    assert splits.train.items["category"].tolist() == [
        category(i) for i in splits.train.items["id"]
    ]
    assert not set(splits.train.cases.table["user"]) & set(splits.test.cases.table["user"])


@pytest.mark.parametrize(
    "change",
    [
        lambda row: row.history + [row.item_id] * row.label,
        lambda row: [*row.history, row.item_id],
        lambda row: (
            [h for h in row.history if h != row.item_id]
            + [row.item_id] * (row.label and row.Index % 2)
        ),
    ],
    ids=["positives", "all", "half the positives"],
)
def test_a_history_that_holds_its_candidate_is_cleaned_and_reported(tmp_path, change):
    result = loaded(tmp_path, with_history(change))
    honest = ROWS.assign(
        history=[[h for h in r.history if h != r.item_id] for r in ROWS.itertuples()]
    )
    assert result.splits.warnings[0].startswith("Leak: ")
    assert every_case(result) == expected(honest)


def test_a_length_that_gives_away_the_label_is_refused(tmp_path):
    random = np.random.default_rng(0)
    rows = with_history(lambda row: [f"i{n}" for n in random.integers(40, 60, size=3 + row.label)])
    with pytest.raises(InputError, match="length of the history gives away the label"):
        loaded(tmp_path, rows)


def test_a_test_file_may_join_its_lists_and_spell_its_dates_less_clearly(tmp_path):
    def dated(rows, days):
        moments = pd.to_datetime(rows["timestamp"] + days * 86_400, unit="s")
        return rows.assign(timestamp=moments.dt.strftime("%d/%m/%Y %H:%M:%S"))

    test = prepared_rows(1, rows=100)
    splits = loaded(tmp_path, joined(dated(ROWS, 0), "^"), test=joined(dated(test, 17), " ")).splits
    assert as_rows(splits.test) == expected(test.assign(timestamp=test["timestamp"] + 17 * 86_400))


def test_lists_beside_the_history_are_no_sequences(tmp_path):
    rows = joined(ROWS).replace("i", "", regex=True).rename(columns={"history": "hist_item"})
    rows["hist_store"] = rows["hist_item"].str.replace(r"\d+", "5", regex=True)
    rows["hist_cate"] = rows["hist_item"].str.replace("^7^", "^^")
    assert len(loaded(tmp_path, rows).splits.train.schema.sequences) == 1


def test_an_id_with_spaces_is_one_entry(tmp_path):
    rows = with_history(lambda row: row.history[:1]).replace("i", "whole milk ", regex=True)
    assert loaded(tmp_path, rows).splits.train.cases.history_length.max() == 1


@pytest.mark.parametrize(
    ("step", "shift", "message"), [(1, 1, "later than their row"), (-1, -1, "other way")]
)
def test_history_times_must_lead_up_to_the_row(tmp_path, step, shift, message):
    times = [
        [r.timestamp + shift + step * n for n in range(len(r.history))] for r in ROWS.itertuples()
    ]
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, joined(ROWS).assign(hist_time=times))
