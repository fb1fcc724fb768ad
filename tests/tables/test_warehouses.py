"""What Spark, Hive, Trino and Delta Lake write."""

import bz2
import lzma
import sys
import uuid

import deltalake
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from canviz.errors import InputError
from canviz.tables.reader import read_table
from tests.support.planted import shop_log

LOG = shop_log(events=300, users=20)
CSV = LOG.to_csv(index=False).encode()
ARROW = pa.Table.from_pandas(LOG)


def rows(table):
    return sorted(table.as_text().to_pandas()[list(LOG)].to_numpy().tolist())


def in_parts(*names, markers=()):
    def save(folder):
        folder.mkdir()
        for number, name in enumerate(names):
            pq.write_table(ARROW.slice(150 * number, 150), folder / name)
        for name in markers:
            (folder / name).write_bytes(b"x")

    return save


SAVED = {
    "log.csv.zst": lambda path: path.write_bytes(pa.compress(CSV, "zstd", asbytes=True)),
    "log.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "log.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "log.orc": lambda path: pyarrow.orc.write_table(ARROW, path),
    "log.feather": lambda path: LOG.to_feather(path),
    "hive": in_parts("000000_0", "000000_0_copy_1"),
    "trino": in_parts(
        "20240313_101500_00012_abcde_0c8f1f0e-5d1b-4b57-8d51-0e1d7a3c9b11",
        "20240314_090102_00345_xk9zq_bucket-00001",
    ),
    "emr": in_parts(
        "part-00000-3f2a-c000.snappy.parquet",
        "part-00001-9bd1-c000.snappy.parquet",
        markers=("_SUCCESS", "day=1_$folder$", "_$folder$", ".part-00000.crc"),
    ),
    "delta": lambda path: deltalake.write_deltalake(path, ARROW, partition_by=["behaviour"]),
}


@pytest.mark.parametrize("name", SAVED)
def test_it_reads_as_the_clean_file_does(tmp_path, name):
    SAVED[name](tmp_path / name)
    assert rows(read_table(tmp_path / name)) == sorted(LOG.astype("str").to_numpy().tolist())


def test_a_delta_table_gives_only_its_live_rows(tmp_path, monkeypatch):
    deltalake.write_deltalake(tmp_path / "log", ARROW, partition_by=["behaviour"])
    deltalake.DeltaTable(tmp_path / "log").delete("user_id = 'u3'")
    live = LOG[LOG["user_id"] != "u3"]
    assert rows(read_table(tmp_path / "log")) == sorted(live.astype("str").to_numpy().tolist())

    with pytest.raises(InputError, match="part of a Delta Lake table"):
        read_table(tmp_path / "log" / "behaviour=buy")
    with pytest.raises(InputError, match="holds a Delta Lake table"):
        read_table(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"install the extra.*\[delta\]"):
        read_table(tmp_path / "log")


def test_two_tables_in_one_folder_are_refused(tmp_path):
    in_parts("events.parquet", "items.parquet")(tmp_path / "both")
    with pytest.raises(InputError, match="holds different tables"):
        read_table(tmp_path / "both")


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_a_uuid_is_spelt_as_usual(tmp_path, kind):
    ids = [uuid.UUID(int=2**127 + 255 * number) for number in range(3)]
    table = pa.table({"user": pa.array([own.bytes for own in ids], kind), "item": [1, 2, 3]})
    pq.write_table(table, tmp_path / "log.parquet")
    assert read_table(tmp_path / "log.parquet")["user"].texts.tolist() == list(map(str, ids))


def test_parquet_keeps_its_types_and_lists(tmp_path):
    table = pa.table({"id": [2**62 + 1], "share": [0.1], "history": [[3, 2**60 + 1]]})
    pq.write_table(table, tmp_path / "rows.parquet")
    assert read_table(tmp_path / "rows.parquet").rows.to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        ([r'"say \"hi\""', r'"12\", thin"', r'"a\\b, c"'], ['say "hi"', '12", thin', r"a\b, c"]),
        (['"say ""hi"""', '"C:\\dir\\"', '"a\\""b"'], ['say "hi"', "C:\\dir\\", 'a\\"b']),
    ],
    ids=["Spark's", "the standard's"],
)
def test_either_way_to_quote_a_quote(tmp_path, cells, names):
    lines = [f"{number},{cell},x\n" for number, cell in enumerate(cells)]
    (tmp_path / "items.csv").write_text("item,name,kind\n" + "".join(lines))
    assert read_table(tmp_path / "items.csv")["name"].texts.tolist() == names


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Молоко цельное", "Хлеб ржаной", "Сыр российский", "Чай чёрный"]),
        ("shift_jis", ["牛乳パック", "食パン六枚切り", "おにぎり", "緑茶のペットボトル"]),
        ("cp949", ["서울 우유", "식빵 한 봉지", "김치 찌개", "녹차 음료수", "사과 주스"]),
    ],
)
def test_the_encoding_is_found_and_named(tmp_path, encoding, names):
    text = "item,name\n" + "".join(f"{number},{name}\n" for number, name in enumerate(names))
    (tmp_path / "items.csv").write_bytes(text.encode(encoding))
    table = read_table(tmp_path / "items.csv")
    assert table["name"].texts.tolist() == names
    (chosen,) = table.account.encodings
    assert f"  Read as {chosen} text" in table.account.describe()


def test_a_list_with_no_quotes_names_that_cause(tmp_path):
    lines = [f"u{n},{list(range(n % 4 + 2))},1\n" for n in range(50)]
    (tmp_path / "rows.csv").write_text("user,history,label\n" + "".join(lines))
    with pytest.raises(InputError, match="line 2 holds a list with no quotes"):
        read_table(tmp_path / "rows.csv")


def test_a_list_of_users_under_a_title(tmp_path):
    (tmp_path / "users.csv").write_text("Users for the March test\n\nuser_id\n17\n23\n5\n")
    assert read_table(tmp_path / "users.csv", may_be_list=True)["user_id"].texts.tolist() == [
        "17",
        "23",
        "5",
    ]
