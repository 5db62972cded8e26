import csv
import io
import os
import random

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from targets import Chunks, TargetError, target
from targets.tables.compat import text_dtype

SHOPS = {"shop": ["North", "South"], "units": [3, 4]}


@pytest.mark.parametrize(
    "text",
    [
        "shop,units\nNorth,3\nSouth,4",
        "shop;units\r\nNorth;3\r\nSouth;4\r\n",
        "shop\tunits\rNorth\t3\rSouth\t4\r",
        "shop|units\nNorth|3\r\nSouth|4\n\n\n",
        '\ufeff"shop","units"\n"North","3"\n"South","4"\n',
        "sep=;\nshop;units\nNorth;3\nSouth;4\n",
        " shop , units \nNorth, 3\nSouth, 4 \n",
        'units, shop\n3, "North"\n4, "South"\n',
        "shop,units,\nNorth,3,\nSouth,4,\n",
        "shop,units\nNorth,3,\nSouth,4,\n",
        "shop,units\nNorth,3\nSouth,4,,\n",
        "shop,units,\nNorth,3\nSouth,4\n",
        "\n,\nshop,units\n\nNorth,3\n,\n  \nSouth,4\n,\n",
        "Sales\nshop,units\nNorth,3\nSouth,4\n",
        "Sales,\n,\nshop,units\nNorth,3\nSouth,4\n",
        "Sales, by shop\n\nshop;units\nNorth;3\nSouth;4\n",
        "Sales\nExported,2026-01-31\nBy,Kim\n\nshop,units\nNorth,3\nSouth,4\n",
        "Exported,2026-01-31\n\nshop,units\nNorth,3\nSouth,4\n",
        "# made by, for, with\n# version 2\nshop,units\nNorth,3\nSouth,4\n",
        ",,\n,shop,units\n,North,3\n,South,4\n",
    ],
)
def test_layouts(load, cells, text):
    assert cells(load(text)) == SHOPS


@pytest.mark.parametrize(
    ("values", "expected", "dtype"),
    [
        (["00501", "10001"], ["00501", "10001"], "str"),
        (["0", "-0.5", "10"], [0, -0.5, 10], "float64"),
        (["-01", "2"], ["-01", "2"], "str"),
        (["0x1F", "2"], ["0x1F", "2"], "str"),
        (["+4712345678", "+4787654321"], ["+4712345678", "+4787654321"], "str"),
        (["+1", "−2"], [1, -2], "int64"),
        (["9007199254740993", ""], [9007199254740993, None], "Int64"),
        (["9007199254740993", "NULL"], [9007199254740993, None], "Int64"),
        (["18446744073709551615", "1"], [2**64 - 1, 1], "uint64"),
        (["123456789012345678901234", "1"], ["123456789012345678901234", "1"], "str"),
        (["9007199254740993", "1.5"], ["9007199254740993", "1.5"], "str"),
        (["12E3456", "1"], ["12E3456", "1"], "str"),
        (["1e20", "inf", "nan"], [1e20, np.inf, None], "float64"),
        (["NA", "US", "", "null"], ["NA", "US", None, "null"], "str"),
        (["NA", "NA"], [None, None], "float64"),
        (["NA", "none"], ["NA", "none"], "str"),
        (["NA", "1", "n/a", "#N/A"], [None, 1, None, None], "float64"),
        (["TRUE", "false"], [True, False], "bool"),
        (["True", "NA"], [True, None], "object"),
        (["True", "1"], ["True", "1"], "str"),
        (["", ""], [None, None], "float64"),
        (["2026-01-31", "2026-02-01"], ["2026-01-31", "2026-02-01"], "str"),
        (["1,", "1,5"], ["1,", "1,5"], "str"),
        (["01,5", "1,5"], ["01,5", "1,5"], "str"),
        (["1,5", "12"], [1.5, 12], "float64"),
        (["1.234,5", "2.000"], [1234.5, 2000], "float64"),
        (["1,234.5", "2,000"], [1234.5, 2000], "float64"),
        (["1,234,567", "2,000"], [1234567, 2000], "int64"),
        (["1 234,5", "1\u00a0000"], [1234.5, 1000], "float64"),
        (["1'234.5", "2"], [1234.5, 2], "float64"),
        (["555 123 456", "555 000 111"], ["555 123 456", "555 000 111"], "str"),
        (["192.168.100.200", "172.100.101.102"], ["192.168.100.200", "172.100.101.102"], "str"),
        (["1.234", "0.500"], [1.234, 0.5], "float64"),
        (["1.5", "2,5"], ["1.5", "2,5"], "str"),
    ],
)
@pytest.mark.parametrize("rows_before", [0, 300])
def test_a_column_has_one_type_wherever_the_evidence_is(load, cells, tiny_blocks, values, expected, dtype, rows_before):
    rows = [values[-1]] * rows_before + values
    text = "n;x\n" + "".join(f"{n};{value}\n" for n, value in enumerate(rows))
    frame = load(text)
    assert cells(frame)["x"] == [expected[-1]] * rows_before + expected
    dtype = str(text_dtype()) if dtype == "str" else dtype
    assert frame["x"].dtype == dtype
    chunks = list(load(text, Chunks[pd.DataFrame]))
    assert {str(chunk["x"].dtype) for chunk in chunks} == {dtype}
    assert_frame_equal(pd.concat(chunks), frame)


