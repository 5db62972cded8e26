"""Which rows are titles, the header and units."""

import pytest

from targets import TargetError


@pytest.mark.parametrize("text", ["a,b,\nKim,x,\nMo,y,late\nAl,3,\n", "a,b,\nKim,x,\n,,\nMo,y,late\nAl,z,\n"])
def test_a_remark_beside_a_row_does_not_make_it_the_header(load, text):
    assert load(text)["a"].tolist() == ["Kim", "Mo", "Al"]


@pytest.mark.parametrize("units", [",$,-", "units,m,°C", ",kg,m/s", "(text),(°C),[mg/l]", '"","%",""'])
def test_a_row_of_units_is_part_of_the_header(load, cells, units):
    names = '"name","x","y"' if '"' in units else "name,x,y"
    assert cells(load(f"Trial 1\n{names}\n{units}\na,1,2\nb,3,4\n")) == {"name": ["a", "b"], "x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize("count", [0, 1])
def test_a_row_of_units_over_few_records(load, count):
    assert len(load("name,x,y\n,kg,l\n" + "a,1,2\n" * count)) == count


@pytest.mark.parametrize("first", ["(anonymous),(withheld),(withheld)", ",[redacted],[redacted]"])
def test_words_in_brackets_are_not_dropped_as_units(load, first):
    text = f"name,x,y\n{first}\na,1,2\nb,3,4\n"
    with pytest.raises(TargetError, match="looks like units"):
        load(text)
    assert len(load(text, skiprows=0)) == 3


def test_a_row_that_may_be_units_is_asked_about(load):
    text = "Trial 1\nname,x,y\n,knots,fathoms\na,1,2\nb,3,4\n"
    with pytest.raises(TargetError, match=r"row 3 looks like units.*skiprows=\[0, 2\].*skiprows=1 "):
        load(text)
    assert (load(text, skiprows=[0, 2])["x"].tolist(), len(load(text, skiprows=1))) == ([1, 3], 3)


@pytest.mark.parametrize("first", ["Ann,absent,sick", "m,unknown,", ",?,-", ",m,", ",kg,5", ",unknown,unknown"])
def test_a_first_row_with_words_is_data(load, first):
    assert len(load(f"name,x,y\n{first}\na,1,2\nb,3,4\n")) == 3
