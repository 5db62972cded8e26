"""What a library keeps, makes or looks up for a task. The library is our own, so that no table can name it."""

import random

import pytest

ACME = """
import datetime, functools, random, time, typing

OPTIONS = {"factor": 1}
_kinds, _listeners = {}, []

class Kind:
    def __init_subclass__(cls):
        _kinds[cls.__name__] = cls

def kind(name):
    return _kinds[name]

def scaled(number):
    return number * OPTIONS["factor"]

def options():
    return OPTIONS

class Settings:
    # Like a handle of native code: all lead to the same state, and none can be read.

    def __init__(self, *where):
        pass

    def __setattr__(self, name, value):
        OPTIONS[name] = value

    def scale_by(self, factor):
        self.factor = factor

    def __reduce__(self):
        raise TypeError("cannot pickle a handle")

_chance = random.Random()

def seed(number):
    _chance.seed(number)

class Dice:
    def __init__(self):
        self._chance = _chance

    def roll(self):
        return self._chance.randrange(10**9)

class _Memory(list):
    def __del__(self):
        self.clear()

class Index:
    # Its pickle is always that of an empty one.

    def __init__(self, *entries):
        self.memory = _Memory(entries)

    def first(self):
        return self.memory[0]

    def __getstate__(self):
        return {}

def listen(func):
    _listeners.append(func)
    return func

def tell(value):
    return [func(value) for func in _listeners]

def times(count):
    def decorate(func):
        @functools.wraps(func)
        def wrapper(*args):
            return func(*args) * count
        return wrapper
    return decorate

def converting(func):
    @functools.wraps(func)
    def wrapper(value):
        return func(typing.get_type_hints(func)["value"](value))
    return wrapper

def record(default):
    return type("Record", (), {"size": default})

def render(template):
    exec(template, names := {})
    return names["result"]

def configure(path):
    for line in open(path).read().splitlines():
        configure(line.split()[1]) if line.startswith("include") else OPTIONS.update(factor=int(line))

def _present():
    return datetime.datetime.now()

def years_since(year):
    return _present().year - year

def token():
    return f"ann:{int(time.time())}"

def now():
    return _present()

class Report:
    def __init__(self):
        began = datetime.datetime.now()
        self.created = datetime.datetime.now().isoformat()
        self.size = 1
        print(datetime.datetime.now() - began)

    @property
    def is_overdue(self):
        return datetime.date.today().year > 2000
"""

UNSEEN_FILES = """
import pyarrow

def fetch(path):
    try:
        return pyarrow.OSFile(path).read()
    except OSError:
        return None

def fetch_with_side_file(path):
    side = path.replace(".shp", ".prj").replace(".csv", ".csv.weight")
    return (fetch(path) + (fetch(side) or b"")).decode()

def save(path, text):
    with pyarrow.OSFile(path, "w") as file:
        file.write(text.encode())
"""

# The code around a task that returns `RESULT`, and an edit that turns its 1 into 2.
CHANGES = {
    "a registered class": ("class Box(acme.Kind):\n    size = 1", "acme.kind('Box').size", "size = 1", "size = 2"),
    "a lent object": ("lent = acme.options()\nlent['factor'] = 1", "acme.scaled(1)", "] = 1", "] = 2"),
    "a library's own dict": ("from acme import OPTIONS\nOPTIONS.update(factor=1)", "acme.scaled(1)", "=1", "=2"),
    "the result of a call": ("acme.Settings('eu').scale_by(1)", "acme.scaled(1)", "by(1)", "by(2)"),
    "an assignment to such a result": ("acme.Settings().factor = 1", "acme.scaled(1)", "= 1", "= 2"),
    "a handle": ("handle = acme.Settings()\nhandle.scale_by(1)", "acme.scaled(1)", "by(1)", "by(2)"),
    "a helper's handle": (
        "def prepare():\n    handle = acme.Settings()\n    handle.factor = 1\nprepare()",
        "acme.scaled(1)",
        "= 1",
        "= 2",
    ),
    "an object that a helper makes from its argument": (
        "def prepare(region):\n    acme.Settings(region).scale_by(1)\nprepare('eu')",
        "acme.scaled(1)",
        "by(1)",
        "by(2)",
    ),
    "an object that a helper goes on to use": (
        "def prepare():\n    for region in 'ab':\n        one = acme.Settings(region)\n        one.factor = 1\n        print(one)\nprepare()",
        "acme.scaled(1)",
        "= 1",
        "= 2",
    ),
    "setattr": ("setattr(acme, 'OPTIONS', {'factor': 1})", "acme.scaled(1)", ": 1", ": 2"),
    "a callback": ("@acme.listen\ndef grow(value):\n    return value * 1", "acme.tell(1)[0]", "* 1", "* 2"),
    "a decorator's argument": ("@acme.times(1)\ndef one():\n    return 1", "one()", "times(1)", "times(2)"),
    "a hint": (
        "@acme.converting\ndef size(value: int):\n    return len(str(value)) // 2 + 1",
        "size(1)",
        ": int",
        ": float",
    ),
    "an alias in a hint that is text": (
        "from typing import Annotated, get_type_hints\nSize = Annotated[int, 1]\nclass Box:\n    size: 'Size'",
        "get_type_hints(Box, include_extras=True)['size'].__metadata__[0]",
        "1]",
        "2]",
    ),
    "a made class": ("Record = acme.record(1)", "Record.size", "record(1)", "record(2)"),
    "a dunder variable": ("__version__ = 1", "__version__", "= 1", "= 2"),
    "a logger's level": ("import logging\nlog = logging.getLogger('app')\nlog.setLevel(1)", "log.level", "(1)", "(2)"),
}


