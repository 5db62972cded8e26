"""Files, folders, variables and effects that no parameter declares. Every run here is a new process."""

import os
import socket

import numpy as np
import pandas as pd
import pytest

READERS = {
    "opened": "int(open('n.txt').read())",
    "computed": "int(Path('n' + '.' + 'txt'.lower()).read_text())",
    "in_helper": "helper('n.txt')",
    "in_thread": "ThreadPoolExecutor(1).submit(helper, 'n.txt').result()",
    "in_pool": "int(ThreadPool(1).map(pd.read_csv, ['n.csv'])[0].n[0])",
    "memoised": "cached('n.txt')",
    "memoised_again": "cached('n.txt') + 0",
    "kept_in_dict": "remembered('n.txt')",
    "kept_in_dict_again": "remembered('n.txt') + 0",
    "by_target": "int(target('n.parquet').load(pd.DataFrame).n[0])",
    "pandas_csv": "int(pd.read_csv(name('csv')).n[0])",
    "pandas_parquet": "int(read_parquet(name('parquet')).n[0])",
    "pandas_feather": "int(pd.read_feather(name('feather')).n[0])",
    "pandas_folder": "int(pd.read_parquet('parts').n[0])",
    "numpy_load": "int(np.load(name('npy'))[0])",
    "numpy_text": "int(np.loadtxt(name('txt')))",
    "arrow_literal": "pq.read_table('n.parquet')['n'][0].as_py()",
    "arrow_constant": "pq.read_table(HERE / 'n.parquet')['n'][0].as_py()",
    "arrow_parameter": "pq.read_table(path)['n'][0].as_py()",
    "polars_literal": "pl.read_csv('n.csv')['n'][0]",
    "polars_joined": "pl.read_csv(os.path.join(HERE, 'n.csv'))['n'][0]",
    "polars_glob": "pl.scan_parquet('parts/*.parquet').collect()['n'][0]",
    "duckdb_literal": "duckdb.sql(\"select n from 'n.csv'\").fetchall()[0][0]",
    "duckdb_comment": "duckdb.sql(\"-- it's 'a\\nfrom 'n.csv'\").fetchall()[0][0]",
    "duckdb_parameter": "duckdb.sql(f\"select n from '{path}'\").fetchall()[0][0]",
    "arrow_computed": "pq.read_table(name('parquet'))['n'][0].as_py()",
    "arrow_in_helper": "native(path)",
    "arrow_passed_on": "list(map(pq.read_table, [path]))[0]['n'][0].as_py()",
    "polars_computed": "pl.read_parquet(name('parquet'))['n'][0]",
    "polars_held": "READ['csv']('n.csv')['n'][0]",
    "polars_by_getattr": "getattr(pl, 'read_' + path[2:])(path)['n'][0]",
    "duckdb_computed": "duckdb.sql('from ' + repr(name('csv'))).fetchall()[0][0]",
}
PRELUDE = """
import functools, duckdb, numpy as np, pandas as pd, polars as pl, pyarrow.parquet as pq
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pandas import read_parquet
from targets import target
HERE = Path(__file__).parent
KEPT = {}
READ = {"csv": pl.read_csv}
def name(ending): return f"n.{ending}"
def helper(path): return int(open(path).read())
cached = functools.cache(helper)
def remembered(path):
    if path not in KEPT:
        KEPT[path] = helper(path)
    return KEPT[path]
def native(path): return pq.read_table(path)["n"][0].as_py()
"""


def module_of(bodies, prelude="", signature=""):
    """A task for each expression, and a pipeline `every` that calls them all."""
    tasks = "".join(f"@task\ndef {name}({signature}): return {body}\n" for name, body in bodies.items())
    return f"{prelude}\n{tasks}@pipeline\ndef every(): return {{{', '.join(f'{name!r}: {name}()' for name in bodies)}}}"