def test_other_columns_settle_a_separator(load, cells):
    assert cells(load("a;b;c\n1.234;1,5;2,500\n")) == {"a": [1234], "b": [1.5], "c": [2.5]}
    assert cells(load('a,b,c\n"1,234",1.5,"1,2"\n')) == {"a": [1234], "b": [1.5], "c": ["1,2"]}
    assert cells(load('a,b\n"1,234",1\n'))["a"] == ["1,234"]
    with pytest.raises(TargetError, match=r"'1,234'.*decimal="):
        load("a;b\n1,234;1\n")


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,d,e\n1,1.5,x,True,2026-01-01\n,,,False,\n",
        "a,a,a.1,,a\n1,2,3,4,5\n",
        "a,b\n",
        ",a\n0,x\n1,y\n",
        "id,tags\n1,a|b|c\n2,d|e|f\n",
        "full name\nKim Lee\nMo; Jo\nAl\n",
        "#name,city\nKim,Paris\nMo,Rome\n",
        "country,2020,2021\nNO,1,2\n",
        "name,city\nKim,Paris\n\nMo,Rome\n",
        'a,b\n5" disk,1\n"x ""y""",2\n" padded",3\n',
        '"two\nlines",b\n1,2\n',
    ],
)
def test_a_clean_file_is_as_pandas_reads_it(load, text):
    expected = pd.read_csv(io.StringIO(text))
    assert_frame_equal(load(text), expected, check_dtype=len(expected) > 0)
    assert repr(load(text).to_dict()) == repr(expected.to_dict())  # NaN is not None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,4,5\n", "line 3 has 3 fields and the header has 2"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 fields"),
        ("a,b\nx,y,z\np,q,r\n", "line 2 has 3 fields"),
        ("a,b\n1,2\n3\n", "line 3 has 1 field and"),
        ("full name\nSmith, John\nDoe, Jane\n", "line 2 has 2 fields"),
        ("a,b\n1,2\n\nx,y,z\n1,2,3\n", "line 4 has 3 fields"),
        ('Title\n\na,b\n"x\ny",1\n1,2,3\n', "line 6 has 3 fields"),
        ("a,b,c\nKim,1,\nMo,2,x\nLee, Al,3,\n", "line 4 has more fields"),
        ('a,b\n1,"x\n2,y\n', "line 2 opens a quote"),
        ('a,b\n1,"x\n2,"y\n3,z\n', "line 2 opens a quote"),
        ('a,"b\n1,2\n', "opens a quote"),
        ("a,b\r\n" + "1,2\r\n" * 1202 + "1,2,3\r\n", "line 1,204 has 3 fields"),
        (b"a,b\n" + b"1,2\n" * 500 + "1,thé\n".encode("cp1252"), "line 502 is not UTF-8.*encoding="),
        ("a,b\n1,2\n".encode("utf-16-be"), 'not UTF-8.*encoding="utf-16-be"'),
        ("", "empty"),
    ],
    ids=range(15),
)
def test_errors_name_the_line(load, tiny_blocks, text, message):
    with pytest.raises(TargetError, match=f"data.csv.*{message}"):
        load(text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a:b\n007:NA\n1:US\n", {"sep": ":"}, {"a": ["007", "1"], "b": ["NA", "US"]}),
        ("a  b\n007 \t1\n", {"sep": r"\s+"}, {"a": ["007"], "b": [1]}),
        ("a::b\n007::1\n", {"sep": "::"}, {"a": ["007"], "b": [1]}),
        ("é;b\n007;1,5\n".encode("cp1252"), {"encoding": "cp1252"}, {"é": ["007"], "b": [1.5]}),
        ("é\tb\n007\t1\n".encode("utf-16"), {"encoding": "utf-16"}, {"é": ["007"], "b": [1]}),
        ("a;b\n007;1,234\n", {"decimal": ","}, {"a": ["007"], "b": [1.234]}),
        ("a;b\n007;1,234\n", {"thousands": ","}, {"a": ["007"], "b": [1234]}),
        ("007,1\n008,2\n", {"header": None}, {0: ["007", "008"], 1: [1, 2]}),
        ("007,1\n", {"names": ["a", "b"]}, {"a": ["007"], "b": [1]}),
        ("x,y\n007,1\n", {"names": ["a", "b"], "header": 0}, {"a": ["007"], "b": [1]}),
        ("x,y\n007,1\n", {"names": ["a", "b"], "skiprows": 1}, {"a": ["007"], "b": [1]}),
        ("x,y\na,b\n007,1\n", {"header": 1}, {"a": ["007"], "b": [1]}),
        ("x,y\na;b\n007;1\n", {"skiprows": 1}, {"a": ["007"], "b": [1]}),
        ("a,b\nkg,m\n007,1\n", {"skiprows": [1]}, {"a": ["007"], "b": [1]}),
        ("a,b\n007,1\nTotal\n", {"skipfooter": 1}, {"a": ["007"], "b": [1]}),
        ("a,b\n007,1\nragged\n", {"nrows": 1}, {"a": ["007"], "b": [1]}),
        ("a,b\n# note\n007,1# more\n", {"comment": "#"}, {"a": ["007"], "b": [1]}),
        ("a,b\n007,1\n1,2,3\n", {"on_bad_lines": "skip"}, {"a": ["007"], "b": [1]}),
        ("a,b,c\n007,1,2\n", {"usecols": ["b", "a"]}, {"a": ["007"], "b": [1]}),
        ("a,b\n007,1.50\n", {"dtype": {"b": str}}, {"a": ["007"], "b": ["1.50"]}),
        ("a,b\n007,007\n", {"dtype": {"b": "int8"}}, {"a": ["007"], "b": [7]}),
        ("a,b\nNA,1\n", {"dtype": str}, {"a": ["NA"], "b": ["1"]}),
        ("a,b\n007,x\n", {"converters": {"b": str.upper}}, {"a": ["007"], "b": ["X"]}),
        ("a,b\n007,2026-01-31\n", {"parse_dates": ["b"]}, {"a": ["007"], "b": [pd.Timestamp("2026-01-31")]}),
        ("a,b\nNA,-\n-,1\nUS,2\n", {"na_values": ["-"]}, {"a": ["NA", None, "US"], "b": [None, 1, 2]}),
        ("a,b\n,NA\nx,1\n", {"keep_default_na": False}, {"a": ["", "x"], "b": ["NA", "1"]}),
        ("a,b\n007,ja\n", {"true_values": ["ja"]}, {"a": ["007"], "b": [True]}),
        ("a,b\n'0,7',1\n", {"quotechar": "'", "decimal": "."}, {"a": ["0,7"], "b": [1]}),
        ('a,b\n"x,1\n', {"quoting": csv.QUOTE_NONE}, {"a": ['"x'], "b": [1]}),
        ("a,b\n1, x\n", {"skipinitialspace": False}, {"a": [1], "b": [" x"]}),
        ("a,a\nx,y\n007,1\n", {"header": [0, 1]}, {("a", "x"): ["007"], ("a", "y"): [1]}),
    ],
)
def test_an_option_overrides_only_its_own_decision(load, cells, text, options, expected):
    assert cells(load(text, **options)) == expected
    assert cells(pd.concat(load(text, Chunks[pd.DataFrame], **options))) == expected


