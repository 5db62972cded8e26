"""Every run here is a new process."""

import os
import shutil

import pytest

HELPERS = """
import enum, functools, re

FACTOR = 2
PATTERN = re.compile("a+")

def scale(x):
    return x * 2

def unrelated():
    return "unrelated"

def doubling(func):
    @functools.wraps(func)
    def wrapper(*args):
        return func(*args) + func(*args)
    return wrapper

class Level(enum.Enum):
    LOW = 1

class Base:
    def offset(self):
        return 10

class Model(Base):
    def predict(self, x):
        return x + self.offset()
"""
SCALE = ("helpers.py", "x * 2", "x * 3")

# Name -> the module, an edit, the result before and after, and a part of the reason.
CHANGES = {
    "the task": ("@task\ndef t(): return 1 + 1", ("tasks.py", "1 + 1", "1 + 2"), 2, 3, "the task's code changed (tasks.py:"),
    "a helper beside it": (
        "def h(): return 5\n@task\ndef t(): return h()",
        ("tasks.py", "return 5", "return 6"), 5, 6, "helper h() changed (tasks.py:4)",
    ),
    "a helper elsewhere": ("from helpers import scale\n@task\ndef t(): return scale(1)", SCALE, 2, 3, "helper scale() changed (helpers.py:7)"),
    "through its module": ("import helpers\n@task\ndef t(): return helpers.scale(1)", SCALE, 2, 3, "scale()"),
    "imported inside": ("@task\ndef t():\n    from helpers import scale as s\n    return s(1)", SCALE, 2, 3, "scale()"),
    "module imported inside": ("@task\ndef t():\n    import helpers\n    return [helpers.scale(n) for n in [1]][0]", SCALE, 2, 3, "scale()"),
    "by getattr": ("import helpers\n@task\ndef t(name='scale'): return getattr(helpers, name)(1)", SCALE, 2, 3, "scale()"),
    "by importlib": (
        "from importlib import import_module\n@task\ndef t(name='helpers'): return import_module(name).scale(1)",
        SCALE, 2, 3, "helpers",
    ),
    "by globals": ("from helpers import scale\n@task\ndef t(name='scale'): return globals()[name](1)", SCALE, 2, 3, "scale()"),
    "in a dict": ("import helpers\nSTEPS = {'s': helpers.scale}\n@task\ndef t(): return STEPS['s'](1)", SCALE, 2, 3, "scale()"),
    "in a partial": ("import functools, helpers\np = functools.partial(helpers.scale, 1)\n@task\ndef t(): return p()", SCALE, 2, 3, "scale()"),
    "in an lru_cache": ("import functools, helpers\nc = functools.cache(helpers.scale)\n@task\ndef t(): return c(1)", SCALE, 2, 3, "scale()"),
    "in a context manager": (
        "import contextlib, helpers\n@contextlib.contextmanager\ndef c(): yield helpers.scale(1)\n@task\ndef t():\n    with c() as v: return v",
        SCALE, 2, 3, "scale()",
    ),
    "in a singledispatch": (
        "import functools, helpers\n@functools.singledispatch\ndef d(x): return 0\nd.register(int, helpers.scale)\n@task\ndef t(): return d(1)",
        SCALE, 2, 3, "scale()",
    ),
    "as an argument": (
        "import helpers\n@task\ndef apply(f): return f(1)\n@pipeline\ndef t(): return apply(helpers.scale, task_name='t_')",
        SCALE, 2, 3, "",
    ),
    "a task called plainly": ("import helpers\ninner = task(helpers.scale)\n@task\ndef t(): return inner(1)", SCALE, 2, 3, "scale()"),
    "a decorator": (
        "from helpers import doubling\n@task\n@doubling\ndef t(): return 2",
        ("helpers.py", "+ func(*args)", "- func(*args)"), 4, 0, "changed (helpers.py:",
    ),
    "a constant": ("import helpers\n@task\ndef t(): return helpers.FACTOR", ("helpers.py", "FACTOR = 2", "FACTOR = 4"), 2, 4, "constant FACTOR changed"),
    "a pattern": ("from helpers import PATTERN\n@task\ndef t(): return PATTERN.match('aab')[0]", ("helpers.py", "a+", "a?"), "aa", "a", "PATTERN"),
    "an enum": ("from helpers import Level\n@task\ndef t(): return Level.LOW.value", ("helpers.py", "LOW = 1", "LOW = 7"), 1, 7, "class Level"),
    "a frame": ("import pandas as pd\nF = pd.DataFrame({'a': [1]})\n@task\ndef t(): return int(F.a[0])", ("tasks.py", "[1]", "[2]"), 1, 2, "constant F"),
    "a setting read at import": (
        "RATE = int(Path('rate.txt').read_text())\n@task\ndef t(): return RATE", ("rate.txt", "1", "9"), 1, 9, "constant RATE",
    ),
    "a method": ("from helpers import Model\n@task\ndef t(): return Model().predict(1)", ("helpers.py", "x + self", "x - self"), 11, -9, "Model.predict()"),
    "a base class": ("from helpers import Model\nM = Model()\n@task\ndef t(): return M.predict(1)", ("helpers.py", "10", "20"), 11, 21, "Base.offset()"),
    "an argument's class": (
        "from helpers import Model\n@task\ndef use(m): return m.predict(1)\n@pipeline\ndef t(): return use(Model())",
        ("helpers.py", "10", "20"), 11, 21, "",
    ),
    "a stored result's class": (
        "import helpers\n@task\ndef make(): return [helpers.Model()]\n@task\ndef use(m): return m[0].predict(1)\n@pipeline\ndef t(): return use(make())",
        ("helpers.py", "10", "20"), 11, 21, "",
    ),
    "a dataclass default": (
        "import dataclasses\n@dataclasses.dataclass\nclass C:\n    n: int = 3\n@task\ndef t(): return C().n",
        ("tasks.py", "= 3", "= 4"), 3, 4, "class C",
    ),
    "a default": ("@task\ndef t(n=3): return n", ("tasks.py", "=3", "=4"), 3, 4, "n 3 -> 4"),
    "a helper's default": ("def h(*, n=3): return n\n@task\ndef t(): return h()", ("tasks.py", "=3", "=4"), 3, 4, "helper h()"),
    "a closure's value": (
        "def make(n):\n    @task\n    def t(): return n\n    return t\nt = make(3)", ("tasks.py", "make(3)", "make(4)"), 3, 4, "closure value n",
    ),
    "two lambdas on a line": ("a, b = (lambda: 1), (lambda: 2)\nf = a\n@task\ndef t(): return f()", ("tasks.py", "f = a", "f = b"), 1, 2, "lambda"),
    "a docstring that is used": ("def h():\n    'one'\n@task\ndef t(): return h.__doc__", ("tasks.py", "one", "two"), "one", "two", ""),
    "a top-level seed": (
        "import random\nSEED = 1\nrandom.seed(SEED)\n@task\ndef t(): return random.randrange(100)",
        ("tasks.py", "SEED = 1", "SEED = 2"), 17, 7, "the seed of the global generator of random",
    ),
    "a seed in a pipeline": (
        "import random\n@task\ndef draw(): return random.randrange(100)\n@pipeline\ndef t():\n    random.seed(1)\n    return draw()",
        ("tasks.py", "seed(1)", "seed(2)"), 17, 7, "the seed of the global generator of random",
    ),
    "numpy's seed in a function": (
        "import numpy as np\ndef setup(): np.random.seed(1)\nsetup()\n@task\ndef t(): return np.random.randint(100)",
        ("tasks.py", "seed(1)", "seed(2)"), 37, 40, "seed",
    ),
    "a library setting in a function": (
        "import decimal\ndef setup(): decimal.getcontext().prec = 1\nsetup()\n@task\ndef t(): return str(decimal.Decimal(1) / 3)",
        ("tasks.py", "= 1", "= 2"), "0.3", "0.33", "the settings of decimal changed",
    ),
    "a global in a query": (
        "import pandas as pd\nLIMIT = 1\n@task\ndef t(): return len(pd.DataFrame({'a': [2, 3]}).query('a > @LIMIT'))",
        ("tasks.py", "LIMIT = 1", "LIMIT = 2"), 2, 1, "constant LIMIT",
    ),
    "a pandas accessor": (
        "import pandas as pd\n@pd.api.extensions.register_dataframe_accessor('own')\nclass Own:\n    def __init__(self, frame): ...\n"
        "    def n(self): return 1\n@task\ndef t(): return pd.DataFrame().own.n()",
        ("tasks.py", "return 1", "return 2"), 1, 2, "Own.n()",
    ),
    "a replaced library function": (
        "import json\njson.fake = lambda: 1\n@task\ndef t(): return json.fake()", ("tasks.py", ": 1", ": 2"), 1, 2, "lambda",
    ),
    "a field's metadata": (
        "import dataclasses as d\n@d.dataclass\nclass C:\n    n: int = d.field(metadata={'unit': 'kg'})\n@task\ndef t(): return d.fields(C)[0].metadata['unit']",
        ("tasks.py", "kg", "lb"), "kg", "lb", "class C",
    ),
    "a nested pydantic model": (
        "from pydantic import BaseModel\nclass Inner(BaseModel):\n    x: int = 1\nclass C(BaseModel):\n    a: 'Inner'\n@task\ndef t(): return C(a={}).a.x",
        ("tasks.py", "= 1", "= 2"), 1, 2, "class Inner",
    ),
    "a pydantic validator": (
        "import typing, pydantic\ndef f(n): return n + 1\nclass C(pydantic.BaseModel):\n    a: list[typing.Annotated[int, pydantic.AfterValidator(f)]]\n"
        "    _b: int = 0\n    @pydantic.field_validator('a')\n    def same(cls, a): return a\n@task\ndef t(): return C(a=[0]).a[0]",
        ("tasks.py", "n + 1", "n + 2"), 1, 2, "helper f()",
    ),
    "a context variable": (
        "import contextvars\nR = contextvars.ContextVar('r', default=1)\n@task\ndef t(): return R.get()", ("tasks.py", "=1", "=2"), 1, 2, "constant R",
    ),
    "a subclass": (
        "class B:\n    @classmethod\n    def every(cls): return [one.V for one in cls.__subclasses__()]\nclass A(B):\n    V = 1\n@task\ndef t(): return B.every()",
        ("tasks.py", "V = 1", "V = 2"), [1], [2], "class A",
    ),
    "package data": (
        "import pkgutil\n@task\ndef t(): return int(pkgutil.get_data('helpers', 'rate.txt'))", ("rate.txt", "1", "9"), 1, 9, "rate.txt changed",
    ),
    "the class version": ("@task(task_class_version=1)\ndef t(): return 0", ("tasks.py", "=1", "=2"), 0, 0, "version 1 -> 2"),
}  # fmt: skip


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_reruns_and_is_named(project, case):
    source, edit, before, after, reason = CHANGES[case]
    project.write("helpers.py", HELPERS)
    project.write("rate.txt", "1")
    project.tasks(source)
    assert project.run("tasks.py:t").result == before
    assert project.run("tasks.py:t").ran == []
    project.edit(*edit)
    changed = project.run("tasks.py:t")
    assert changed.result == after
    assert changed.ran
    assert reason in changed.reasons[changed.ran[0]]


