import json
import os
import random

import pytest


@pytest.fixture
def value(flow, project):
    """What an argument comes to for a batch."""

    def evaluated(argument, batch="x"):
        project.write("variables.yml", json.dumps({"batch": batch}))
        project.write("functions.py", "def same(data):\n    return data\n")
        text = f"""
        tasks:
          first: {{function: functions.same, args: {{data: !Var batch}}}}
          second:
            input: first
            function: functions.same
            args:
              data: {argument}
        output: second
        """
        return flow(text).run().result

    return evaluated


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("$BATCH", "$BATCH"),
        ("[010, 12:30, 0, 10, 0.5]", ["010", "12:30", 0, 10, 0.5]),
        ("""!Py '"$BATCH" + $BATCH'""", "$BATCHx"),
        ("!Py f'$BATCH ${$BATCH!r:$>4} {{$BATCH}} {$BATCH_NUM}'", "$BATCH $$'x' {$BATCH} 1"),
        ("""!Py f'{"$BATCH"}{f"{$BATCH}"}'""", "$BATCHx"),
        ("!Py b'$1_dollar_'", b"$1_dollar_"),
        ("""!Py '(lambda tail: [$BATCH + one for one in tail])("ab")'""", ["xa", "xb"]),
        (r"!Py re.sub(r'\w$', '$', $BATCH)", "$"),
        ("!Py os.path.join('a', $BATCH)", os.path.join("a", "x")),
        ("!Py urllib.parse.quote(' ')", "%20"),
        ("!Py int(pd.Series([1, 2]).sum())", 3),
        ("{a: [!Py $BATCH, 1]}", {"a": ["x", 1]}),
        ("""!MultiStep [!Py $BATCH * 2, {k: !Py $1}, !Py "f'{$1}' + $2['k']"]""", "xxxx"),
        ("!MultiStep [a, !MultiStep [b, !Py $1], !Py $1 + $2]", "ab"),
    ],
)
def test_symbols_are_code_only_where_python_has_code(value, argument, expected):
    assert value(argument) == expected


def test_data_is_never_evaluated(value):
    for batch in ("__import__('os').abort()", "{$BATCH} $HOOK.x '\"\\", {"a": "!Py 1 / 0"}):
        assert value("""[!Py $BATCH, !Py "f'{$BATCH}'", !Var batch]""", batch) == [batch, str(batch), batch]


def test_any_string_literal_is_left_alone(value):
    generator = random.Random(1)
    pieces = ["$", "$BATCH", "$1", "{", "}", "'", '"', "\\", "#", "\n", "_dollar_", "x_", "é", " "]
    texts = ["".join(generator.choices(pieces, k=generator.randrange(8))) for _ in range(300)]
    assert value(f"[{', '.join(f'!Py {json.dumps(repr(text))}' for text in texts)}]") == texts


def test_transformations_are_found_beside_the_flow(value, project):
    project.write("transformations/deep/names.py", "def loud(text):\n    return text.upper()\n")
    assert value("!Py transformations.deep.names.loud($BATCH).center(3)") == " X "