def write_number(project, n):
    frame = pd.DataFrame({"n": [n]})
    project.write("n.txt", str(n))
    os.makedirs("parts", exist_ok=True)
    frame.to_csv("n.csv", index=False)
    frame.to_parquet("n.parquet")
    frame.to_parquet("parts/0.parquet")
    frame.to_feather("n.feather")
    np.save("n.npy", np.array([n]))


def test_files_that_a_task_reads_by_itself(project):
    pytest.importorskip("duckdb"), pytest.importorskip("polars")
    bodies = READERS
    project.tasks(module_of(bodies, PRELUDE, "path: str = 'n.parquet'"))
    write_number(project, 1)
    assert project.run("every").result == dict.fromkeys(bodies, 1)
    again = project.run("every")
    assert again.ran == [], again.reasons
    write_number(project, 2)
    changed = project.run("every")
    assert changed.result == dict.fromkeys(bodies, 2)
    assert changed.reasons["pandas_parquet"] == "n.parquet changed"


def test_pandas_is_watched_even_if_the_task_imports_it(project):
    project.tasks(
        "@task\ndef t():\n    import pandas\n    return int(pandas.read_parquet('n.par' + 'quet'.lower()).n[0])"
    )
    for n in (1, 2):
        write_number(project, n)
        assert project.run("t").result == n


def test_listings_existence_and_variables(project):
    bodies = {
        "listdir": "len(os.listdir('d'))",
        "walk": "sum(len(files) for _, _, files in os.walk('d'))",
        "globbed": "len(glob.glob('d/*.txt'))",
        "literal_glob": "1 + len(glob.glob('d/b.txt'))",
        "flat_path_glob": "len(list(Path('d').glob('*.txt')))",
        "deep_glob": "len(glob.glob('*/*.txt'))",
        "rooted_glob": "len(glob.glob('*.txt', root_dir='d'))",
        "two_globs": "len(glob.glob('d/*.csv') + glob.glob('?/*.txt'))",
        "path_glob": "len(list(Path('d').rglob('*.txt')))",
        "literal_path_glob": "1 + len(list(Path('d').glob('b.txt')))",
        "exists": "1 + os.path.exists('d/' + 'b.txt'.lower())",
        "is_file": "1 + Path('d/b.txt').is_file()",
        "imported_stat": "size('size.txt')",
        "getsize": "os.path.getsize('size.txt')",
        "tried": "attempt('d/b.txt')",
        "environ": "int(os.environ['LEVEL'])",
        "by_getenv": "int(getenv('NEW', 1))",
        "contains": "1 + ('NEW' in os.environ)",
        "copied": "int(dict(os.environ).get('NEW', 1))",
        "expanded": "int(os.path.expandvars('$LEVEL'))",
    }
    prelude = """
import glob
from os import getenv, stat
def size(path): return stat(path).st_size
def attempt(path):
    try: return len(open(path).read())
    except FileNotFoundError: return 1
"""
    project.tasks(module_of(bodies, prelude))
    project.write("d/a.txt", "")
    project.write("size.txt", "1")
    assert project.run("every", env={"LEVEL": "1"}).result == dict.fromkeys(bodies, 1)
    assert project.run("every", env={"LEVEL": "1"}).ran == []
    project.write("d/b.txt", "22")
    project.write("size.txt", "22")
    changed = project.run("every", env={"LEVEL": "2", "NEW": "2"})
    assert changed.result == dict.fromkeys(bodies, 2)
    assert changed.reasons["environ"] == "environment variable LEVEL changed"
    assert changed.reasons["listdir"] == "the files in d changed"


def test_a_glob_depends_only_on_the_names_that_it_matches(project):
    bodies = {"by_text": "len(glob.glob('*.csv'))", "by_path": "len(list(Path().glob('*.csv')))"}
    project.tasks(module_of(bodies, "import glob"))
    project.run("every")
    project.write("notes.txt", "")
    assert project.run("every").ran == []
    project.write("a.csv", "")
    assert project.run("every").reasons == dict.fromkeys(bodies, "the files that match *.csv changed")


