"""What is known of libraries by name.

A library that is in none of these tables is assumed to do anything: to open the files that it is handed, and to be
set up by any call for effect. Most tables lift that for libraries that are watched in full. The rest name what a task
does before it runs, so that it is never run on a guess.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from enum import Enum, auto

from dbnd_like.project.origins import OWN_PACKAGES
from dbnd_like.surroundings.generators import SEEDING_ALL

DATABASE = "reads a database"
SUBPROCESS = "starts a subprocess"
NETWORK = "opens a network connection"
CLOCK = "reads the clock"
STANDARD_INPUT = "reads standard input"
BY_NAME = "finds code in a way that cannot be followed; use import or importlib.import_module to allow reuse"


class Unsound(str):
    """An effect that `cache=True` cannot overrule: the record itself is not to be believed."""


class Mark(Enum):
    """What code does that matters only together with other facts."""

    READS_CLOCK = auto()
    READS_TIME_WORDS = auto()  # it parses times, among which are "now" and "today"
    USES_LOCAL_TIME = auto()
    READS_LOG_LEVEL = auto()
    LOGS = auto()
    LISTENS = auto()  # if it logs, it may take something back
    READS_DOCSTRINGS = auto()
    READS_CLASS_DOCSTRINGS = auto()  # as a schema does
    READS_HINTS = auto()
    LISTS_SUBCLASSES = auto()
    ASKS_STATUS = auto()  # it calls `stat` of something, which may be what `scandir` gave
    TAKES_ENVIRONMENT = auto()  # as a whole, so that whoever it is handed to reads it for the project
    CHANGES_SETTINGS = auto()
    FINDS_CODE = auto()  # by a name that shows only at run time
    EVALUATES_OR_LOADS = auto()  # it hands a watched library text that may name a global or a file


def _table(entries: dict[str, str]) -> dict[str, str]:
    return {name: effect for effect, names in entries.items() for name in names.split()}


_BY_PACKAGE = _table(
    {
        DATABASE: "sqlite3 sqlalchemy psycopg psycopg2 asyncpg pg8000 pymysql MySQLdb mysql pyodbc oracledb cx_Oracle "
        "pymssql pymongo redis snowflake connectorx adbc_driver_manager adbc_driver_sqlite adbc_driver_postgresql "
        "clickhouse_connect clickhouse_driver cassandra elasticsearch peewee sqlmodel ibis lmdb dbm shelve pyspark",
        SUBPROCESS: "subprocess sh plumbum pexpect",
        # A pooled connection is opened once, so that a second task would go unseen.
        NETWORK: "requests httpx urllib3 aiohttp boto3 botocore s3fs gcsfs paramiko grpc pycurl openai anthropic",
    }
)
_BY_NAME = _table(
    {
        DATABASE: "pandas.read_sql pandas.read_sql_query pandas.read_sql_table polars.read_database "
        "polars.read_database_uri",
        SUBPROCESS: "os.system os.popen os.fork os.posix_spawn os.spawnv os.spawnl os.execv "
        "asyncio.create_subprocess_exec asyncio.create_subprocess_shell distributed.Client dask.Client",
        BY_NAME: "builtins.__import__ importlib.spec_from_file_location importlib.SourceFileLoader runpy.run_path "
        "runpy.run_module sys.path pydoc.locate",
        STANDARD_INPUT: "builtins.input sys.stdin getpass.getpass",
        "reads the command line": "sys.argv",
    }
)

CALLED = "()"  # a step of an action that goes on from the result of a call
PATCHING = "unittest"  # what it patches in a pipeline may be reached by any task
BEHIND_EVERYTHING = {"codecs", "copyreg", "os"}  # their set-up concerns code that never names them
# They have no state, and lead to none.
STATELESS = {
    *OWN_PACKAGES, "builtins", "abc", "collections", "dataclasses", "enum", "functools", "itertools", "math",
    "operator", "typing", "types",
}  # fmt: skip
CLOCK_NAMES = {"now", "utcnow", "today", "yesterday", "tomorrow"}
_CLOCKS = {"time", "time_ns", "clock_gettime", "localtime", "gmtime", "ctime", "asctime", "strftime"}  # in `time`
TIME_PARSERS = {"Timestamp", "to_datetime", "datetime64", "date_range", "Period"}
LOCAL_TIME_NAMES = {
    "fromtimestamp", "astimezone", "timestamp", "mktime", "localtime", "ctime", "tzname", "altzone", "tzlocal",
    "get_localzone", "tzlocal()", "gettz",
}  # fmt: skip
HINT_NAMES = {"__annotations__", "annotation", "return_annotation", "get_annotations", "get_type_hints"}
EVALUATING = {
    "query", "eval", "evaluate", "sql", "ols", "wls", "glm", "logit", "mixedlm", "from_formula", "dmatrix", "dmatrices",
}  # fmt: skip
_CHANGING_SETTINGS = {"chdir", "putenv", "load_dotenv", "set_option", "set_config", "set_theme", "rcParams", "environ"}

# Libraries that open files through Python, except in functions with names like these.
_WATCHED = {
    *OWN_PACKAGES, "pandas", "numpy", "scipy", "sklearn", "statsmodels", "matplotlib", "seaborn", "joblib",
    "yaml", "toml", "dotenv", "openpyxl", "xlsxwriter", "jinja2", "markupsafe", "tqdm", "rich", "loguru", "structlog",
    "click", "typer", "pydantic", "pydantic_core", "pydantic_settings", "attr", "attrs", "dateutil", "pytz", "tenacity",
    "toolz", "pytest",
}  # fmt: skip
_LOADING = {
    "read_spss", "read_orc", "read_hdf", "read_iceberg", "to_orc", "to_hdf", "to_iceberg", "mmread", "mmwrite",
    "mminfo",
}  # fmt: skip
# Libraries whose settings are captured, and the names by which those are set, or nothing that lasts.
_CAPTURED = {
    "pandas": "options set_option set_eng_float_format DataFrame Series Index",
    "numpy": "set_printoptions set_state r_ c_ mgrid ogrid",
    "sklearn": "set_config",
    "matplotlib": "rcParams set_cmap set_loglevel",
    "seaborn": "set_theme set_style set_context set_palette",
    "torch": "set_default_dtype set_grad_enabled set_float32_matmul_precision set_rng_state set_num_threads "
    "set_num_interop_threads backends",
    "decimal": "getcontext setcontext",
    "random": "setstate",
    "locale": "setlocale",
}
# What else sets up one of those, or a part of the standard library. All their names are known.
_SETTING = r"=|(un)?register\w*|(set|add)_\w+|addfont"
_SETTING_STANDARD = rf"{_SETTING}|set\w*|install\w*|reset_\w+|init|\w*textdomain|field_size_limit"
CHANGING = {"append", "appendleft", "extend", "insert", "add", "update", "clear", "sort", "remove", "discard"}
_SILENT = {*OWN_PACKAGES, "warnings", "atexit", "signal", "sys", "os", "dotenv", "pytest"}
MESSENGERS = frozenset({"logging", "loguru", "structlog", "rich"})  # see `logs`
MESSAGES = {"debug", "info", "warning", "warn", "error", "exception", "critical", "success", "log"}
TALKING = {
    *MESSAGES, "trace", "print", "rule", "status", "track", "catch", "opt", "bind", "contextualize", "getChild",
    "getLogger", "get_logger", "handlers", "hasHandlers", "name",
}  # fmt: skip
# Names of calls that put something out, or change their argument. Each word stands whole, as in `save_model`.
_OUTPUT = (
    r"(?i)(\w*_)?(\w*write|\w*save\w*|dump\w*|export|sink|store|log|\w*print|s?echo|\w*show|\w*plot|draw|close|assert"
    r"|check|validate|warn|sleep|download|upload|send|post|run|main|exit|copy)(_\w*)?|(to|start)_\w*|\w*_"
)
# What says that a call writes the file that it is given.
_WRITING = r"(?i).*(write|save|dump|export|sink|store).*|to_.*|new_.*|output_stream"
WRITE_MODES, APPEND_MODES = {"w", "wb", "w+", "w-", "x", "overwrite"}, {"a", "ab", "a+", "r+", "append"}


def package_of(module: str) -> str:
    package = module.partition(".")[0].lstrip("_")
    return "os" if package in ("posix", "nt") else package


def is_standard(package: str) -> bool:
    return package in sys.stdlib_module_names


def is_third_party(package: str) -> bool:
    return not (is_standard(package) or package in OWN_PACKAGES)


def of_name(package: str, names: Sequence[str]) -> str | None:
    """Why code that uses `package.names` always runs."""
    known = (_BY_NAME.get(f"{package}.{name}") for name in names)
    return next(filter(None, known), None) or _BY_PACKAGE.get(package)


def talks_to_servers(package: str) -> bool:
    return _BY_PACKAGE.get(package) in (NETWORK, DATABASE)


def of_method(name: str) -> str | None:
    return DATABASE if name in ("to_sql", "write_database") else None


def is_clock(package: str, names: Sequence[str]) -> bool:
    return not CLOCK_NAMES.isdisjoint(names) or (package == "time" and not _CLOCKS.isdisjoint(names))


def marks(package: str, names: Sequence[str]) -> list[Mark]:
    found = {
        Mark.USES_LOCAL_TIME: LOCAL_TIME_NAMES.intersection(names),
        Mark.READS_TIME_WORDS: TIME_PARSERS.intersection(names),
        Mark.READS_DOCSTRINGS: "getdoc" in names or package in ("pydoc", "doctest"),
        Mark.FINDS_CODE: "import_module" in names,
        Mark.READS_HINTS: not HINT_NAMES.isdisjoint(names),
        Mark.EVALUATES_OR_LOADS: any(map(loads_unseen, names)),
    }
    return [mark for mark, holds in found.items() if holds]


def may_change_settings(action: str) -> bool:
    return not _CHANGING_SETTINGS.isdisjoint(action.split("."))


def may_keep(package: str) -> bool:
    """Whether what a library holds of the project's may change what it gives to later callers."""
    return is_third_party(package) and package not in _CAPTURED and package not in _SILENT


