"""What a library name in project code says about reuse: the tables behind "always runs"."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from dbnd_like.config.origins import OWN_PACKAGES
from dbnd_like.surroundings.generators import MAKERS, SEED_ALL

DATABASE = "reads a database"
SUBPROCESS = "starts a subprocess"
NETWORK = "opens a network connection"
CLOCK = "reads the clock"
READS_TIME_WORDS = "parses times, among which are now and today"
USES_LOCAL_TIME = "uses the time zone"
LOCAL_TIME_NAMES = {
    "fromtimestamp", "astimezone", "timestamp", "mktime", "localtime", "ctime", "tzname", "altzone", "tzlocal",
    "get_localzone", "tzlocal()", "gettz",
}  # fmt: skip
BY_NAME = "finds code in a way that cannot be followed; use import or importlib.import_module to allow reuse"


def _table(entries: dict[str, str]) -> dict[str, str]:
    return {name: effect for effect, names in entries.items() for name in names.split()}


_BY_PACKAGE = _table(
    {
        DATABASE: "sqlite3 sqlalchemy psycopg psycopg2 asyncpg pg8000 pymysql MySQLdb mysql pyodbc oracledb cx_Oracle "
        "pymssql pymongo redis snowflake connectorx adbc_driver_manager adbc_driver_sqlite adbc_driver_postgresql "
        "clickhouse_connect clickhouse_driver cassandra elasticsearch peewee sqlmodel ibis lmdb dbm shelve pyspark",
        SUBPROCESS: "subprocess sh plumbum pexpect loky",
        # A pooled connection is opened once, so that a second task would go unseen.
        NETWORK: "requests httpx urllib3 aiohttp boto3 botocore s3fs gcsfs paramiko grpc pycurl openai anthropic",
    }
)
_BY_NAME = _table(
    {
        DATABASE: "pandas.read_sql pandas.read_sql_query pandas.read_sql_table polars.read_database "
        "polars.read_database_uri polars.SQLContext duckdb.connect duckdb.DuckDBPyConnection duckdb.table",
        SUBPROCESS: "os.system os.popen os.fork os.posix_spawn os.spawnv os.spawnl os.execv multiprocessing.Pool "
        "multiprocessing.Process multiprocessing.get_context concurrent.ProcessPoolExecutor joblib.Parallel "
        "asyncio.create_subprocess_exec asyncio.create_subprocess_shell distributed.Client dask.Client",
        BY_NAME: "builtins.__import__ importlib.spec_from_file_location importlib.SourceFileLoader runpy.run_path "
        "runpy.run_module sys.path pydoc.locate",
        "reads standard input": "builtins.input sys.stdin getpass.getpass fileinput.input",
        "reads the command line": "sys.argv",
    }
)
_CLOCK_NAMES = {"now", "utcnow", "today"}
_CLOCK_WITHOUT_ARGUMENT = {"time.localtime", "time.gmtime", "time.ctime", "time.asctime", "time.strftime"}
_READS_TIME_WORDS = {"Timestamp", "to_datetime", "datetime64", "date_range", "Period"}

_NATIVE_PACKAGES = {
    "pyarrow", "polars", "duckdb", "tiledb", "h5py", "netCDF4", "xarray", "cv2", "geopandas", "pyogrio", "fiona",
    "rasterio", "soundfile",
}  # fmt: skip
# Libraries whose reads and writes are all watched.
_WATCHED_PACKAGES = {
    *OWN_PACKAGES, "pandas", "numpy", "scipy", "sklearn", "statsmodels", "matplotlib", "seaborn", "joblib",
    "yaml", "toml", "dotenv", "openpyxl", "xlsxwriter", "jinja2", "tqdm", "rich", "loguru", "structlog", "click",
    "typer", "pydantic", "pydantic_settings", "attr", "attrs", "dateutil", "pytz", "tenacity", "toolz",
}  # fmt: skip
_MOST_SEARCHED = 200
_NATIVE_READ = (
    r"(read|scan)(_(?!schema$).*)?|open(_.*)?|from_(csv_auto|parquet)|read_schema|dataset|memory_map|input_stream|OSFile"
    r"|Parquet(File|Dataset)|ORCFile|LocalFileSystem|S3FileSystem|File|Dataset|imread|load_dataset|(Dense|Sparse)Array"
)
_NATIVE_WRITE_SECOND = r"write_(table|feather|csv|dataset|to_dataset)"
_NATIVE_WRITE_FIRST = r"imwrite|ParquetWriter|CSVWriter|output_stream|new_file|new_stream"
_SQL = {"sql", "query", "execute", "from_query"}
_WRITING_METHODS = r"(write|sink)_(csv|parquet|ipc|ndjson|json|avro|delta)|save_model|to_netcdf"
_READING_METHODS = {"load_model"}
_UNWATCHED_SQL = r"(?i)\b(attach|copy|export|import|install|load|create|insert|update|delete|set|getenv)\b|\|\||\?|\$"


class NativeUse(NamedTuple):
    """File access that no hook sees, so that its path has to be read from the code."""

    mode: str  # "read", "write" or "sql"
    position: int  # which argument holds the path


def package_of(module: str) -> str:
    package = module.partition(".")[0].lstrip("_")
    return "os" if package == "posix" else package


def of_name(package: str, names: list[str], texts: Sequence[str]) -> str | None:
    """Why code that uses `package.names` always runs."""
    for name in names:
        if effect := _BY_NAME.get(f"{package}.{name}"):
            return effect
        if name in _CLOCK_NAMES or f"{package}.{name}" in _CLOCK_WITHOUT_ARGUMENT:
            return CLOCK
        if name in _READS_TIME_WORDS and _CLOCK_NAMES.intersection(texts):
            return CLOCK
    return _BY_PACKAGE.get(package)


def marks(package: str, names: list[str]) -> list[str]:
    """What matters only together with other facts: "seeds X", "draws from X", "may draw from X" and the like."""
    if package == "random" or (package == "numpy" and {"random", "RandomState"}.intersection(names[:-1])):
        is_own = names[-1:] and names[-1] in (*MAKERS, "SystemRandom", "SeedSequence", "PCG64")
        return [] if is_own else [f"{'seeds' if names[-1:] == ['seed'] else 'draws from'} {package}"]
    if SEED_ALL.intersection(names):
        return ["seeds random", "seeds numpy"]
    if package in ("sklearn", "scipy"):
        return ["may draw from numpy"]
    if LOCAL_TIME_NAMES.intersection(names):
        return [USES_LOCAL_TIME]
    return [READS_TIME_WORDS] if _READS_TIME_WORDS.intersection(names) else []


def of_value(module: str, name: str) -> str | None:
    """Why code always runs that holds a library's function as a value, where no call of it can be read."""
    package = package_of(module)
    if native_use(package, name.rpartition(".")[2]):
        return unwatchable(f"{package}.{name}")
    return of_name(package, name.split("."), [])