def test_a_file_that_an_unknown_library_opens_natively(project):
    first = "CalamineWorkbook.from_path({}).get_sheet_by_index(0).to_python()[0][0]"
    bodies = {"literal": first.format("'n.xlsx'"), "in_helper": "cell(BOOK)", "elsewhere": "cell('other.xlsx')"}
    bodies |= {"in_settings": "cell(FILES['n'])", "globbed": "sum(map(cell, Path().glob('n*.xlsx')))"}
    prelude = f"from python_calamine import CalamineWorkbook\nBOOK, FILES = Path('n.xlsx'), {{'n': 'n.xlsx'}}\ndef cell(at): return {first.format('at')}"
    project.tasks(module_of(bodies, prelude))
    pd.DataFrame([[0]]).to_excel("other.xlsx", header=False, index=False)
    for n in (1, 2):
        pd.DataFrame([[n]]).to_excel("n.xlsx", header=False, index=False)
        report = project.run("every")
        assert report.result == {**dict.fromkeys(bodies, n), "elsewhere": 0}
    assert report.statuses["elsewhere"] == "reused"
    assert project.run("every").ran == []


@pytest.mark.posix
def test_a_path_that_goes_up_from_a_link(project):
    project.tasks("@task\ndef t(): return open('link/../n.txt').read()")
    project.write("real/sub/other.txt", "")
    (project / "link").symlink_to("real/sub")
    for text in ("one", "two"):
        project.write("real/n.txt", text)
        assert project.run("t").result == text


def test_a_relative_path_means_another_file_in_another_folder(project):
    project.tasks("@task\ndef t(): return open('n.txt').read()")
    project.write("n.txt", "top")
    project.write("sub/n.txt", "sub")
    assert [project.run("t", cwd=folder).result for folder in (project.root, project / "sub")] == ["top", "sub"]


def test_a_class_that_only_a_pickle_names(project):
    project.write("models.py", "class Model:\n    def predict(self): return 1")
    project.python("-c", "import models, pickle; pickle.dump(models.Model(), open('model.pkl', 'wb'))")
    project.tasks("import pickle\n@task\ndef t(): return pickle.load(open('model.pkl', 'rb')).predict()")
    assert project.run("t").result == 1
    assert project.run("t").ran == []
    project.edit("models.py", "return 1", "return 22")
    assert project.run("t").result == 22


@pytest.mark.parametrize(
    "write",
    [
        "Path('model.pkl').write_text(str(alpha))",
        "Path('draft').write_text(str(alpha)); os.replace('draft', 'model.pkl')",
    ],
)
def test_a_file_written_on_the_side_is_as_the_last_run_would_leave_it(project, write):
    project.tasks(f"@task\ndef fit(alpha: float) -> None:\n    {write}")
    for alpha in ("0.1", "0.5", "0.1"):
        assert project.run("fit", "--set", f"alpha={alpha}").ran
        assert (project / "model.pkl").read_text() == alpha
    assert project.run("fit", "--set", "alpha=0.1").ran == []
    os.unlink("model.pkl")
    assert project.run("fit", "--set", "alpha=0.1").reasons["fit"] == "model.pkl, which it wrote, is gone"


def test_native_writes_are_seen(project):
    pytest.importorskip("polars")
    bodies = {
        "by_pandas": "pd.DataFrame({'a': [1]}).to_parquet('a.' + 'parquet'.lower())",
        "by_polars": "pl.DataFrame({'a': [1]}).write_csv('b.csv')",
        "by_arrow": "pq.write_table(pa.table({'a': [1]}), 'c.parquet')",
    }
    project.tasks(module_of(bodies, "import pandas as pd, polars as pl, pyarrow as pa, pyarrow.parquet as pq"))
    project.run("every")
    assert project.run("every").ran == []
    for name in ("a.parquet", "b.csv", "c.parquet"):
        os.unlink(name)
    assert project.run("every").ran == list(bodies)


