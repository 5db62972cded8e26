"""Files that other readers misread. Each gives the right table, or an error whose own advice then does."""

import ast
import csv
import io
import random
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from targets import Chunks, TargetError, target
from targets.formats.csv import quotes


def advised(error, name):
    """The first value that a message gives for an option."""
    return ast.literal_eval(re.search(rf"""{name}=(\[[^]]*\]|"[^ ]+"|\d+)""", str(error.value))[1])


@pytest.fixture(params=["csv", "xlsx"])
def load_either(request, load):
    """Comma-separated text, as it is or as the cells of a sheet."""

    def load_sheet(text, **options):
        content = io.BytesIO()
        with pytest.importorskip("xlsxwriter").Workbook(content, {"strings_to_numbers": True}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(csv.reader(io.StringIO(text))):
                sheet.write_row(number, 0, row)
        return load(content.getvalue(), name="data.xlsx", **options)

    return load if request.param == "csv" else load_sheet


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ('id\ttitle\n1\t"Jaws" and others\n', ['"Jaws" and others']),
        ('id,title\n1,"a, b"\n2,"Up" (2009)\n3,"ok" \n', ["a, b", '"Up" (2009)', "ok "]),
        ('id;title\n1;5" nail\n2;"She said "no" twice"\n', ['5" nail', '"She said "no" twice"']),
        ('id,title\n1,"C:\\dir\\"\n', ["C:\\dir\\"]),
        (
            'id,title\n1,"Main St\nOslo, Norway"\n2,"Flat 2\n12, High St"\n',
            ["Main St\nOslo, Norway", "Flat 2\n12, High St"],
        ),
        ("id,title\n1,'tis so\n2,the dogs'\n3,'Up'\n", ["'tis so", "the dogs'", "'Up'"]),
    ],
)
def test_quotes_that_are_part_of_a_value(load, text, right):
    assert load(text)["title"].tolist() == right


@pytest.mark.parametrize(
    ("text", "option", "right"),
    [
        ('id\ttitle\nA\t"Big\nB\tsmall\nC\t9"\nD\tx\n', "quoting", ['"Big', "small", '9"', "x"]),
        ('id,title,n\n1,"Big,5\n2,9",6\n', "quoting", ['"Big', '9"']),
        ('title\ttag\n"\tMARK\nhi\tWORD\n"\tMARK\n', "quoting", ['"', "hi", '"']),
        ('id\ttitle\n1\t"a\n2\t""\n3\tb"\n', "quoting", ['"a', '""', 'b"']),
        ('id,title\nA,"a\nB,b\nC,c\nD,d"\n', "quoting", ['"a', "b", "c", 'd"']),
        ('id,title,n\n1,"9\\"",3\n2,"b",4\n', "escapechar", ['9"', "b"]),
        ("id,title\n1,a\n# checked\n2,b\n", "comment", ["a", "b"]),
        ('id\ttitle\n1\t"a\n\n2\tb"\n', "quoting", ['"a', 'b"']),
        ("id,title\n1,a\\,b\n", "escapechar", ["a,b"]),
        ("title\tn\na\\\nb\t1\n", "escapechar", ["a\nb"]),
        ("id,title\nNULL,'Up'\n2,'On'\n", "quotechar", ["Up", "On"]),
        ('id,title\n1,"Big\n2,small\n', "quoting", ['"Big', "small"]),
        ('id,title\n1,"a \\"b\\" c"\n', "escapechar", ['a "b" c']),
        ('id,title\n1,"a \\"b\\", c\nd"\n', "escapechar", ['a "b", c\nd']),
        ('id,title\n1,"9\\""\n2,x\n', "escapechar", ['9"', "x"]),
        ('id,title\n1,"9\\",x"\n', "escapechar", ['9",x']),
        ("'id','title'\n1,'Up'\n", "quotechar", ["Up"]),
        ("id;title\n1,5;'Up'\n2;'it''s'\n", "quotechar", ["Up", "it's"]),
        ("id,title\n1,Up\n2,'Oslo, Norway'\n", "quotechar", ["Up", "Oslo, Norway"]),
        ("id,title\n1,a\n2,b\n".encode("utf-16-le"), "encoding", ["a", "b"]),
    ],
)
def test_the_advice_cures(load, text, option, right):
    with pytest.raises(TargetError) as error:
        load(text)
    assert load(text, **{option: advised(error, option)})["title"].tolist() == right


