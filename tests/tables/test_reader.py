import gzip
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canviz.errors import InputError
from canviz.tables import text
from canviz.tables.column import TEXT, Column
from canviz.tables.export import safe_csv
from canviz.tables.lists import read_lists
from canviz.tables.reader import read_table
from canviz.tables.times import parse_times
from canviz.tables.values import identifiers, numbers

IDS = ["007", "7", "0", "NA", "-12", "1234567890123456789", "1234567890123456788"]


def read(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name)


def column(*cells):
    return Column("x", pa.array(cells, TEXT), np.arange(len(cells)) + 2)


def test_ids_stay_exact(tmp_path):
    table = read(tmp_path, "user,item\n" + "".join(f"{text},1\n" for text in IDS))
    assert list(identifiers(table["user"])) == IDS
    assert list(identifiers(column("123", "123.0", "1.10"))) == ["123", "123", "1.10"]


def test_ids_that_a_spreadsheet_rounded_are_refused():
    with pytest.raises(InputError, match=r"line 3: the id 1.23457E\+18 was rounded"):
        identifiers(column("5", "1.23457E+18"))


@pytest.mark.parametrize("block", [16, 50, 2**20])
def test_every_line_is_accounted_for_across_blocks(tmp_path, monkeypatch, block):
    head = "Export of 3 May\n\nuser,item,note\n" + "u1,1,a\n" * 8
    monkeypatch.setattr(text, "BLOCK", len(head) + block)
    body = 'u2,2,"two\nlines"\n\nu3,3\n,,\nu4,4,d\n' * 20 + "u5,5,e,extra"
    table = read(tmp_path, head + body)
    skipped = {
        why: (entry.rows, entry.first_lines[:2]) for why, entry in table.account.skipped.items()
    }
    assert skipped == {
        "above the table": (2, [1, 2]),
        "without 3 columns": (21, [15, 21]),
        "empty": (40, [14, 16]),
    }
    assert table.account.used == len(table.rows) == 48
    assert table.lines[table["user"].texts == "u4"].tolist() == list(range(17, 132, 6))


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("gbk", "牛奶"),
        ("utf-16", "牛奶"),
        ("utf-8-sig", "Café"),
        ("utf-8", "é"),
        ("utf-8", "Neë Vérô-Doçgévô"),
        ("cp1252", "Crème brûlée"),
    ],
)
def test_encodings_even_when_the_first_accent_comes_late(tmp_path, monkeypatch, encoding, name):
    monkeypatch.setattr(text, "BLOCK", 1_000)
    content = "item,name\n" + "1,plain\n" * 400 + f"2,{name}\n"
    assert read(tmp_path, content.encode(encoding))["name"].texts.iloc[-1] == name


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("user,item\n", "has no rows"),
        ("just a line\n", "no table|no rows"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,z\n', "line 2 opens a quote"),
        ('{\n"user": [1]}', "JSON Lines"),
        ('[{"user": 1}', "not valid JSON"),
        (b"PAR1 cut short", "cannot be read"),
        (bytes(range(256)) * 9, "not"),
        (",".join(f"c{'x' * n}" for n in range(1_001)) + "\n", "1,001 columns; the limit is 1,000"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_bad_files_get_one_line_that_names_them(tmp_path, content, message):
    with pytest.raises(InputError, match=f"^table.csv .*({message})"):
        read(tmp_path, content)


def test_a_json_array_is_read_as_json_lines_are(tmp_path):
    rows = pd.DataFrame({"id": IDS, "seen": [[name, "x"] for name in IDS]})
    table = read(tmp_path, rows.to_json(orient="records", indent=2)[:-1] + ", null, 5]")
    assert table["id"].texts.tolist() == IDS and table.account.read == len(IDS) + 2
    assert table["seen"].array.to_pylist() == rows["seen"].tolist()


def test_packed_files_have_limits(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", b"a" * 70_000_000)
    with pytest.raises(InputError, match="500 times its size"):
        read_table(tmp_path / "bomb.zip")
    with pytest.raises(InputError, match="500 times its size"):
        read(tmp_path, gzip.compress(b"a" * 80_000_000), "bomb.csv.gz")
    with pytest.raises(InputError, match="cannot be read"):
        read(tmp_path, gzip.compress(b"a,b\n1,2\n" * 999)[:-20], "cut.csv.gz")


def test_a_path_is_not_a_pattern(tmp_path):
    read(tmp_path, "a,b\n9,9\n", "log1.csv")
    assert read(tmp_path, "a,b\n1,2\n", "log[1].csv")["a"].texts.tolist() == ["1"]


@settings(max_examples=200)
@given(st.binary(max_size=60) | st.text('ab1,;\t"\n\r:{}é ', max_size=60).map(str.encode))
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, content):
    try:
        table = read(tmp_path_factory.getbasetemp(), content)
    except InputError as error:
        assert str(error).startswith("table.csv ")  # noqa: PT017
    else:
        assert table.account.used == len(table.rows) > 0


@given(
    st.lists(
        st.tuples(
            st.integers(0, 99), st.text('ab ,;"牛', min_size=1).filter(lambda t: t == t.strip())
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t|"),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, rows, separator):
    frame = pd.DataFrame(rows, columns=["item", "name"]).astype("str")
    table = read(tmp_path_factory.getbasetemp(), frame.to_csv(index=False, sep=separator))
    assert table.as_text().to_pandas().to_numpy().tolist() == frame.to_numpy().tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        "1710363900", "1710363900000", "1710363900000000", "1.7103639e9", "20240313210500",
        "2024-03-13 21:05", "2024-03-13T21:05:00Z", "2024-03-14T05:05:00+08:00",
        "2024/3/13 21:05:00",
        "13/03/2024 21:05", "3/13/2024 9:05:00 PM", "13.03.24 21:05", "13 Mar 2024 21:05",
        "March 13, 2024 9:05 pm", "2024年3月13日 21:05:00", "2024/3/13 下午9:05",
        "45364.878472222",
        "Wed, 13 Mar 2024 16:05:00 -0500", "Wed Mar 13 21:05:00 UTC 2024",
    ],
)  # fmt: skip
def test_any_one_spelling_of_a_time(spelling):
    times = parse_times(column(spelling, spelling, None), None)
    assert times.clock
    np.testing.assert_equal(times.seconds, [1710363900, 1710363900, np.nan])


def test_a_column_of_dates_is_read_one_way():
    march = parse_times(column("02/03/2024", "13/03/2024"), None).seconds
    assert march[1] - march[0] == 11 * 86_400
    with pytest.raises(InputError, match=r"line 2: 02/03/2024 could be .* --date-order"):
        parse_times(column("02/03/2024", "04/03/2024"), None)
    with pytest.raises(InputError, match="13/03/2024 is day-first, but 03/14/2024 is month-first"):
        parse_times(column("13/03/2024", "03/14/2024"), None)
    assert parse_times(column("02/03/2024"), "day-first").seconds[0] == march[0]


def test_numbers_in_either_convention():
    for cells in (
        ("1234.5", "2"),
        ("1234.5", "２"),
        ("1234,5", "2"),
        ("1.234,5", "2"),
        ("$1,234.50", "2"),
        ("1 234,5 €", "2"),
    ):
        assert numbers(column(*cells), None).tolist() == [1234.5, 2]
    with pytest.raises(InputError, match="--decimal"):
        numbers(column("1,234", "2"), None)
    assert numbers(column("1,234"), "comma")[0] == 1.234


@pytest.mark.parametrize(
    "cell", ["a^b", "a\x02b", "a b", "a, b", "['a', 'b']", '["a","b"]', "['a' 'b']"]
)
def test_lists_in_any_spelling(cell):
    entries, owner = read_lists(column(None, cell)).spread()
    assert (entries.texts.tolist(), owner.tolist()) == (["a", "b"], [1, 1])


def test_written_csv_holds_no_formula():
    frame = pd.DataFrame({"=head": ["=1+1", "@x", "-2+3", " +x", "-7", "a=b"], "n": -1.5})
    assert safe_csv(frame).decode().split("\r\n")[:-1] == [
        "'=head,n", "'=1+1,-1.5", "'@x,-1.5", "'-2+3,-1.5", "' +x,-1.5", "-7,-1.5", "a=b,-1.5",
    ]  # fmt: skip
