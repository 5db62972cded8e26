"""A script's classes and functions behave in a worker as they do at home."""

import enum

from dbnd_like import task

SCRIPT = """\
import abc, dataclasses, enum, functools, typing, xml.dom.minidom
import attrs
from dbnd_like import pipeline, task

@dataclasses.dataclass(slots=True)
class Slim:
    x: int

@attrs.frozen
class Fixed:
    x: int = attrs.field(converter=int)

class Private:
    __slots__ = ("__x",)
    def __init__(self): self.__x = 2
    def __repr__(self): return f"Private({self.__x})"

class Weighed(enum.Enum):
    def __init__(self, mass, radius): self.mass = mass

class Planet(Weighed):
    EARTH = TERRA = (6, 1)
    @classmethod
    def _missing_(cls, value): return cls.EARTH

class Mode(enum.IntFlag):
    READ, WRITE, BOTH = 1, 2, 3

class Counting(type):
    made = []
    def __init__(cls, *given, **more): Counting.made.append(cls.__name__)

class Plugin(metaclass=Counting):
    labels = []
    def __init_subclass__(cls, prefix): Plugin.labels.append(prefix + cls.label)

class Csv(Plugin, prefix="."):
    label = "csv"

class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...

Shape.register(int)

class Row(typing.TypedDict):
    x: int

class Pair(typing.NamedTuple):
    a: int
    b: int = 2

class Box(typing.Generic[typing.AnyStr]):
    @functools.cached_property
    def size(self): return len(super().__repr__()[:3])

def counter():
    count = 0
    def add():
        nonlocal count
        count += 1
    return add, lambda: count

add, total = counter()

def counted():
    before = total()
    add()
    return total() - before

CASES = [
    lambda: (Slim(1), hasattr(Slim(1), "__dict__"), Fixed("1"), Private()),
    lambda: (Planet.TERRA, Planet(0).mass, list(Planet.__members__), Mode.BOTH, ~Mode.READ),
    lambda: (Csv.label, Plugin.labels, Counting.made),
    lambda: (isinstance(1, Shape), sorted(Shape.__abstractmethods__), Row(x=1), Pair(1), Box[str]().size),
    lambda: (counted(), xml.dom.minidom.parseString("<a/>").documentElement.tagName),
]
print(repr([case() for case in CASES]))
print(repr(pipeline(lambda: [task(case, cache=True)() for case in CASES]).task().run(jobs=2).result))
"""


def test_slots_enums_hooks_and_shared_variables(project):
    project.write("script.py", SCRIPT)
    done = project.python("script.py")
    assert done.stderr == ""
    at_home, in_workers = done.stdout.splitlines()
    assert in_workers == at_home


def test_what_a_script_imported_by_name_is_the_clients_version(project):
    project.write("helpers.py", "def rate(): return 2\nclass Base:\n    def rate(self): return 2")
    source = """
        from helpers import Base, rate

        class Derived(Base):
            pass

        @task
        def rates():
            return rate(), Derived().rate()

        Path("helpers.py").write_text(Path("helpers.py").read_text().replace("2", "1000"))
        print(rates.task().run(jobs=2).result)
    """
    project.tasks(source, "script.py")
    done = project.python("script.py")
    assert (done.stdout, done.stderr) == ("(2, 2)\n", "")


def test_a_local_class_whose_copy_would_differ_keeps_its_task_at_home(capfd):
    class Size(enum.Enum):
        SMALL = TINY = 1

    assert task(lambda: list(Size.__members__)).task().run(jobs=2).result == ["SMALL", "TINY"]
    assert "Size can be copied only if it is defined at the top of a module" in capfd.readouterr().err