ORDINARY = '''
import helpers
WORDS = {"a", "b", "c", "d"}
HERE = Path(__file__).parent

class Box:
    """Holds things."""
    def __init__(self, things):
        self.things = things

@task
def pack(path: Path, extra=frozenset({"x", "y", ("z", 1)})) -> Box:
    """Pack them."""
    more = (HERE / "in.txt").read_text()
    return Box({helpers.scale(word) for word in WORDS if word in {"a", "b", "c"}} | {path.read_text(), more})

@task
def count(box: Box) -> int:
    assert isinstance(box, Box)
    return len(box.things)

@pipeline
def flow():
    return count(pack(HERE / "in.txt"))

if __name__ == "__main__":
    run = flow.task().run()
    print(run.result, *(one.status for one in run.tasks))
'''


@pytest.fixture
def settled(project):
    project.write("helpers.py", HELPERS)
    project.write("in.txt", "in")
    project.tasks(ORDINARY)
    assert project.run("flow", env={"PYTHONHASHSEED": "1"}).ran == ["pack", "count"]
    return project


def test_comments_docstrings_layout_and_unrelated_code_do_not_count(settled):
    settled.edit("tasks.py", "import helpers", "# a note\n\n\nimport helpers")
    settled.edit("tasks.py", "Pack them.", "Pack them all.")
    settled.edit("tasks.py", "Holds things.", "A box.")
    settled.edit("tasks.py", "len(box.things)", "len(  # how many\n        (box.things)\n    )")
    settled.edit("helpers.py", "    return x * 2", '    """Twice."""\n    return x*2')
    settled.edit("helpers.py", '"unrelated"', '"something else"')
    os.utime("in.txt")
    assert settled.run("flow", env={"PYTHONHASHSEED": "2"}).ran == []


