"""Running a query on DuckDB, and knowing every file that it read.

No hook sees what DuckDB opens, and a path may be computed or hidden in a view. So a query runs in a session that may
open only the files that we have declared as dependencies. When DuckDB refuses a path, that one is declared too and
the query starts again; nothing is lost, since such a session changes nothing outside itself. A query that needs more
than this, or whose answer can change by itself, gets an ordinary session, and its result is never reused.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, TypeVar

from dbnd_like.connectors import private_apis
from dbnd_like.connectors.duckdb.query import Parameters, Query, secrets_in_sql
from dbnd_like.connectors.quoting import called_in
from dbnd_like.errors import DbndError, UsageError
from dbnd_like.observe import hooks
from dbnd_like.redaction import redact_message
from targets import Target, TargetError
from targets.extras import require
from targets.fs.paths import is_pattern, is_url

if TYPE_CHECKING:
    import duckdb
else:
    duckdb = require("duckdb", "sql")

T = TypeVar("T")
Fetch = Callable[[duckdb.DuckDBPyRelation | None], T]
_MOST_ATTEMPTS = 12
# Statements that a confined session cannot take outside itself. MULTI is what PIVOT becomes.
_CONTAINED = {"SELECT", "CREATE", "INSERT", "UPDATE", "DELETE", "MERGE_INTO", "ALTER", "DROP", "SET", "MULTI"}
_CONTAINED |= {"VARIABLE_SET", "CREATE_FUNC", "TRANSACTION"}
_CHANGING_WORDS = re.compile(
    r"\b(current_(?:date|time|timestamp)|localtime(?:stamp)?|using\s+sample|tablesample|file_search_path"
    r"|reset\s+time\s*zone|time\s+zone\s+local"
    r"|home_directory|(?:persistent|create|replace|temp|temporary)\s+secret|copy(?=\s*\())\b",
    re.IGNORECASE,
)
# What DuckDB marks as volatile; and the clock, the session, times of change, and SQL that is computed.
_CHANGING_CALLS = re.compile(
    r"now|today|age|ago|(get_)?current_\w+|transaction_timestamp|txid_current|pg_\w+_time|getenv|duckdb_\w+"
    r"|read_(text|blob|duckdb)|query|json_execute_serialized_sql|reservoir_quantile"
    r"|(curr|next|set)val|(gen_random_)?uuid(v\d)?|random|setseed|sleep_ms|stats|vector_type|write_log"
)
_KNOWN_RELEASE = "2.0."  # of any other, the volatile functions are asked for, which takes longer than a small query
_DATA_FILE = re.compile(r"(?i)[^\0\n]*\.(csv|tsv|txt|parquet|json|jsonl|ndjson)(\.gz|\.zst)?")
_DATABASE_FILE = re.compile(r"(?i).*\.(db|ddb|duckdb|wal|sqlite3?)")
_volatile: set[str] = set()


class _Unwatchable(Exception):
    """The message says why the result cannot be reused."""


def run(query: Query, fetch: Fetch[T]) -> T:
    """`fetch` turns DuckDB's relation, or None if the query gives no rows, into the result."""
    hooks.uses_library("duckdb")
    try:
        try:
            return _run_confined(query, fetch)
        except _Unwatchable as reason:
            hooks.always_run(str(reason))
        with closing(_connect()) as session:
            _add_file_systems(session, query)
            return _execute(session, query, fetch)
    except duckdb.Error as error:
        # DuckDB quotes only a part of the line, so a secret in it could not be masked.
        secrets = secrets_in_sql(query.text, query.init_commands)
        cause = private_apis.duckdb_without_excerpt(error) if secrets else str(error)
        raise DbndError(redact_message(f"DuckDB could not run the query. {cause}", secrets)) from None
    except TargetError as error:
        advice = "To give a query load options, pass the file in tables=, as target(PATH, load_options=...)."
        raise UsageError(f"{error} {advice}") from error


def _run_confined(query: Query, fetch: Fetch[T]) -> T:
    allowed: set[str] = set()
    for attempt in range(_MOST_ATTEMPTS):
        with closing(_connect()) as session:
            if not attempt:
                _check_repeatable(session, query.script)
                for text in filter(_DATA_FILE.fullmatch, query.texts()):  # a guess, which saves attempts
                    if not is_url(text) and (is_pattern(text) or os.path.isfile(text)):
                        allowed |= _declared(text)
            session.execute("SET allowed_paths = ?", [sorted(allowed)])
            session.execute("SET enable_external_access = false")
            try:
                return _execute(session, query, fetch)
            except duckdb.Error as error:
                refused = private_apis.duckdb_refused_path(error)
                if refused and refused not in allowed:
                    allowed |= _declared(refused)
                elif isinstance(error, duckdb.PermissionException) or private_apis.duckdb_wants_extension(error):
                    raise _Unwatchable("its query reaches beyond files that can be watched") from None
                else:
                    raise
    raise _Unwatchable("its query computes many paths; pass them as a parameter to allow reuse")