def test_single_quotes_with_backslashes(load):
    text = "id,name\n1,'O\\'Neil'\n2,'Bo'\n"
    with pytest.raises(TargetError) as error:
        load(text)
    options = {name: advised(error, name) for name in ("quotechar", "escapechar")}
    assert load(text, **options)["name"].tolist() == ["O'Neil", "Bo"]


def test_the_missing_value_of_mysql_survives_escapechar(load, cells):
    text = 'id,text,n\n1,"9\\" nail",\\N\n2,\\N,5\n3,\\\\N,6\n'
    assert cells(load(text, escapechar="\\")) == {"id": [1, 2, 3], "text": ['9" nail', None, "\\N"], "n": [None, 5, 6]}


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("options", [{}, {"nrows": 10_000}])
@pytest.mark.parametrize(("cell", "value"), [('"NA"', "NA"), ('""', None), ('"SE"', "SE")])
@pytest.mark.parametrize("word", ["NA", "NULL"])
def test_a_bare_word_is_missing_where_all_text_is_quoted(load, cells, tiny_blocks, count, options, cell, value, word):
    text = '"land","n"\n' + f'"US",1\n{word},2\n' * count + f"{cell},3\n"
    assert cells(load(text, **options))["land"] == ["US", None] * count + [value]


def test_a_bare_word_beside_other_bare_text_is_text(load):
    assert load('"land","town"\nUS,"Troy, NY"\nNA,Windhoek\n')["land"].tolist() == ["US", "NA"]


def test_spaces_between_columns_as_r_writes_them(load):
    text = '"x" "y"\n"r 1" 1 2\n"r 2" 3 4\n'
    with pytest.raises(TargetError, match='sep=" "'):
        load(text)
    assert load(text, sep=" ")["y"].to_dict() == {"r 1": 2, "r 2": 4}


def test_a_rule_under_the_header(load):
    assert load("id,name\n--,----\n1,oak\n").to_dict("list") == {"id": [1], "name": ["oak"]}


def test_the_questions_of_a_survey(load_either):
    text = "id,Q1,Q2\nYour number,Your age,Your town\n1,34,Oslo\n2,40,Rome\n"
    with pytest.raises(TargetError, match="second header") as error:
        load_either(text)
    assert load_either(text, skiprows=advised(error, "skiprows"))["Q1"].tolist() == [34, 40]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_byte_order_mark_tells_the_encoding(load, tiny_blocks, encoding):
    content = ("n\ttown\r\n" + "1\tTromsø\r\n" * 200).encode(encoding)
    assert load(content)["town"].tolist() == ["Tromsø"] * 200
    with pytest.raises(TargetError, match=f'encoding="{encoding}"'):
        load(content, encoding="cp1252")


def test_a_header_with_no_names_takes_no_row(load_either):
    assert load_either(",,\n7,oak,x\n8,elm,y\n").to_numpy().tolist() == [[7, "oak", "x"], [8, "elm", "y"]]
    assert list(load_either(",,,\nshop,1,2,3\nNorth,5,6,7\n")) == ["shop", "1", "2", "3"]