def test_index_col_and_unknown_options(load):
    assert load("a,b\n007,1\n", index_col=0).loc["007", "b"] == 1
    assert load("a,b\n007,1\nx,\n", dtype_backend="numpy_nullable").dtypes.tolist() == ["string", "Int64"]
    with pytest.raises(TargetError, match="Did you mean 'skiprows'"):
        load("a\n1\n", skip_rows=1)


@pytest.mark.parametrize("seed", range(25))
def test_any_text_survives_any_block_boundary(load, cells, tiny_blocks, seed):
    chance = random.Random(seed)
    pieces = ["x", "é", ",", ";", '"', "\n", "\r\n", "\r", " ", "NA", "0", "\t"]
    rows = [["t" + "".join(chance.choices(pieces, k=chance.randrange(6))) for _ in range(3)] for _ in range(150)]
    text = io.StringIO()
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=chance.choice(",;\t|"), quoting=quoting).writerows([["a", "b", "c"], *rows])
    assert load(text.getvalue()).to_numpy().tolist() == rows


LATE_ROWS = [
    *(f"{n},1.5,x,1" for n in ["007", "-07", '"007"', " 007", "+4712345678", "+1", "NA", "na", "x", "1e999", "1.5"]),
    *(f"1,{x},x,1" for x in ["00.5", "-01.5", "9007199254740993", '"1,5"', "inf", "True", "", "0x1", "1_0", "1d5"]),
    *(f"1,1.5,{s},1" for s in ["007", "NA", " x", '" x"', '"a,b"', '"a\nb"', '"a\n1,1,"b', "a\0b", '"a,01"', ""]),
    *["1,1.5,x,", "1,1.5,x", "1,1.5,x,1,", "1,1.5,x,1,2", ",,,", "  ", "", '1,1.5,"a,b"', "1,1,x,1\r07,1,x,1"],
    "\r,1,2,3",
]