@pytest.fixture
def run(project):
    project.write("site-packages/acme.py", ACME)
    return lambda *arguments: project.run(*arguments, env={"PYTHONPATH": str(project / "site-packages")})


@pytest.mark.parametrize("case", CHANGES)
def test_an_edit_that_reaches_a_task_through_a_library_reruns_it(project, run, case):
    around, result, old, new = CHANGES[case]
    project.tasks(f"import acme\n{around}\n@task\ndef t():\n    return {result}\n")
    assert run("t").result == 1
    assert run("t").ran == []
    project.edit("tasks.py", around, around.replace(old, new))
    assert run("t").result == 2


@pytest.mark.parametrize("top", ["", "import shapes"])
def test_a_module_that_a_template_imports_counts(project, run, top):
    project.write("shapes.py", "def size(): return 1")
    project.tasks(f"import acme\n{top}\n@task\ndef t(): return acme.render('import shapes; result = shapes.size()')")
    assert (run("t").result, run("t").ran) == (1, [])
    project.edit("shapes.py", "1", "22")
    assert run("t").result == 22


def test_a_file_that_a_librarys_settings_include_counts(project, run):
    project.write("job.cfg", "include base.cfg")
    project.write("base.cfg", "1")
    project.tasks("import acme\nacme.configure('job.cfg')\n@task\ndef t(): return acme.scaled(1)")
    assert (run("t").result, run("t").ran) == (1, [])
    project.write("base.cfg", "2")
    assert run("t").result == 2


@pytest.mark.parametrize(("given", "side"), [("roads.shp", "roads.prj"), ("train.csv", "train.csv.weight")])
def test_a_side_file_counts_as_it_appears_changes_and_goes(project, run, given, side):
    project.write("site-packages/unseen.py", UNSEEN_FILES)
    project.write(given, "rows")
    project.tasks(f"""
        import unseen

        @task
        def t():
            return unseen.fetch_with_side_file({given!r})
    """)
    assert run("t").result == "rows"
    project.write(f"{given.partition('.')[0]}.parquet", "another file with that stem")
    assert run("t").ran == []
    for text in ("1", "2"):
        project.write(side, text)
        assert (run("t").result, run("t").ran) == (f"rows{text}", [])
    (project / side).unlink()
    assert run("t").result == "rows"


def test_a_helper_that_only_makes_a_file_sets_nothing_up(project, run):
    project.tasks("""
        import acme

        def prepare(name):
            one = acme.Settings(name)
            one.scale_by(1)
            Path(name).write_text(str(type(one)))

        prepare("first.txt")

        @task
        def t():
            return acme.scaled(1)
    """)
    run("t")
    project.edit("tasks.py", "first.txt", "second.txt")
    assert run("t").ran == []


def test_an_object_whose_pickle_leaves_out_its_memory_is_not_taken_for_unchanged(project, run):
    project.tasks("import acme\nINDEX = (lambda: acme.Index(1))()\n@task\ndef t(): return INDEX.first()")
    assert run("t").result == 1
    project.edit("tasks.py", "Index(1)", "Index(2)")
    assert run("t").result == 2


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_task_may_seed_the_generator_that_a_librarys_objects_share(project, run, jobs):
    project.tasks("""
        import acme
        DICE = acme.Dice()

        @task
        def seed(number: int):
            acme.seed(number)

        @task
        def roll(turn: int) -> int:
            return DICE.roll()

        @pipeline
        def flow():
            return [(seed(number), roll(number))[1] for number in (1, 2)]
    """)
    assert run("flow", "-j", jobs).result == [random.Random(number).randrange(10**9) for number in (1, 2)]