@pytest.mark.parametrize(
    "text",
    [
        "shop,n,cost\nTotal,9,90\nA,2,20\nB,3,30\nC,4,40\n",
        "Sales\n\nshop,n,cost\n,kg,$\nTotal,9,90\nA,2,20\nB,3,30\nC,4,40\n",
        "shop,n,cost\nAll,9,90\nA,2,20\nB,3,30\nC,4,40\n",
        "shop,n,cost\nA,2,20\nB,3,30\nC,4,40\nTotal (all shops),9,90\n",
        "shop,n,cost\nA,2,20\nB,3,30\nC,4,40\nNULL,9,90\n",
        "shop,n,cost\n,9,90\nA,2,20\nB,3,30\nC,4,40\n",
        "shop,n,cost\nA,2,20\nB,3,30\nC,4,40\n,9,90\n",
        "year,n,mean\n2024,2,20\n2025,3,30\n2026,4,40\n,9,30\n\nSource: us,,\n",
        "shop,n,cost\nTotal,9,90\nA,2,20\nB,3,30\nC,4,40\nTotal,9,90\n",
    ],
)
def test_totals_in_any_place(load_either, text):
    with pytest.raises(TargetError, match="count twice") as error:
        load_either(text)
    assert load_either(text, skipfooter=advised(error, "skipfooter"))["n"].tolist() == [2, 3, 4]
    assert 9 in load_either(text, skipfooter=0)["n"].tolist()


def test_totals_under_a_header_that_was_given(load_either):
    text = "x,y\nshop,n\nTotal,9\nA,2\nB,3\nC,4\n"
    for options in ({"skiprows": 1}, {"header": 1}):
        with pytest.raises(TargetError, match="first row holds the totals"):
            load_either(text, **options)
        assert load_either(text, skipfooter="totals", **options)["n"].tolist() == [2, 3, 4]


def test_subtotals_are_named(load_either):
    with pytest.raises(TargetError, match="subtotals too"):
        load_either("shop,n\na,3\nb,4\nNorth,7\nc,1\nd,2\nSouth,3\nTotal,10\n")


@pytest.mark.parametrize(
    "rows",
    [
        "A,2\nB,3\nC,4\nAll Saints,8",
        "A,2\nB,3\nC,4\nNote: a book,8",
        "Total,8\nA,2\nB,3\nC,4",
        ",8\nA,2\nB,3\nC,4",
        "A,2\nB,3\nC,4\n,8",
        "A,2\nB,3\n,4\nNew York,",
    ],
)
def test_rows_that_only_look_like_totals_or_notes(load_either, rows):
    assert len(load_either(f"shop,n\n{rows}\n")) == 4


@pytest.mark.parametrize(
    "text",
    [
        "id,n\n1,5\n2,6\nFigures are rounded,\n",
        'id,n\nA,5\nB,6\n,\n"Made by us, in May",\nAll rights reserved,\n',
        "id,n\nA,5\nB,6\nNote: rounded,\n\n",
        "id,n\nA,5\nB,6\n*provisional,\n",
        "id,n\nA,5\nB,6\n,\nSource:,our survey\n",
        "id,n\nA,5\nB,6\n,Source: our survey\n",
        "id,n\n1,5\n2,6\n,\nPrinted,2026-01-01\n",
    ],
)
def test_notes_below_the_table(load_either, text):
    with pytest.raises(TargetError, match="ends in a note") as error:
        load_either(text)
    for cure in (advised(error, "skipfooter"), "totals"):
        assert load_either(text, skipfooter=cure)["n"].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Town,May,,June,\n,in,out,in,out", [("May", "in"), ("May", "out"), ("June", "in"), ("June", "out")]),
        ("Flows\n\n,Rail,,Road,\nTown,a,b,c,d", [("Rail", "a"), ("Rail", "b"), ("Road", "c"), ("Road", "d")]),
        ("Town,n,n,m,m\n,min,max,min,max", [("n", "min"), ("n", "max"), ("m", "min"), ("m", "max")]),
        ("Town,a,b,c,d\n,sum,sum,sum,sum", [("a", "sum"), ("b", "sum"), ("c", "sum"), ("d", "sum")]),
        ("Town,In,,Out,\n,2025,2026,2025,2026", [("In", "2025"), ("In", "2026"), ("Out", "2025"), ("Out", "2026")]),
        ("Town,A,,,\n,p,,q,\n,y,z,y,z", [("A", "p", "y"), ("A", "p", "z"), ("A", "q", "y"), ("A", "q", "z")]),
    ],
)
def test_headers_of_several_rows(load_either, header, names):
    text = f"{header}\nOslo,1,2,3,4\nRome,5,6,7,8\n"
    with pytest.raises(TargetError) as error:
        load_either(text)
    frame = load_either(text, header=advised(error, "header"))
    assert [tuple(map(str, name)) for name in frame.columns[1:]] == names and "Town" in frame.columns[0]
    assert frame.to_numpy().tolist() == [["Oslo", 1, 2, 3, 4], ["Rome", 5, 6, 7, 8]]