def test_a_moved_project_keeps_its_results(settled):
    moved = shutil.move(settled.root, settled.root.with_name("moved"))
    assert settled.run("flow", cwd=moved).ran == []


def test_a_script_and_the_command_share_results_and_classes(settled):
    assert settled.python("tasks.py").stdout == "4 reused reused\n"
    settled.edit("tasks.py", "len(box.things)", "len(box.things) + 1")
    assert settled.python("tasks.py").stdout == "5 reused succeeded\n"
    assert settled.run("flow").ran == []


def test_an_equal_output_stops_the_rerun_and_an_undone_edit_is_reused(settled):
    settled.edit("helpers.py", "x * 2", "x + x")
    report = settled.run("flow", env={"PYTHONHASHSEED": "3"})
    assert (report.ran, report.reasons["count"]) == (["pack"], "pack gave the same result")
    settled.edit("helpers.py", "x + x", "x * 2")
    assert settled.run("flow").ran == []


def test_a_dry_run_tells_the_reason_and_changes_nothing(settled):
    settled.edit(*SCALE)
    for _ in range(2):
        report = settled.run("flow", "--dry-run")
        assert report.statuses == {"pack": "would_run", "count": "may_run"}
        assert "helper scale() changed" in report.reasons["pack"]


def test_a_result_that_spells_out_the_project_folder_does_not_move_with_it(project):
    project.write("in.txt", "")
    project.tasks("@task\ndef t(path: Path = 'in.txt'): return str(path)")
    project.run("t")
    moved = shutil.move(project.root, project.root.with_name("moved"))
    assert project.run("t", cwd=moved).result == f"{moved}/in.txt"