@pytest.mark.parametrize("late", LATE_ROWS)
def test_large_files_follow_the_same_rules(load, tiny_blocks, late):
    def outcome(text, **options):
        try:
            frame = load(text, **options)
        except TargetError as error:
            return str(error)
        return frame.dtypes.tolist(), frame.map(repr).to_dict("list")

    usuals = ["12,0.25,2026-01-02 09:00,3\n", "-12,0.05,2026-01-02 x,3\n"]
    texts = [f"n,x,s,last\n{usual * 90}{late}{ending}" for usual in usuals for ending in ("", f"\n{usual}")]
    # With an option, the general reader takes the place of the fast path.
    assert list(map(outcome, texts)) == [outcome(text, encoding="utf-8") for text in texts]


def test_stray_quotes_beside_quoted_newlines(load, tiny_blocks):
    frame = load("a,b\n" + '5" disk,"two\nlines"\n' * 200)
    assert frame.to_numpy().tolist() == [['5" disk', "two\nlines"]] * 200


def test_a_column_marked_as_text_in_one_part_is_text_in_all(project):
    project.write("parts/1.csv", "code,n\n1.50,1\n")
    target("parts/2.csv").dump(pd.DataFrame({"code": ["2"], "n": [2]}))
    assert target("parts").load(pd.DataFrame)["code"].tolist() == ["1.50", "2"]


@pytest.mark.parametrize(
    "text", ['"a","b"\n"1","2"\n', '"a","b"\n"1",2\n', 'a,b\n"1",2\n', '"a",b\n1,2\n', '"a a",b\n"1,200.5",2\n']
)
def test_the_quotes_of_other_programs_leave_numbers_numbers(load, text):
    assert [dtype.kind in "if" for dtype in load(text).dtypes] == [True, True]


@pytest.mark.parametrize("last", ["1", "007"])
def test_a_large_compressed_file_follows_the_same_rules(tiny_blocks, last):
    text = "n,x\n" + "".join(f"{n},{n * 7919}\n" for n in range(300)) + f"1,{last}\n"
    for name in ("a.csv", "a.csv.gz"):
        target(name).write(text)
    assert_frame_equal(target("a.csv.gz").load(), target("a.csv").load())


def test_a_line_of_one_tab_is_read_alike_in_a_large_file(load, tiny_blocks):
    assert load("a\n" + "x\n" * 300 + "\t\n")["a"].tolist()[-1] == "\t"


def test_a_number_among_na_values_matches_by_value(load, cells):
    assert cells(load("a,b\n-999,-999.00\n2,2.5\n", na_values=[-999.0])) == {"a": [None, 2], "b": [None, 2.5]}


def test_a_byte_order_mark_inside_is_kept_wherever_a_block_starts(load, tiny_blocks):
    assert set(load("a,b\n" + "\ufeffx,1\n" * 100)["a"]) == {"\ufeffx"}


def test_two_dots_after_a_link_lead_where_open_would(project, tiny_blocks):
    project.write("t.csv", "a,b\n" + "1,1\n" * 200)
    project.write("real/t.csv", "a,b\n" + "2,2\n" * 200)
    (project / "real/inner").mkdir()
    os.symlink("real/inner", "link")
    assert set(target("link/../t.csv").load()["a"]) == set(target("link/../*.csv").load()["a"]) == {2}
    target("link/../k.sharded").dump(pd.DataFrame({"a": [1]}))
    assert os.path.isdir("real/k.sharded")