def test_spacers_between_groups_of_columns(load_either):
    text = ",,In,,,Out,\nTown,,a,b,,c,d\nOslo,,1,2,,3,4\nRome,,5,6,,7,8\n"
    with pytest.raises(TargetError, match=r"header=\[0, 1\]"):
        load_either(text)
    frame = load_either(text, header=[0, 1])
    assert frame.columns[1:].tolist() == [("In", "a"), ("In", "b"), ("Out", "c"), ("Out", "d")]
    assert frame["Out", "d"].tolist() == [4, 8]


@pytest.mark.parametrize("title", [",Sales,", "Report,Sales,", "Date:,May,"])
def test_a_title_is_no_level(load_either, title):
    assert list(load_either(f"{title}\nshop,n,cost\nA,1,2\nB,3,5\n")) == ["shop", "n", "cost"]


def test_levels_as_pandas_writes_them(load):
    frame = pd.DataFrame({"k": ["a", "b"], "n": [1, 2]}).groupby("k").agg(["sum", "mean"])
    with pytest.raises(TargetError, match=r"header=\[0, 1\]"):
        load(frame.to_csv())
    pd.testing.assert_frame_equal(load(frame.to_csv(), header=[0, 1], index_col=0), frame)


@pytest.mark.parametrize("values", [["n"], ["n", "m"]])
def test_a_pivot_table_as_pandas_writes_it(load_either, values):
    source = pd.DataFrame({"row": [*"xxyy"], "column": [*"abab"], "n": [1, 2, 3, 4], "m": [5, 6, 7, 8]})
    frame = source.pivot(index="row", columns="column", values=values)
    with pytest.raises(TargetError, match=r"header=\[0, 1\] with index_col=0"):
        load_either(frame.to_csv())
    assert load_either(frame.to_csv(), header=[0, 1], index_col=0).to_dict() == frame.to_dict()


@pytest.mark.parametrize("text", ["x\ty\nr1\t1\t2\nr2\t3\t4\n", '"x","y"\n"r1",1,2\n"r2",3,4\n'])
def test_row_names_as_r_writes_them(load, text):
    right = {"x": {"r1": 1, "r2": 3}, "y": {"r1": 2, "r2": 4}}
    assert load(text).to_dict() == pd.concat(load(text, Chunks[pd.DataFrame])).to_dict() == right


def test_a_field_more_in_every_row_may_be_a_decimal_comma(load):
    text = "item,price\ntea,1,5\njam,2,5\n"
    with pytest.raises(TargetError, match="line 2 has 3 fields.*index_col=0"):
        load(text)
    assert load(text, index_col=0).loc["jam"].tolist() == [2, 5]


@dataclass
class Amount:
    n: float


@pytest.mark.parametrize("hint", [pd.DataFrame, list[Amount]])
def test_a_point_that_may_separate_thousands(load, hint):
    text = "k;n\na;1.234\nb;980\n"
    with pytest.raises(TargetError, match=r"'1\.234'.*decimal="):
        load(text, hint)
    for mark, right in ((",", 1234), (".", 1.234)):
        assert pd.DataFrame(load(text, hint, decimal=mark))["n"].tolist() == [right, 980]