def is_native_package(module: str) -> bool:
    return package_of(module) in _NATIVE_PACKAGES


def may_open_unseen(module: str) -> bool:
    package = package_of(module)
    return package.isidentifier() and package not in _WATCHED_PACKAGES and module not in sys.stdlib_module_names


def may_name_file(text: str) -> bool:
    """A log is left out, since it is written by many and decides nothing."""
    return bool(re.fullmatch(r"[^\n\0]{1,1000}\.\w{1,12}(\?\S*)?", text)) and not text.endswith(".log")


def file_names_in(value: Any, depth: int = 3) -> Iterator[str]:
    """What may name a file in a text or path, or in a small container or object of them."""
    if isinstance(value, str | os.PathLike):
        if may_name_file(name := os.fsdecode(value).partition("?")[0]):
            yield name
    elif depth and not isinstance(value, type | ModuleType):
        members = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", ())
        for member in (
            () if len(members) > _MOST_SEARCHED else members.values() if isinstance(members, dict) else members
        ):
            yield from file_names_in(member, depth - 1)


def of_method(name: str) -> str | None:
    return CLOCK if name in _CLOCK_NAMES else DATABASE if name in ("to_sql", "write_database") else None


def native_use(package: str, name: str) -> NativeUse | None:
    if (package, name) == ("os", "access"):
        return NativeUse("read", 0)
    if not is_native_package(package):
        return None
    if package in ("duckdb", "polars") and name in _SQL:
        return NativeUse("sql", 0)
    if re.fullmatch(_NATIVE_WRITE_SECOND, name):
        return NativeUse("write", 1)
    if re.fullmatch(_NATIVE_WRITE_FIRST, name):
        return NativeUse("write", 0)
    return NativeUse("read", 0) if re.fullmatch(_NATIVE_READ, name) else None


def sets_options(package: str, name: str, sites: list[Any] | None) -> bool:
    """Whether the calls of a library's function may change what it computes for later callers."""
    if (package, name) == ("pandas", "set_option"):
        options = [str(site[0] and site[0][-1]) for site in sites or [[None]]]
        return not all(option.startswith(("display.", "styler.", "max_", "mode.chained")) for option in options)
    return (package, name) == ("sklearn", "set_config")


def asks_status_unseen(package: str, name: str, spelled: str, methods: Sequence[str]) -> bool:
    """`os.stat` is watched, but not under a name imported from `os`, nor as a method of what `scandir` gives."""
    return package == "os" and (
        (name in ("stat", "lstat") and "." not in spelled) or (name == "scandir" and "stat" in methods)
    )


def native_method(name: str) -> NativeUse | None:
    if name.startswith(("write_", "sink_", "save_", "to_n")) and re.fullmatch(_WRITING_METHODS, name):
        return NativeUse("write", 0)
    return NativeUse("read", 0) if name in _READING_METHODS else None


def unwatchable(name: str) -> str:
    return f"{name} uses a path that cannot be watched; take the path as a Path parameter to allow reuse"


def fill(template: list[Any], lookup: Callable[[str, str], Any]) -> Any:
    """A path template with the names that `lookup` knows replaced: text when all are, None when one cannot be."""
    kind, *rest = template
    if kind == "text":
        return rest[0]
    if kind in ("global", "parameter"):
        value = lookup(kind, rest[0])
        if isinstance(value, str | int | os.PathLike):
            return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        return template if value is NotImplemented else None
    pieces = [fill(piece, lookup) for piece in rest]
    if None in pieces:
        return None
    if all(isinstance(piece, str) for piece in pieces):
        return os.path.join(*pieces) if kind == "/" else "".join(pieces)
    return [kind, *(["text", piece] if isinstance(piece, str) else piece for piece in pieces)]


def paths_in_sql(query: str) -> list[str] | None:
    """Everything in a DuckDB query that could name a file; None if the query does more than select from them."""
    query = re.sub(r"('[^']*')|--.*|/\*(?s:.*?)\*/", lambda found: found[1] or " ", query)
    bare = re.sub(r"'[^']*'", "''", query)
    if re.search(_UNWATCHED_SQL, bare) or re.search(r"(?i)\b(now|today|current_\w+|concat|format|printf)\b", bare):
        return None
    words = re.findall(r"""'([^']*)'|"([^"]*)"|([\w/-]+\.[\w.]+)""", query)
    named = re.findall(r"(?i)\b(?:read_\w+|\w+_scan|glob)\s*\(\s*'([^']+)'", query)
    return named + [word for found in words for word in found if "." in word or "/" in word.strip("/")]