def is_watched(package: str) -> bool:
    return package in _WATCHED or is_standard(package)


def loads_unseen(name: str) -> bool:
    """Whether a watched library's function of this name may open a file in native code."""
    return name in _LOADING


def sets_up(package: str, names: Sequence[str]) -> bool:
    """Whether an action, as in `changes.actions`, may change what a library gives to later callers."""
    if (package, *names) == ("os", "umask"):
        return True
    if package in ("pandas", "polars") and "".join(names).endswith(("_accessor", "_namespace")):  # reached by name
        return False
    if CALLED in names and (is_watched(package) or package in _CAPTURED or of_name(package, ())):
        return False  # their objects are their own, as a figure's axes are
    if package in _SILENT or not names or names[-1] in SEEDING_ALL:
        return False
    if package in MESSENGERS:
        return names[-1] not in TALKING
    if package == PATCHING:
        return "patch" in names and names[-1] != "dict"
    if package in _CAPTURED or is_standard(package):
        is_setting = re.fullmatch(_SETTING_STANDARD if is_standard(package) else _SETTING, names[-1])
        changes_global = len(names) > 1 and names[-1] in CHANGING
        return bool(is_setting or changes_global) and set(names).isdisjoint(_CAPTURED.get(package, "").split())
    return not puts_out(names[-1])


def puts_out(name: str) -> bool:
    return bool(re.fullmatch(_OUTPUT, name)) and not name.startswith(("set", "register", "add"))


def writes(name: str) -> bool:
    return bool(re.fullmatch(_WRITING, name))


def is_log(path: str) -> bool:
    """By its name, or its folder's."""
    return bool(re.search(r"(?i)(^|[^a-z])log(s|file)?([^a-z]|$)", "/".join(path.split("/")[-2:])))


def unwatchable(name: str) -> str:
    return f"{name} uses a path that cannot be watched; take the path as a Path parameter to allow reuse"