def test_same_named_tasks_in_two_modules_stay_apart(project):
    for name in ("one", "two"):
        project.tasks("@task\ndef t(): return __name__", f"{name}.py")
    assert [project.run(f"{name}.t").result for name in ("one", "two")] == ["one", "two"]


@pytest.mark.parametrize("folder", ["env/site-packages", "checkout"])  # the second as `pip install --target` leaves it
def test_an_editable_install_is_project_code_and_a_library_counts_by_version(project, tmp_path, folder):
    site = tmp_path / folder
    (site / "acme_tools-1.0.dist-info").mkdir(parents=True)
    (site / "acme_tools-1.0.dist-info" / "RECORD").write_text("acme.py,,\n")
    (site / "acme.py").write_text("def value(): return 1\n")
    (tmp_path / "checkout").mkdir(exist_ok=True)
    (tmp_path / "checkout" / "editable.py").write_text("def value(): return 10\n")
    env = {"PYTHONPATH": os.pathsep.join([str(site), str(tmp_path / "checkout")])}
    project.tasks("import editable\n@task\ndef t():\n    import acme\n    return acme.value() + editable.value()")
    assert project.run("t", env=env).result == 11
    assert project.run("t", env=env).ran == []
    (tmp_path / "checkout" / "editable.py").write_text("def value(): return 200\n")
    assert project.run("t", env=env).result == 201
    (site / "acme.py").write_text("def value(): return 22\n")
    (site / "acme_tools-1.0.dist-info").rename(site / "acme_tools-2.0.dist-info")
    report = project.run("t", env=env)
    assert (report.result, report.reasons["t"]) == (222, "library acme_tools 1.0 -> 2.0")


BY_NAME = """
import enum, functools, acme
class Size(enum.Enum):
    SMALL, LARGE = 1, 2
    @classmethod
    def _missing_(cls, value): return cls.SMALL
class Box(enum.Enum):
    ONE = 1
    @functools.cached_property
    def _width(self): return 11
@task
def width(): return Box(1)._width
class Inner(acme.Schema):
    default = 11
class Outer(acme.Schema):
    inner = acme.Nested("Inner")
@task
def size(): return Size(3).name
@task
def nested(): return Outer().inner.load()
@pipeline
def both(): return [size(), nested(), width()]
"""
ACME = """
registry = {}
class Schema:
    def __init_subclass__(cls): registry[cls.__name__] = cls
class Nested:
    def __init__(self, name): self.name = name
    def load(self): return registry[self.name].default
"""