def test_a_column_of_nothing_but_na_follows_its_other_parts(project):
    project.write("d/1.csv", "country,n\nNA,NA\n")
    project.write("d/2.csv", "country,n\nUS,1\n")
    frame = target("d").load()
    assert frame["country"].tolist() == ["NA", "US"] and frame["n"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("first", "middle", "last", "outcome"),
    [
        ("", 'x;"Up" now;1', "", '"Up" now'),
        ("", 'x;"a \\"b\\"";1', "", "escapechar="),
        ("", 'x;"a;1\ny;b";1', "", "quoting="),
        ("", "x;a;1.234", "", "decimal="),
        ("Total;;801\n", "x;a;1", "", "first row holds the totals"),
        ("", "x;a;1", ";;801\n", "last row holds the totals"),
        ("", "x;a;1", "Source: us;;\n", "ends in a note"),
    ],
)
def test_a_large_file_is_looked_at_as_closely(load, tiny_blocks, first, middle, last, outcome):
    rows = 'k;"a";1\n' * 400
    try:
        found = load(f"id;text;n\n{first}{rows}{middle}\n{rows}{last}")["text"][400]
    except TargetError as error:
        found = str(error)
    assert outcome in found


def test_the_glance_at_quotes_agrees_with_a_count():
    chance = random.Random(0)
    for _ in range(300):
        text = "".join(chance.choices(['"a",', "bb,", '"c""d"\r\n', '"'], [9, 9, 9, 1], k=chance.randrange(60))) + "\n"
        is_inside = chance.random() < 0.2
        places = [index for index, character in enumerate(text) if character == '"']
        are_sound = all(text[index + 1] in ',"\r\n' for index in places[0 if is_inside else 1 :: 2])
        found = quotes.check_closing(np.frombuffer(text.encode(), np.uint8), ord(","), is_inside)
        assert found == (are_sound, is_inside != len(places) % 2)


@pytest.mark.parametrize("count", [2, 300])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,n\n", "1,2\n"),
        ("\ufeffid,n\r\n", "1,2\r\n"),
        ('"id","name"\n', '1,"a, b"\n'),
        ("shop;city;land\n", "a;b;c\n"),
        ("id,n\n", "1,2\n\n"),
    ],
)
def test_files_that_were_joined_with_their_headers(load, tiny_blocks, header, row, count):
    joined = (header + row * count) * 3
    pd.testing.assert_frame_equal(load(joined), load(header + row * 3 * count))
    assert len(load(joined, header=0, skipfooter=0)) == 3 * count + 2


@pytest.mark.parametrize(
    "text", ["en,de\nfr,it\nen,de\n", "0,1,2\n3,4,5\n0,1,2\n", 'id,note\n1,"a\nid,note\nb"\n2,c\n', "a\nb\na\n"]
)
def test_data_that_looks_like_the_header_stays(load, text):
    assert len(load(text)) == 2


SUBTOTALS = "shop,n\nNorth,1.5\nNorth,2\n{},3.5\nSouth,10\nSouth,20\n{},30\n"


@pytest.mark.parametrize(
    "text",
    [
        SUBTOTALS.format("Subtotal", "Subtotal"),
        SUBTOTALS.format("North Total", "South Total"),
        "id,n\n1,5\n2,6\n3,7\nEND,\n",
    ],
)
def test_subtotals_and_closing_words_are_asked_about(load_either, text):
    with pytest.raises(TargetError, match="skipfooter=0"):
        load_either(text)
    frame = load_either(text, skipfooter=0).astype({text.partition(",")[0]: "str"})
    assert len(frame) == text.count("\n") - 1
    target("again.csv").dump(frame)
    pd.testing.assert_frame_equal(target("again.csv").load(), frame)


@pytest.mark.parametrize(
    "text",
    [
        SUBTOTALS.format("Total", "Total"),
        SUBTOTALS.format("Subtotal", "Subtotal").replace("30", "31"),
        "chromosome,n\n1,5\n2,6\n3,7\nX,\n",
        "name,n\nada,5\nbo,6\ncy,7\nEnd,\n",
    ],
)
def test_rows_that_only_resemble_subtotals_and_closing_words_stay(load_either, text):
    assert len(load_either(text)) == text.count("\n") - 1


def test_a_written_row_that_equals_the_header_is_read_back():
    frame = pd.DataFrame([["x", "y", "z"], ["a", "b", "c"], ["x", "y", "z"]], columns=["a", "b", "c"])
    target("a.csv").dump(frame)
    pd.testing.assert_frame_equal(target("a.csv").load(), frame)