def test_effects_always_run_unless_the_user_says_otherwise(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        cases = {
            "network": (f"socket.create_connection({server.getsockname()}).close() or 1", "opens a network connection"),
            "database": ("sqlite3.connect('db').execute('select 1').fetchone()[0]", "reads a database"),
            "connection": ("DB.execute('select 1').fetchone()[0]", "reads a database"),
            "process": ("subprocess.call('exit 0', shell=True)", "starts a subprocess"),
            "system": ("os.system('exit 0')", "starts a subprocess"),
            "today": ("str(date.today())", "reads the clock"),
            "now": ("stamp()", "reads the clock"),
            "appends": ("open('rows.csv', 'a').write('x')", "appends to rows.csv"),
            "rewrites": ("Path('n').write_text(Path('n').read_text())", "changes n, which it read"),
            "nothing": ("print()", "has no output"),
            "by_name": ("__import__('o' + 's'.lower()).sep", "cannot be followed"),
            "opaque": ("len(HANDLE.name)", "constant HANDLE cannot be fingerprinted"),
        }
        prelude = """
import socket, sqlite3, subprocess, datetime
from datetime import date
DB = sqlite3.connect("db")
HANDLE = open("n")
def stamp(): return str(datetime.datetime.now())
"""
        project.write("n", "1")
        project.tasks(module_of({name: body for name, (body, _) in cases.items()}, prelude))
        project.run("every")
        for report in (project.run("every", "--dry-run"), project.run("every")):
            for name, (_, reason) in cases.items():
                assert report.statuses[name] != "reused" and reason in report.reasons[name], name
        project.edit("tasks.py", "@task\n", "@task(cache=True)\n")
        assert project.run("every").ran == []


def test_cache_false_and_ttl(project):
    project.tasks("""
        from datetime import datetime
        @task(cache=False)
        def never(): return 1
        @task(ttl="1h")
        def hourly(): return str(datetime.now())
        @task(ttl=0.001)
        def briefly(): return 1
        @pipeline
        def every(): return never(), hourly(), briefly()
    """)
    project.run("every")
    assert project.run("every").reasons == {
        "never": "cache=False",
        "hourly": "",
        "briefly": "its result is older than its ttl of 0.001 s",
    }


def test_those_who_add_to_a_log_run_for_as_long_as_a_task_reads_it(project):
    project.tasks("""
        import logging
        logging.basicConfig(filename="job.log", filemode="w", level=logging.INFO, format="%(message)s")

        @task
        def clean():
            logging.info("cleaned")
            return 1

        @task(cache=True)
        def train():
            logging.info("trained")
            return 2

        @task
        def report(*done):
            return "nothing"

        @pipeline
        def job():
            return report(clean(), train())
    """)
    project.run("job")
    assert project.run("job").ran == []

    project.edit("tasks.py", '"nothing"', 'Path("job.log").read_text()')
    for _ in range(2):
        read = project.run("job")
        assert read.result == "cleaned\n"
        assert read.reasons["clean"] == "adds to job.log, which a later task reads"

    project.edit("tasks.py", 'Path("job.log").read_text()', '"nothing"')
    project.run("job")
    assert project.run("job").ran == []


def test_ordinary_tasks_keep_their_reuse(project):
    pytest.importorskip("sklearn"), pytest.importorskip("matplotlib")
    project.tasks("""
        import logging, sys, tempfile, threading, time, traceback, warnings
        import numpy as np
        from logging.handlers import RotatingFileHandler
        log = logging.getLogger(__name__)
        log.addHandler(RotatingFileHandler("run.log", maxBytes=10, backupCount=1, delay=True))
        LOCK = threading.Lock()

        @task
        def chatty() -> int:
            start, wall = time.perf_counter(), time.time()
            with LOCK:
                logging.basicConfig(filename="other.log")
                log.warning("took %s %s", time.perf_counter() - start, wall)
                print("done", file=sys.stderr)
                warnings.warn("careful")
                traceback.format_stack()
            return 1

        @task
        def temporary() -> int:
            with tempfile.TemporaryDirectory() as folder:
                os.makedirs(f"{folder}/a/b")
                for _ in range(2):
                    with open(f"{folder}/a/b/c", "a") as file:
                        file.write("x")
                size = len(Path(folder, "a/b/c").read_text()) + len(os.listdir(folder))
            with tempfile.NamedTemporaryFile("w+") as named, tempfile.TemporaryFile() as unnamed:
                named.write("x"), unnamed.write(b"x")
            return size

        @task
        def clusters():
            from sklearn.cluster import KMeans
            from sklearn.ensemble import RandomForestRegressor
            from sklearn.model_selection import cross_val_score
            points = np.random.rand(20, 2)
            cross_val_score(KMeans(2, n_init=1), points, cv=2, n_jobs=2)
            return KMeans(2, n_init=1).fit(points), RandomForestRegressor(2, n_jobs=2).fit(points, points[:, 0])

        @task
        def figure(models) -> None:
            import matplotlib.pyplot as plt
            os.makedirs("plots", exist_ok=True)
            plt.plot(models[0].cluster_centers_)
            plt.title("centres")
            plt.savefig("plots/centres.png")

        @pipeline
        def every():
            figure(clusters())
            return chatty(), temporary()
    """)
    env = {"MPLBACKEND": "agg", "MPLCONFIGDIR": str(project.root.parent / "matplotlib")}
    project.run("every", env=env)
    project.edit("tasks.py", "import logging,", "# a comment\nimport logging,")
    project.write("new.txt", "")
    again = project.run("every", env=env)
    assert again.ran == [], again.reasons


def test_declared_inputs_count_by_content(project):
    project.tasks("""
        from pandas import DataFrame
        @task
        def total(data: DataFrame) -> int: return int(data.n.sum())
        @task
        def named(path: Path) -> str: return path.name
        @pipeline
        def both(file: str = "d/a.csv"): return total(file), named(file), total("d", task_name="folder"), total("d/*.csv", task_name="glob")
    """)
    path = project.write("d/a.csv", "n\n1\n")
    assert project.run("both").result == [1, "a.csv", 1, 1]
    before = path.stat()
    path.write_bytes(b"n\n2\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    report = project.run("both")
    assert (report.result, report.reasons["total"]) == ([2, "a.csv", 2, 2], "d/a.csv changed")
    project.write("d/b.csv", "n\n2\n")
    report = project.run("both", "--set", "file=d/b.csv")
    assert (report.result, report.statuses["total"]) == ([2, "b.csv", 4, 4], "reused")
    assert report.reasons["folder"] == "d/b.csv was added"
    os.unlink("d/b.csv")
    project.edit("tasks.py", "@task\ndef total", "@task(data=parameter.load_options('csv', nrows=0))\ndef total")
    assert project.run("both").result == [0, "a.csv", 0, 0]


def test_settings_classes_and_variables_that_a_task_sets(project):
    pytest.importorskip("pydantic_settings")
    project.tasks("""
        from pydantic_settings import BaseSettings
        class Settings(BaseSettings):
            rate: int = 1
        @task
        def configured(): return Settings().rate
        @task
        def loads_dotenv():
            os.environ.setdefault("LOADED", "1")
            os.environ["OWN"] = "2"
            return os.environ["LOADED"] + os.environ["OWN"]
        @pipeline
        def both(): return configured(), loads_dotenv()
    """)
    assert project.run("both", env={"RATE": "2"}).result == [2, "12"]
    assert project.run("both", env={"RATE": "2", "OTHER": "x"}).ran == []
    assert project.run("both", env={"RATE": "3", "LOADED": "3"}).result == [3, "32"]