def _connect() -> duckdb.DuckDBPyConnection:
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,  # only an INSTALL command downloads code
        "python_enable_replacements": False,  # else a table's name could mean one of our variables
        "temp_directory": os.path.join(tempfile.gettempdir(), f"dbnd-duckdb-{os.urandom(8).hex()}"),
    }
    session = duckdb.connect(config=settings)
    # Left alone, these follow the machine, and a stored result would differ from a new one.
    session.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false")
    return session


def _execute(session: duckdb.DuckDBPyConnection, query: Query, fetch: Fetch[T]) -> T:
    for name, table in query.tables.items():
        session.register(name, table)
    for command in query.init_commands:
        session.execute(_with_our_reader(session, query, command, []))
    text = _with_our_reader(session, query, query.text, query.parameters)
    return fetch(session.sql(text, params=query.parameters or None))


def _with_our_reader(session: duckdb.DuckDBPyConnection, query: Query, text: str, parameters: Parameters) -> str:
    """The last statement of `text`, made to read CSV files as tasks do. Those before it are run."""
    if not re.search(r"(?i)[ct]sv|json|parquet|copy|delta|(from|join)\s*'", text):
        return text
    from dbnd_like.connectors.duckdb.file_reads import Statement, statements

    session.extract_statements(text)  # so that a syntax error quotes what the user wrote
    *earlier, last = list(statements(text)) or [[]]
    for tokens in earlier:
        session.execute(Statement(session, tokens, [], query).rewritten())
    return Statement(session, last, parameters, query).rewritten()


def _check_repeatable(session: duckdb.DuckDBPyConnection, script: str) -> None:
    if word := _CHANGING_WORDS.search(script):
        raise _Unwatchable(f"its query uses {word[1]}")
    if called := called_in(script):
        if not _volatile and not duckdb.__version__.startswith(_KNOWN_RELEASE):
            listed = session.execute("SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'")
            _volatile.update({name for (name,) in listed.fetchall()} - {"error"})
        for name in called:
            if name in _volatile or _CHANGING_CALLS.fullmatch(name):
                raise _Unwatchable(f"its query calls {name}()")
    for statement in session.extract_statements(script):
        if statement.type.name not in _CONTAINED:
            raise _Unwatchable(f"its query uses {statement.type.name.replace('_', ' ')}")


def _declared(given: str) -> set[str]:
    """Make a path, folder or glob a dependency. Gives all that the session may then open."""
    path = os.path.expanduser(given)
    if is_url(path):
        raise _Unwatchable("its query reads a URL")
    if _DATABASE_FILE.fullmatch(path):
        raise _Unwatchable("its query reads a database")
    if os.path.lexists(path) and (is_pattern(path) or not (os.path.isfile(path) or os.path.isdir(path))):
        raise _Unwatchable(f"its query reads {given}, which is a pipe, or has a name that is also a glob")
    if os.path.realpath(path) != os.path.realpath(os.path.abspath(path)):
        raise _Unwatchable(f"its query reads {given}, which goes up from a link")
    hooks.declare(path)
    files = []
    with suppress(TargetError):
        files = [part.path for part in Target([os.path.abspath(path)]).parts(everything=True)]
    if any(map(_DATABASE_FILE.fullmatch, files)) and not os.path.isdir(path):
        raise _Unwatchable("its query reads a database")
    return {given, path, *files}


def _add_file_systems(session: duckdb.DuckDBPyConnection, query: Query) -> None:
    """URLs go through fsspec, with the credentials that tasks use, unless the query loads an extension for them."""
    if not query.leaves_urls_to_us:
        return
    urls = (re.match(r"(s3|gs|gcs|az|abfs|https?)://", text) for text in query.texts())
    for protocol in {url[1] for url in urls if url}:
        import fsspec

        with suppress(ImportError):  # DuckDB then names the extension that it needs
            files = fsspec.filesystem(protocol)
            files.invalidate_cache()
            protocols = [files.protocol] if isinstance(files.protocol, str) else files.protocol
            if not any(map(session.filesystem_is_registered, protocols)):
                session.register_filesystem(files)
