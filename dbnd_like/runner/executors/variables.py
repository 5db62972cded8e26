"""Which of the client's environment variables, and so of its secrets, go to the workers of a remote cluster."""

from __future__ import annotations

import dis
import inspect
import linecache
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape, glob
from itertools import pairwise
from types import CodeType, FunctionType

from dbnd_like.analysis.pieces import Body, CodeFingerprint, Named
from dbnd_like.errors import DbndError, StoreError
from dbnd_like.observe import dependencies
from dbnd_like.project import digest_key, environment, origins
from dbnd_like.project.root import Project
from dbnd_like.redaction import leaves, variable_secrets
from dbnd_like.runner.executors.submission import members
from dbnd_like.runner.jobs import Failure
from dbnd_like.runner.secrecy import secrets_in_code, secrets_of_argument
from dbnd_like.runner.task_inputs import Filled
from dbnd_like.runner.work import Outcome, Work
from dbnd_like.store.stored import Stored

# They change results without any code that reads them.
_ALWAYS = ("TZ", "LANG", "LC_*", "PYTHONHASHSEED", "PYTHONUTF8", environment.VARIABLE)
# They describe a machine, so a worker keeps its own even if the code reads them.
_OF_THE_MACHINE = (
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "HOSTNAME", "TMPDIR", "DBND_HOME", "VIRTUAL_ENV",
    "CUDA_VISIBLE_DEVICES", "PYTHON*", "LD_*", "DYLD_*", "CONDA*", "XDG_*", "SSH_*", "SSL_CERT*",
    "USERNAME", "USERPROFILE", "TEMP", "TMP", "*APPDATA", "SYSTEMROOT", "COMPUTERNAME", "COMSPEC", "PATHEXT",
)  # fmt: skip


class RemoteVariables:
    """`listed` are the names or patterns in the setting `worker_env`."""

    def __init__(self, project: Project, listed: Sequence[str]) -> None:
        self._project = project
        self.for_all = {name: os.environ[name] for name in os.environ if _matches(name, (*_ALWAYS, *listed))}
        self.for_all[digest_key.VARIABLE] = digest_key.digest_key(project)
        self._others = {
            name: value
            for name, value in os.environ.items()
            if name not in self.for_all and not _matches(name, _OF_THE_MACHINE)
        }
        self._secrets = variable_secrets(self._others, read=self._others.values())
        self._of_code: dict[
            CodeFingerprint, tuple[set[str], set[str]]
        ] = {}  # the variables that it names, and its secrets

    def prepared(self, work: Work, code: Sequence[CodeFingerprint]) -> tuple[Work, dict[str, str]]:
        """The variables that a task names; and its work, which tells of no secret that the worker would not have."""
        names: set[str] = set()
        at_hand: set[str] = set()
        for one in code:
            if one not in self._of_code:
                self._of_code[one] = self._others.keys() & self._texts_in(one), secrets_in_code([one])
            names |= self._of_code[one][0]
            at_hand |= self._of_code[one][1]
        for argument in work.arguments.values():
            names |= _named_in(argument, self._others.keys())
            at_hand |= secrets_of_argument(argument, self._secrets)
        variables = {name: self._others[name] for name in names}
        sent = {**self.for_all, **variables}
        kept_back = self._secrets - at_hand - variable_secrets(sent, read=sent.values())
        return work._replace(secrets=set(work.secrets) - kept_back), variables

    def checked(self, work: Work, outcome: Outcome) -> Outcome:
        """A task that builds a variable's name must not pass for having found it unset."""
        if outcome.failure and type(outcome.failure.exception) is StoreError:
            advice = "A worker uses its own credentials, unless worker_env in [tool.dbnd] lists yours."
            return outcome._replace(failure=outcome.failure._replace(message=f"{outcome.failure.message} {advice}"))
        missed = [
            name
            for kind, name, state in outcome.observed
            if kind == dependencies.VARIABLE and state == "unset" and name in self._others
        ]
        if not missed:
            return outcome
        error = DbndError(
            f"{work.name} read the environment variable {missed[0]}, which was not sent to its worker, since its code "
            f'does not spell out that name. Add worker_env = ["{missed[0]}"] to [tool.dbnd].'
        )
        return outcome._replace(outputs=(), failure=Failure(str(error), error, is_bad_input=True))

    def _texts_in(self, code: CodeFingerprint) -> Iterator[str]:
        """A name may reach `os.environ` through a constant or a helper, so all text in the code counts."""
        for one in code.objects:
            one = one.func if type(one) is Body else one
            if type(one) is Named:
                yield from (leaf for leaf, _ in leaves(one.value, is_secret=True) if isinstance(leaf, str))
            elif type(one) is FunctionType and origins.is_project_module(one.__module__ or "__main__"):
                yield from _literals((one.__code__, one.__defaults__, *(one.__kwdefaults__ or {}).values()))
            elif type(one) is FunctionType and one.__qualname__ == "find_hook":
                for path in glob(f"{escape(self._project.root)}/connections.y*ml"):
                    with open(path, encoding="utf-8", errors="replace") as file:
                        yield from re.findall(r"\$\{(\w+)\}", file.read())
        for path in {piece.file for piece in code.pieces if piece.file}:
            with suppress(SyntaxError, ValueError):
                yield from _used_on_import(compile("".join(linecache.getlines(path)), path, "exec", dont_inherit=True))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _literals(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType | tuple | frozenset):
        for member in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _literals(member)


def _used_on_import(code: CodeType) -> Iterator[str]:
    """The text in a module's top level and its classes, but for the names of variables that it only sets."""
    for instruction, following in pairwise(dis.get_instructions(code)):
        constant = instruction.argval if instruction.opname == "LOAD_CONST" else None
        if isinstance(constant, str) and following.opname != "STORE_SUBSCR":
            yield constant
        elif isinstance(constant, CodeType) and not constant.co_flags & inspect.CO_OPTIMIZED:
            yield from _used_on_import(constant)


def _named_in(argument: object, names: Collection[str]) -> set[str]:
    texts = [one.data if type(one) is Stored else one for one in members(argument)]
    found = {text for text in texts if type(text) is str and text in names}
    if type(argument) is Filled:  # in a pickle, short text follows its length
        words = re.finditer(rb"\x8c([\x01-\x7f])(?=([A-Za-z_]\w*))", argument.pickled)
        found |= {text for word in words if (text := word[2][: word[1][0]].decode()) in names}
    return found