def test_a_global_that_a_callback_changes_reaches_the_next_task(project, run):
    project.tasks("""
        import acme
        HEARD = []
        acme.listen(lambda value: HEARD.append(value))

        @task
        def send(value: int):
            return len(acme.tell(value))

        @task
        def heard(after):
            return list(HEARD)

        @pipeline
        def both(value: int = 1):
            return heard(send(value))
    """)
    assert [run("both", "--set", f"value={value}").result for value in (1, 2, 1)] == [[1], [2], [1]]


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_task_always_runs_if_a_library_looks_up_the_date_for_it(project, run, jobs):
    project.tasks("""
        @task
        def age():
            import acme
            return acme.years_since(2000) > 0

        @task
        def overdue():
            from acme import Report
            return Report().is_overdue

        @task
        def signed():
            import acme
            return acme.token() > ""

        @task
        def parsed(day=("today",)):
            import numpy
            return bool(numpy.datetime64(day[0]) > numpy.datetime64("2000"))

        @task
        def stamped():
            import acme
            print(acme.now())
            return acme.Report().size

        @pipeline
        def every():
            return [age(), overdue(), signed(), parsed(), parsed(["2020"]), stamped()]
    """)
    assert run("every", "-j", jobs).result == [True] * 5 + [1]
    for _ in range(2):
        again = run("every", "-j", jobs)
        assert sorted(again.ran) == ["age", "overdue", "parsed", "signed"]
        assert again.reasons["age"] == "reads the clock (through acme)"


def test_a_date_that_is_completed_from_today_holds_for_that_day(project, monkeypatch):
    project.tasks("""
        import pandas as pd
        from dateutil import parser, rrule

        @task
        def opening():
            return str(pd.to_datetime(["09:30"], format="mixed")[0])

        @task
        def logged():
            return str(parser.parse("Mar 5 10:00"))

        @task
        def complete():
            return [str(pd.to_datetime(["2024-01"])[0]), str(pd.Timestamp("May 2024")), str(parser.parse("5 May 2024"))]

        @task
        def next_week():
            return str(rrule.rrule(rrule.WEEKLY, count=2)[1])

        @pipeline
        def every():
            return [opening(), logged(), complete(), next_week()]
    """)
    monkeypatch.setenv("TZ", "WST12")
    first = project.run("every")
    assert project.run("every").ran == ["next_week"]

    monkeypatch.setenv("TZ", "EST-13")  # 25 hours on
    later = project.run("every")
    assert sorted(later.ran) == ["logged", "next_week", "opening"]
    assert later.reasons["opening"] == "it parses an incomplete date, and today is another day"
    assert later.result[0] > first.result[0]


@pytest.mark.parametrize(
    "setting", ["os.environ['ACME_RATE'] = '1'", "def put(rate):\n    os.environ['ACME_RATE'] = rate\nput('1')"]
)
def test_a_variable_that_is_set_on_import_counts_only_if_the_project_sets_it(project, run, setting):
    project.write("site-packages/acme.py", "import os\nos.environ['ACME_HOME'] = '/'\nRATE = os.getenv('ACME_RATE')")
    project.write("site_a.py", f"import os\n{setting}")
    project.tasks("""
        import importlib

        @task
        def rate(site="a"):
            importlib.import_module(f"site_{site}")
            import acme
            return acme.RATE
    """)
    assert (run("rate").result, run("rate").ran) == ("1", [])
    project.edit("site_a.py", "'1'", "'22'")
    assert run("rate").result == "22"


@pytest.mark.parametrize("save", ['acme.save("count.txt", str(number))', 'Path("count.txt").write_text(str(number))'])
def test_a_file_that_a_library_did_not_find_counts_once_the_task_has_made_it(project, run, save):
    project.write("site-packages/acme.py", ACME + UNSEEN_FILES)
    project.tasks(f"""
        import acme

        @task
        def count():
            number = int(acme.fetch("count.txt") or 0) + 1
            {save}
            return number
    """)
    assert [run("count").result for _ in range(3)] == [1, 2, 3]


def test_a_task_that_only_logs_is_reused_when_logging_is_set_up_anew(project):
    project.tasks("""
        import logging
        logging.basicConfig(level=logging.INFO, format="%(message)s")

        def get_logger(name):
            log = logging.getLogger(name)
            log.setLevel(logging.INFO)
            return log

        @task
        def t(number: int):
            get_logger("t").info("number %d", number)
            return number

        @pipeline
        def both():
            return [t(1), t(2)]
    """)
    project.run("both")
    project.edit("tasks.py", "%(message)s", "%(asctime)s %(message)s")
    assert project.run("both").ran == []


def test_a_change_of_permissions_reruns_a_task_that_asks_for_them(project):
    project.tasks("""
        import os, stat

        @task
        def t():
            return bool(os.stat("notes.txt").st_mode & stat.S_IWUSR)
    """)
    notes = project.write("notes.txt", "")
    assert project.run("t").result is True
    assert project.run("t").ran == []
    notes.chmod(0o444)
    assert project.run("t").result is False
