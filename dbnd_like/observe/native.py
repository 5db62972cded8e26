"""The files of native code, which opens them unseen: those that project code hands it by name.

What names a file, a folder or a glob, also within SQL or a command, is a dependency, or an output if it has changed by
the end of the task.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from dbnd_like.analysis import effects
from dbnd_like.analysis.names import globals_in_text
from dbnd_like.fingerprint.companions import companions_of, may_have_side_files
from dbnd_like.fingerprint.files import MISSING_FILE, tree_stamp
from dbnd_like.fingerprint.values import SCALARS, attributes_of, is_code
from dbnd_like.observe import dependencies as kinds
from dbnd_like.project import origins
from targets import system
from targets.fs.paths import is_pattern
from targets.fs.paths import spelled as as_path

if TYPE_CHECKING:
    from dbnd_like.observe.watch import Watch

Site = tuple[str, bool, int, int]  # the name of what is called, whether that says that it writes, and where it stands
_LONGEST_PATH = 1000
_MOST_SEARCHED = 32  # of the members of a collection, unless the first is a path
_MOST_MISSING = 1000
_FILE_NAME = re.compile(r"[\w ~:=@+*?\[\]{},()\\/.-]*(\w[\\/][\w*=.-]*|[\w*\]]\.[A-Za-z]\w{0,11})")
_URL = re.compile(r"([A-Za-z][\w+.-]+)://")
_IN_ARCHIVE = re.compile(r"(?:zip|tar)://[^:]*::(.+)")  # as fsspec spells it
_FETCHING = re.compile(r"(?i).*(read|scan|open|load|connect|dataset|table|file|sql|query|execute|capture|parse).*")
_READING = re.compile(r"(?i)read|(?<!down)load")
_SQL = re.compile(
    r"(?is)\s*(--|/\*|\(?\s*(select|from|with|copy|create|insert|attach|export|import|describe|summarize|pivot|install|load)\s)"
)
_SQL_OUTSIDE = r"(?i)(^|;)\s*(attach|import|install|load)\b"
_SQL_CLOCK = r"(?i)\b((now|today|get_current_\w+)\s*\(|current_(date|time\w*)|localtime\w*)"
_SQL_COMPUTED = r"(?i)\bgetenv\b|\b(read_\w+|\w+_scan|glob)\s*\([\s\[]*(\w|''\s*\|\|)"


class _File:
    def __init__(self, path: str, spelled: str) -> None:
        self.spelled = spelled
        self.kind = kinds.READ if os.path.isfile(path) else kinds.READ_TREE
        self.stamp = tree_stamp(path)
        self.may_be_read = False  # before it changed


class Native:
    def __init__(self, watch: Watch) -> None:
        self.files: dict[str, _File] = {}
        self._watch = watch
        self._sites: dict[str, Site] = {}  # each text that names something, and where it was handed over last
        self._missing: dict[str, tuple[str, bool]] = {}  # path -> as it was spelled, and whether it was to be written
        self._objects: dict[int, object] = {}

    def may_matter(self, text: str, site: Site) -> bool:
        """A quick test, for loops that hand a library one word after another."""
        if self._sites.get(text) == site:
            return False
        if len(self._missing) < _MOST_MISSING or site[1] or site[0] in effects.EVALUATING:
            return True
        return bool(_URL.match(text) or _FILE_NAME.fullmatch(text[:_LONGEST_PATH]) or os.path.lexists(text))

    def hand(self, value: Any, site: Site, namespace: Mapping[str, Any], depth: int = 3) -> None:
        if isinstance(value, str | os.PathLike) or (type(value) is bytes and len(value) < _LONGEST_PATH):
            self._text(os.fsdecode(value), site, namespace, is_path=isinstance(value, os.PathLike))
        elif type(value) in SCALARS or not depth:
            return
        elif is_code(value):
            if id(value) not in self._objects and origins.is_project_module(str(getattr(value, "__module__", "sys"))):
                self._objects[id(value)] = value  # a library may make a schema or a prompt of its docstring
                self._watch.note(kinds.DOCSTRINGS, f"{origins.module_name(value.__module__)}:{value.__qualname__}")
        else:
            for member in self._members(value):
                self.hand(member, site, namespace, depth - 1)

    def hold(self, value: object) -> None:
        """A library's object that outlives the task may go on using the files that it was made with."""
        for one in list(attributes_of(value).values()):
            if isinstance(one, str | os.PathLike) and any(map(str.isalnum, os.fspath(one))) and os.path.exists(one):
                self.path(os.fspath(one), writes=False)

    def _members(self, value: object) -> list[Any]:
        if isinstance(value, dict | list | tuple | set | frozenset):
            members = value.values() if isinstance(value, dict) else value
            first = next(iter(members), None)
            is_path = isinstance(first, os.PathLike) or (type(first) is str and os.path.lexists(first))
            return list(members) if is_path or len(members) <= _MOST_SEARCHED else []
        attributes = {} if hasattr(type(value), "shape") else attributes_of(value)
        texts = [one for one in attributes.values() if isinstance(one, str | os.PathLike)]
        return [
            one for one in texts if isinstance(one, os.PathLike) or _FILE_NAME.fullmatch(os.fspath(one)[:_LONGEST_PATH])
        ]

    def _text(self, text: str, site: Site, namespace: Mapping[str, Any], *, is_path: bool) -> None:
        name, writes = site[:2]
        if not is_path and len(self._sites) < _MOST_MISSING:
            self._sites[text] = site
        is_sql = (
            not is_path and bool(_SQL.match(text)) and bool(name in effects.EVALUATING or _FETCHING.fullmatch(name))
        )
        if is_sql or name in effects.EVALUATING:
            module = origins.module_name(namespace.get("__name__", ""))
            for found in globals_in_text(text, namespace, only_marked=name == "query" and not is_sql):
                self._watch.note(kinds.CODE, f"{module}:{found}")
        if is_sql:
            self._query(text, name)
        elif archive := _IN_ARCHIVE.fullmatch(text):
            self._text(archive[1], site, namespace, is_path=False)
        elif url := _URL.match(text):
            if url[1] == "file":
                self.path(as_path(text), writes=writes)
            elif _FETCHING.fullmatch(name) or writes:
                self._watch.always_run(effects.NETWORK)
        elif is_path or any(map(str.isalnum, text)) or (text == "." and _FETCHING.fullmatch(name)):
            self.path(text, writes=writes, is_sure=is_path, reads=bool(_READING.search(name)))

    def _query(self, query: str, name: str) -> None:
        query = re.sub(r"('[^']*')|--.*|/\*(?s:.*?)\*/", lambda found: found[1] or " ", query)
        bare = re.sub(r"'[^']*'", "''", query)
        unseen = {_SQL_OUTSIDE: effects.DATABASE, _SQL_CLOCK: effects.CLOCK, _SQL_COMPUTED: effects.unwatchable(name)}
        for pattern, effect in unseen.items():
            if re.search(pattern, bare):
                self._watch.always_run(effect)
        for before, *spellings in re.findall(
            r"""(?i)(\b(?:to|export database)\s+)?(?:'([^']*)'|"([^"]*)"|([\w/-]+\.[\w.]+))""", query
        ):
            spelled = "".join(spellings)
            if _URL.match(spelled):
                self._watch.always_run(effects.NETWORK)
            elif any(map(str.isalnum, spelled)) and (spellings[0] or os.path.isfile(spelled)):
                self.path(spelled, writes=bool(before))

    def path(self, spelled: str, *, writes: bool, is_sure: bool = False, reads: bool = False) -> None:
        """`is_sure` says that it is meant as a path, whatever it looks like; `reads`, that it is meant to be read."""
        if len(spelled) > _LONGEST_PATH or "\n" in spelled or "\0" in spelled:
            return
        watch, path = self._watch, system.absolute(os.path.expanduser(spelled))
        is_named = is_sure or bool(_FILE_NAME.fullmatch(spelled))
        if writes and is_named and watch.is_own(path):
            watch.claim(path)
        if not os.path.exists(path) and not (is_named and is_pattern(spelled)):
            if is_named or writes or len(self._missing) < _MOST_MISSING:
                if writes:
                    self.note_if_sought(path)
                self._missing[path] = spelled, writes or self._missing.get(path, ("", False))[1]
                if reads and is_named:
                    self.note_if_sought(path)
                watch.hands_over(path, writes=writes)
            return
        if path in self._missing or not watch.is_own(path):
            return
        if watch.project.lies_in(path):
            if is_sure or spelled == ".":
                watch.always_run(f"hands the whole of {spelled} to a library; name the files to allow reuse")
            return
        if not os.path.isabs(spelled):
            watch.note(kinds.FOLDER)
        is_new = path not in self.files
        file = self.files[path] = self.files.get(path) or _File(path, spelled)
        if writes:
            watch.hands_over(path, writes=True)
        elif is_new or (not file.may_be_read and tree_stamp(path) == file.stamp):
            file.may_be_read = True
            watch.looked_at(file.kind, path, is_checked=False)
            if file.kind == kinds.READ:
                for companion in companions_of(path):
                    if companion not in self.files:
                        self.path(companion, writes=False)

    def note_if_sought(self, path: str) -> None:
        """A call that was given it, and not to write it, found nothing. Once the task has made it, that call would."""
        if path in self._missing and not self._missing[path][1] and self._watch.is_own(path):
            self._watch.looked_at(kinds.EXISTS, path)

    def has_written(self, path: str) -> bool:
        if path in self.files:
            return not self.files[path].may_be_read and tree_stamp(path) != self.files[path].stamp
        return path in self._missing and self._missing[path][1] and os.path.exists(path)

    def has_made(self, path: str) -> bool:
        return path in self._missing and os.path.exists(path)

    def named_in(self, content: bytes) -> Iterator[str]:
        """The paths that a pickle spells out. It may hold a plan that reads them later."""
        spellings = [(path, file.spelled) for path, file in self.files.items()]
        spellings += [(path, spelled) for path, (spelled, writes) in self._missing.items() if writes]
        return (path for path, spelled in spellings if os.fsencode(spelled.partition("*")[0]) in content)

    def finish(self) -> None:
        watch = self._watch
        for path, file in self.files.items():
            if tree_stamp(path) == file.stamp:
                watch.looked_at(file.kind, path, is_checked=False)
                if file.may_be_read and file.kind == kinds.READ and may_have_side_files(path):
                    watch.looked_at(kinds.BESIDE, path)  # only now, since the library may have made an index
                continue
            name = watch.project.relative(path)
            if is_pattern(file.spelled) and not (os.path.exists(path) or watch.written):  # no call writes to a glob
                watch.effects.append(effects.Unsound(f"{name} changed while it ran"))
                continue
            before = watch.seen.pop((file.kind, name), None)
            is_explained = watch.has_written_in(path) and file.kind == kinds.READ_TREE
            if before not in (None, kinds.state(file.kind, name, watch.project, watch.files)) and not is_explained:
                watch.always_run(f"changes {name}, which it read")
            watch.wrote(path, kinds.WROTE if file.kind == kinds.READ else kinds.WROTE_TREE)
        absent = 0
        for path, (spelled, writes) in self._missing.items():
            is_there = os.path.exists(path)
            is_optional = (
                not is_there and not writes and absent < _MOST_SEARCHED and bool(_FILE_NAME.fullmatch(spelled))
            )
            if not (is_there or is_optional) or not watch.is_own(path) or watch.has_written_in(path):
                continue
            if not os.path.isabs(spelled):
                watch.note(kinds.FOLDER)
            if is_optional:
                absent += 1
                watch.seen.setdefault((kinds.EXISTS, watch.project.relative(path)), MISSING_FILE)
                continue
            if not writes:  # as a database does, it may build on the file next time
                watch.always_run(f"changes {watch.project.relative(path)}, which it read")
            watch.wrote(path, kinds.WROTE if os.path.isfile(path) else kinds.WROTE_TREE)
