"""The kinds of thing that a task can be seen to depend on: how to read the state of each, and to name a change."""

from __future__ import annotations

import os
import re
import time

from dbnd_like.fingerprint.companions import side_files
from dbnd_like.fingerprint.files import MISSING_FILE, FileDigests
from dbnd_like.fingerprint.values import Unhashable, text_digest
from dbnd_like.project import environment
from dbnd_like.project.digest_key import protected
from dbnd_like.project.root import DATA_FOLDER, STORE_FOLDER, Project
from dbnd_like.redaction import secrets_in_file, secrets_in_variable
from targets import TargetError, system

READ = "read"
READ_TREE = "tree"  # a file, folder or glob that native code reads
TABLE = "table"  # rows of a database: the address, a line break, and what was asked for
WROTE = "wrote"
WROTE_TREE = "wrote tree"
WRITTEN = (WROTE, WROTE_TREE)
LOGGED = "logged"  # it added lines, which matter only if a task reads them
LISTED = "listed"
MATCHED = "matched"  # the names in one folder that fit a pattern
BESIDE = "beside"  # the names of the side files of one that native code reads
EXISTS = "exists"
PROBED = "probed"  # a library looked for it
LINK = "link"  # where it leads
STATUS = "status"  # size, time of change and mode
PERMITTED = "permitted"  # its mode, and whether it may be read, written and run
# What a job learned from outside.
INPUTS = (READ, READ_TREE, TABLE, LISTED, MATCHED, BESIDE, EXISTS, PROBED, STATUS, PERMITTED)
VARIABLE = "variable"
CONSULTED = "consulted"  # a variable that a library read; a remote worker may have its own
VARIABLE_NAMES = "variables"
PREFIXED = "native variables"  # the variables that a library's native code, or a program, may read
ENV = "env"  # the run's environment, which picks connections
FOLDER = "folder"  # the current one, which relative paths start from
TODAY = "today"  # the date, which a library filled in
ROOT = "root"  # where the project lies, for a result that spells it out
CODE = "code"  # found by name at run time; its state comes from a Fingerprinter
IMPORTED = "imported"  # what such a module does to libraries
DOCSTRINGS = "docstrings"  # of code that a library was handed
CHANCE = "chance"  # it may give another result next time, so equal calls do not share it
# The states of these are in the run's timeline.
SETTINGS = "settings"
DRAWN = "drawn"  # where it found a generator that it drew from
SHARED = "shared"  # what earlier tasks did to a variable or a library
SET_UP = "set-up"  # what code outside tasks did to a library
OF_THE_RUN = {CHANCE, SETTINGS, DRAWN, SHARED, SET_UP, PREFIXED, CONSULTED, LOGGED}
ANY_LIBRARY = "a library"  # one that has copied them all
PROGRAM = "the program "  # before its name, where a library's would stand
STATED_LATER = {CODE, IMPORTED, DOCSTRINGS, *OF_THE_RUN}

_NOT_LISTED = {STORE_FOLDER, DATA_FOLDER, "__pycache__"}
_INCIDENTAL = (
    r"(?i)_|PATH|PATHEXT|HOME|USER\w*|LOGNAME|PWD|OLDPWD|SHLVL|SHELL|HOSTNAME|TE?MP|TMPDIR|TERM\w*|\w*COLOR\w*|COLUMNS|LINES"
    r"|\w*DISPLAY|(XDG|SSH|JUPYTER|JPY|VSCODE|PYTEST|DBND|KMP|LOKY|JOBLIB)_\w*|\w*_THREADS|PYTHON\w*|VIRTUAL_ENV|CI"
    r"|HOME(DRIVE|PATH)|\w*APPDATA|SYSTEMROOT|WINDIR|COMSPEC|COMPUTERNAME|SESSIONNAME|PROMPT|(WT|XPC|__CF)_\w*"
)
_CHANGES = {
    WROTE: "{}, which it wrote, changed",
    WROTE_TREE: "{}, which it wrote, changed",
    LISTED: "the files in {} changed",
    MATCHED: "the files that match {} changed",
    BESIDE: "the files that go with {} changed",
    EXISTS: "{} appeared",
    LINK: "the link {} changed",
    PERMITTED: "the permissions of {} changed",
    PREFIXED: "an environment variable that {} reads changed",
    DOCSTRINGS: "a docstring in {} changed",
    SETTINGS: "the settings of {} changed",
    DRAWN: "the seed of {}, or what was drawn from it before, changed",
    SHARED: "what earlier tasks did to {} changed",
    SET_UP: "the set-up of {} changed",
    CONSULTED: "environment variable {} changed",
    VARIABLE: "environment variable {} changed",
    VARIABLE_NAMES: "the set of environment variables changed",
    ENV: "it runs in another environment",
    FOLDER: "it runs from another folder",
    TODAY: "it parses an incomplete date, and today is another day",
    ROOT: "its result holds the project's path, which changed",
    CODE: "code in {} changed",
    IMPORTED: "what {} does to a library changed",
}