def test_code_that_only_a_library_finds_by_name(project, tmp_path):
    (site := tmp_path / "site-packages").mkdir()
    (site / "acme.py").write_text(ACME)
    env = {"PYTHONPATH": str(site)}
    project.tasks(BY_NAME)
    assert project.run("both", env=env).result == ["SMALL", 11, 11]
    assert project.run("both", env=env).ran == []
    project.tasks(BY_NAME.replace("cls.SMALL", "cls.LARGE").replace("11", "120"))
    assert project.run("both", env=env).result == ["LARGE", 120, 120]


def test_an_edit_that_python_itself_would_miss(project):
    """Same size and same mtime: the .pyc still looks valid."""
    helpers = project.write("helpers.py", HELPERS)
    project.tasks(
        "import helpers\n@task\ndef t(): return helpers.scale(1)\nif __name__ == '__main__': print(t.dbnd_run().result)"
    )

    def edit(old, new):
        assert project.python("-m", "compileall", "-q", "-f", "helpers.py").returncode == 0
        before = helpers.stat()
        project.edit("helpers.py", old, new)
        os.utime(helpers, ns=(before.st_atime_ns, before.st_mtime_ns))

    edit("x * 2", "x * 3")
    assert project.run("t").result == 3
    edit("x * 3", "x * 4")
    assert "old cached bytecode" in project.python("tasks.py").stderr
    assert project.python("tasks.py").stdout == "4\n"


def test_the_key_is_of_the_code_that_runs_not_of_a_newer_file(project):
    project.write("helpers.py", HELPERS)
    project.tasks("""
        import helpers
        @task
        def t(): return helpers.scale(1)
        if __name__ == "__main__":
            Path("helpers.py").write_text(Path("helpers.py").read_text().replace("x * 2", "x * 30"))
            print(t.dbnd_run().result)
    """)
    assert project.python("tasks.py").stdout == "2\n"
    assert project.run("t").result == 30


def test_a_redefined_notebook_cell(project):
    pytest.importorskip("IPython")
    project.write(
        "notebook.py",
        """
        import sys
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        show = "run = t.dbnd_run(); print(run.result, run.tasks[0].status)"
        shell.run_cell("from dbnd_like import task\\n@task\\ndef t(): return h()")
        for body in sys.argv[1:]:
            shell.run_cell(f"def h(): {body}")
            shell.run_cell(show)
        """,
    )
    env = {"IPYTHONDIR": str(project.root.parent / "ipython")}
    first = project.python("notebook.py", "return 1", "return 2", "return (2)  # same", env=env)
    assert first.stdout.splitlines() == ["1 succeeded", "2 succeeded", "2 reused"], first.stderr
    assert project.python("notebook.py", "return 1", env=env).stdout == "1 reused\n"


def test_classes_of_every_kind_are_the_same_in_each_process(project):
    project.tasks("""
        import abc, collections, dataclasses, enum, functools, typing, attrs
        from random import random
        T = typing.TypeVar("T")
        Pair = collections.namedtuple("Pair", "a b")
        class Point(typing.NamedTuple):
            x: int = 0
        class Flags(enum.Flag):
            A = 1
            B = 2
        class Shape(abc.ABC, typing.Generic[T]):
            __slots__ = ("size",)
            @abc.abstractmethod
            def area(self): ...
            @staticmethod
            def unit(): return 1
        class Row(typing.TypedDict):
            a: int
        class Sized(typing.Protocol):
            def size(self) -> int: ...
        @dataclasses.dataclass(frozen=True)
        class Settings:
            tags: list[str] = dataclasses.field(default_factory=list)
            level: typing.Optional[Flags] = Flags.A
            @functools.cached_property
            def first(self): return self.tags[0]
        @attrs.frozen
        class Order:
            n: int = attrs.field(default=1, validator=attrs.validators.gt(0), converter=int)
            notes: list = attrs.Factory(list)
        @task
        def t(settings: Settings = Settings(), sized: Sized | None = None):
            return repr((Pair(1, 2), Point(), Flags(3), Shape.unit(), Row(a=1), Order(), settings, random()))
    """)
    first = project.run("t", env={"PYTHONHASHSEED": "1"})
    again = project.run("t", env={"PYTHONHASHSEED": "2"})
    assert (again.ran, again.result) == ([], first.result), again.reasons
