import json
import os

import pytest

from dbnd_like.errors import UsageError
from dbnd_like.project.names import resolve_name


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_both_spellings_find_an_installed_function():
    assert resolve_name("json.dumps") is resolve_name("json:dumps") is json.dumps
    assert resolve_name("os.path.join") is os.path.join


@pytest.mark.parametrize("with_init", [True, False])
def test_two_projects_do_not_get_each_others_modules(tmp_path, with_init):
    for name in "ab":
        write(tmp_path / name / "named_parts/text.py", "import named_helper\ndef who(): return named_helper.NAME\n")
        write(tmp_path / name / "named_helper.py", f"NAME = {name!r}\n")
        if with_init:
            write(tmp_path / name / "named_parts/__init__.py", "")
    assert [resolve_name("named_parts.text.who", [str(tmp_path / name)])() for name in "abab"] == list("abab")
    assert resolve_name("named_parts.text.who", [str(tmp_path / "b")]) is resolve_name(
        "named_parts.text:who", [str(tmp_path / "b")]
    )
    (tmp_path / "c").mkdir()
    with pytest.raises(UsageError, match="no module 'named_parts'"):
        resolve_name("named_parts.text.who", [str(tmp_path / "c")])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cleaning.strp", "Did you mean 'strip'"),
        ("cleanin.strip", "Did you mean 'cleaning'"),
        ("strip", "not an importable name"),
        ("faulty.strip", r"ModuleNotFoundError: No module named 'absent_library' \(faulty.py:1\)"),
    ],
)
def test_a_name_that_leads_nowhere_says_why(tmp_path, name, message):
    write(tmp_path / "code/cleaning.py", "def strip(): pass\n")
    write(tmp_path / "code/faulty.py", "import absent_library\n")
    with pytest.raises(UsageError, match=message):
        resolve_name(name, [str(tmp_path / "code")])