def state(kind: str, name: str, project: Project, files: FileDigests) -> str:
    if kind == VARIABLE:
        return variable_state(name, os.environ.get(name), project)
    if kind == VARIABLE_NAMES:
        return text_digest(" ".join(sorted([name for name in os.environ if not is_of_workers(name)])))
    if kind == ENV:
        return environment.current() or ""
    if kind == TABLE:
        from dbnd_like.observe import table_states

        return table_states.state(name)
    if kind == FOLDER:
        return project.relative(os.getcwd())
    if kind == TODAY:
        return time.strftime("%Y-%m-%d")
    if kind == ROOT:
        return text_digest(project.root)
    path = project.absolute(name)
    try:
        if kind == WROTE and system.is_link(path):
            return f"{state(LINK, name, project, files)} {state(READ, name, project, files)}"
        if kind in (READ, WROTE):
            digest, secrets = files.of_file(path), secrets_in_file(path)
            return protected(digest, secrets, project) if secrets else digest
        if kind in (READ_TREE, WROTE_TREE):
            return files.of_tree(path)
        if kind == LINK:
            return project.relative(os.readlink(path)) if system.is_link(path) else "no link"
        if kind in (LISTED, MATCHED):
            return _listing(*(os.path.split(path) if kind == MATCHED else (path, "")))
        if kind == BESIDE:
            return text_digest(repr(side_files(path)))
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return MISSING_FILE
    except (OSError, TargetError, Unhashable):
        return "unreadable"
    if kind == PROBED and os.path.isfile(path):
        return f"size {status.st_size}"
    if kind == PERMITTED:
        return f"{status.st_mode:o} {[os.access(path, mode) for mode in (os.R_OK, os.W_OK, os.X_OK)]}"
    if kind == STATUS:
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_mode:o}"
    return f"type {status.st_mode >> 12}"


def _listing(folder: str, pattern: str) -> str:
    entries = [entry for entry in os.scandir(folder) if entry.name not in _NOT_LISTED]
    if pattern:
        from fnmatch import fnmatchcase

        # The task may have matched with or without regard to case.
        entries = [
            one for one in entries if fnmatchcase(one.name, pattern) or fnmatchcase(one.name.lower(), pattern.lower())
        ]
    return text_digest(repr(sorted((entry.name, entry.is_dir()) for entry in entries)))


def variable_state(name: str, value: str | None, project: Project) -> str:
    if value is None:
        return "unset"
    secrets = secrets_in_variable(name.removeprefix("DBND__"), value)
    return protected(text_digest(value), secrets, project) if secrets else text_digest(value)


def is_of_workers(variable: str) -> bool:
    """A worker gets its share of the cores through such variables."""
    return variable.endswith("_THREADS")


def is_incidental(variable: str) -> bool:
    """Whether it differs between terminals, machines or workers, and decides nothing that a library computes."""
    return bool(re.fullmatch(_INCIDENTAL, os.fsdecode(variable)))


def change(kind: str, name: str, now: str) -> str:
    if now == MISSING_FILE:
        return f"{name}, which it wrote, is gone" if kind in WRITTEN else f"{name} is gone"
    name = name.partition("\n")[0] if kind == TABLE else name
    return _CHANGES.get(kind, "{} changed").format("the project's folder" if name == "." else name)
