"""JSON, JSON Lines and YAML."""

import numpy as np
import pandas as pd
import pytest

from dbnd_like.project.yaml_file import Problems, read_document
from targets import TargetError, target


def test_yaml_keeps_codes_as_text(load):
    assert load("a: NO\nb: 00501\nc: 12:30\nd: true\ne: 0.5\n", None, "v.yaml") == {
        "a": "NO", "b": "00501", "c": "12:30", "d": True, "e": 0.5,
    }  # fmt: skip


def test_yaml_keeps_codes_and_lets_a_key_override_a_merged_one(load):
    text = "- &x {a: +4712345678, b: -010}\n- &y {<<: *x, b: c}\n- {<<: *y}"
    assert load(text, name="a.yaml").to_dict("list") == {"a": ["+4712345678"] * 3, "b": ["-010", "c", "c"]}


def test_yaml_numbers_with_an_exponent(load, project):
    numbers, texts = {"a": "1e-5", "b": "-2.5E3", "c": "1e6"}, {"d": "'1e-5'", "e": "12345e7", "f": "007e1"}
    text = "".join(f"{key}: {value}\n" for key, value in (numbers | texts).items())
    right = {"a": 1e-5, "b": -2500.0, "c": 1e6, "d": "1e-5", "e": "12345e7", "f": "007e1"}
    assert load(text, None, "v.yaml") == read_document("v.yaml", Problems()) == right
    target("back.yaml").dump(right)
    assert target("back.yaml").load() == right


@pytest.mark.parametrize(("name", "text"), [("a.json", '"Malmö"'), ("a.yaml", "Malmö"), ("a.txt", "Malmö")])
def test_utf_16_is_told_by_its_mark(load, name, text):
    assert load(text.encode("utf-16"), None, name) == "Malmö"


def test_json_tables(load, cells):
    assert cells(load('\ufeff[{"a": 1, "b": [1]}, {"a": "x"}]', name="t.json")) == {"a": [1, "x"], "b": [[1], None]}
    assert cells(load('{"a": {"0": 1, "1": 2}}', name="t.json")) == cells(load('{"a": [1, 2]}', name="t.json"))
    assert cells(load('{"columns": ["a"], "data": [["007"]]}', name="t.json")) == {"a": ["007"]}
    with pytest.raises(TargetError, match=r"t\.jsonl: line 3 is not valid JSON"):
        load('{"a": 1}\n\n{"a"\n', name="t.jsonl")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '[{"a": 1, "a": 2}]', "key 'a' twice"),
        ("a.jsonl", '{"a": 1}\n{"a": 1, "a": 2}', "line 2.*key 'a' twice"),
        ("a.yaml", "- a: 1\n  a: 2", "line 2: 'a' is also given on line 1"),
        ("a.yaml", "a: [1]\n---\na: [2]", "line 2: a second document"),
        ("a.yaml", "- 1: a\n  1.0: b", "line 2: 1.0 is also given"),
        ("a.yaml", "- &a [*a]", "repeats itself"),
        ("a.yaml", "- a: 1\n\tb: 2", "line 2.*not with tabs"),
    ],
)
def test_no_value_of_a_document_is_dropped(load, name, text, message):
    with pytest.raises(TargetError, match=message):
        load(text, name=name)


def test_an_array_keeps_long_ids_beside_fractions(load):
    assert load("a,b\n9007199254740993,1.5\n", np.ndarray).tolist() == [[9007199254740993, 1.5]]
    assert load("a,b\n1,1.5\n", np.ndarray).dtype == float


@pytest.mark.parametrize(
    "text", ["[[9007199254740993], [null]]", '{"columns": ["id"], "data": [[9007199254740993], [null]]}']
)
def test_rows_of_json_keep_long_ids(load, text):
    assert load(text, name="a.json").iloc[:, 0].tolist() == [9007199254740993, pd.NA]
    assert load("[[9007199254740993, 1.5]]", np.ndarray, name="a.json").tolist() == [[9007199254740993, 1.5]]


def test_json_keeps_row_labels_of_digits(load):
    assert load('{"n": {"00501": 1, "10001": 2}}', name="a.json").index.tolist() == ["00501", "10001"]
    assert load('{"n": {"2020": 1, "2021": 2}}', name="a.json").index.tolist() == [2020, 2021]


def test_json_lines_may_be_one_array(load):
    assert load('[{"a": 1}, {"a": 2}]', name="a.jsonl").to_dict("list") == {"a": [1, 2]}


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("a.json", "", "It is empty"),
        ("a.json", '[{"a": 1}', "ends too early"),
        ("a.json", '[{"a": 1},]', "comma"),
        ("a.json", '// rows\n[{"a": 1}]', "Remove the comment"),
        ("a.jsonl", "{'a': 1}", "Put text in double quotes"),
        ("a.jsonl", '{"a": None}', "column 7"),
        ("a.jsonl", '[\n{"a": 1}\n]', "give the format json"),
    ],
)
def test_a_mistake_in_json_is_named(load, name, text, advice):
    with pytest.raises(TargetError, match=advice):
        load(text, name=name)
