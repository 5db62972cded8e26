"""YAML files whose mappings remember their lines, so that every mistake can be pointed at."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import yaml

from dbnd_like.errors import PlanError, UsageError, shown, suggestion
from targets.formats.documents import YAML_CODE

_MOST_VALUES = 2_000_000  # aliases of aliases can stand for billions
_DEEPEST = 100
_STANDARD = "tag:yaml.org,2002:"
_Loader: type[yaml.SafeLoader] = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Line(NamedTuple):
    """Where in a file something was written."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{shown(self.file)}:{self.number}"


class Section(dict[Any, Any]):
    """A mapping. `spelled` has each scalar as it was typed, before YAML made `no` false."""

    def __init__(self, place: Line) -> None:
        self.place = place
        self.places: dict[Any, Line] = {}
        self.spelled: dict[Any, str] = {}

    def at(self, key: object) -> Line:
        return self.places.get(key, self.place)


class Problems:
    """Mistakes, collected so that they are reported together."""

    def __init__(self) -> None:
        self._found: list[tuple[Line, str]] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, place: Line, problem: object) -> None:
        self._found.append((place, f"{place}: {problem}"))

    @contextmanager
    def noting(self, place: Line) -> Iterator[None]:
        """Go on after a UsageError. The problems of a PlanError have places of their own."""
        try:
            yield
        except PlanError as error:
            self._found += [(place, problem) for problem in error.problems]
        except UsageError as error:
            self.add(place, error)

    def check_keys(self, section: Section, owner: str, known: Iterable[str]) -> None:
        for key in section:
            if key not in known:
                self.add(section.at(key), f"{owner} has no setting {key!r}. {suggestion(str(key), known)}")

    def section(self, parent: Section, key: object, wanted: str) -> Section:
        """The mapping under a key; an empty one if there is none."""
        found = parent.get(key)
        if isinstance(found, Section):
            return found
        if found is not None:
            self.add(parent.at(key), f"{key} must be a mapping. Write {wanted} on indented lines below it.")
        return Section(parent.at(key))

    def raise_any(self) -> None:
        if self._found:
            raise PlanError(text for _, text in sorted(self._found, key=lambda one: one[0]))


def find_file(stem: str, folders: Iterable[str]) -> str | None:
    paths = (os.path.join(folder, stem + ending) for folder in folders for ending in (".yml", ".yaml"))
    return next(filter(os.path.isfile, paths), None)


Tags = Mapping[str, Callable[[Any, Line], Any]]


def read_document(path: str, problems: Problems, tags: Tags | None = None) -> Section:
    """The mapping in a file. `tags` make objects of tagged values. Raises PlanError if it is not YAML at all."""
    try:
        with open(path, "rb") as file:
            source = file.read()
        loader = _Loader(source)
        node = loader.get_single_node()
        content = node and _Constructor(path, loader, problems, tags or {}).value(node, 0)
    except OSError as error:
        raise UsageError(f"cannot read {shown(path)}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        place = Line(path, error.problem_mark.line + 1 if error.problem_mark else 1)
        begun = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f" ({error.context}{begun})" if error.context else ""
        advice = _advice(b"\n".join(source.splitlines()[max(0, place.number - 2) : place.number]))
        raise PlanError([f"{place}: this is not valid YAML: {error.problem}{context}. {advice}."]) from None
    except yaml.reader.ReaderError as error:
        place = Line(path, source.count(b"\n", 0, error.position) + 1)
        raise PlanError([f"{place}: this is not UTF-8 text ({error.reason}). Save the file as UTF-8."]) from None
    if node and content is not None and not isinstance(content, Section):
        raise PlanError([f"{Line(path, node.start_mark.line + 1)}: expected a mapping. Write `key: value` lines."])
    return content or Section(Line(path, 1))


def _advice(lines: bytes) -> str:
    """The parser's words do not name characters that cannot be seen."""
    if re.search(rb"(?m)^ *\t", lines):
        return "Indent with spaces, and not with tabs"
    if "\N{NO-BREAK SPACE}".encode() in lines:
        return "Replace the no-break space on this line, or the one before, with a plain space"
    return "Check the indentation, and quote a value that holds ': ' or ' #', or starts with one of @ * ` { ["


class _Constructor:
    """From YAML's nodes to values."""

    def __init__(self, path: str, loader: yaml.SafeLoader, problems: Problems, tags: Tags) -> None:
        self._path = path
        self._loader = loader
        self._problems = problems
        self._tags = tags
        self._count = 0
        self._made: dict[yaml.Node, tuple[object, int]] = {}

    def value(self, node: yaml.Node, depth: int) -> Any:
        place, before = self._place(node), self._count
        if depth > _DEEPEST or before > _MOST_VALUES:
            limit = f"nest at most {_DEEPEST} deep and hold at most {_MOST_VALUES:,} values"
            raise PlanError([f"{place}: a file may {limit}. Look for an alias that repeats itself."])
        if node in self._made:
            self._count += self._made[node][1]
            return self._made[node][0]
        self._count += 1
        value = self._untagged(node, place, depth)
        if node.tag in self._tags:
            value = self._tags[node.tag](value, place)
        elif not node.tag.startswith(_STANDARD) or node.tag.startswith(_STANDARD + "python"):
            # Where no tag is expected, it may be a password that starts with "!".
            problem = f"{node.tag} is not a tag. {suggestion(node.tag, self._tags)}"
            self._problems.add(place, problem if self._tags else "a value starts with '!'. Put it in quotes.")
        self._made[node] = value, self._count - before
        return value

    def _untagged(self, node: yaml.Node, place: Line, depth: int) -> object:
        if isinstance(node, yaml.SequenceNode):
            items = [self.value(item, depth + 1) for item in node.value]
            if any(isinstance(item, str) for item in items):  # as in [SE, NO, DK]
                return [one.value if _is_word(one) else item for one, item in zip(node.value, items, strict=True)]
            return items
        if isinstance(node, yaml.MappingNode):
            return self._section(node, place, depth)
        if node.tag in (f"{_STANDARD}int", f"{_STANDARD}float") and YAML_CODE.match(node.value):
            return node.value
        try:
            return self._loader.construct_object(node) if node.tag in _Loader.yaml_constructors else node.value
        except (ValueError, KeyError, AttributeError):
            self._problems.add(place, f"this is not a valid {node.tag.removeprefix(_STANDARD)}. Fix it, or quote it.")
            return node.value

    def _section(self, node: yaml.MappingNode, place: Line, depth: int) -> Section:
        section, own = Section(place), set()
        written = {key for key, _ in node.value}
        self._loader.flatten_mapping(node)
        for key_node, value_node in node.value:
            at = self._place(key_node)
            if not isinstance(key_node, yaml.ScalarNode) or key_node.tag in self._tags:
                self._problems.add(at, "a key must be plain text. Put a value that starts with '{' in quotes.")
                continue
            key = self.value(key_node, depth + 1)
            if key in own:
                self._problems.add(at, f"{key!r} is also given on line {section.at(key).number}. Remove or rename one.")
            if key_node in written:
                own.add(key)
            section[key], section.places[key] = self.value(value_node, depth + 1), at
            for one in (key_node, value_node):
                if _is_word(one) and one.value in ("NO", "ON"):
                    advice = "Put it in quotes, or write true or false."
                    self._problems.add(
                        at, f"{one.value} could be text, such as a country's code, or a boolean. {advice}"
                    )
            if isinstance(value_node, yaml.ScalarNode):
                section.spelled[key] = value_node.value
        return section

    def _place(self, node: yaml.Node) -> Line:
        return Line(self._path, node.start_mark.line + 1)


def _is_word(node: yaml.Node) -> bool:
    """Whether it is yes, no, on or off, which YAML 1.1 reads as booleans."""
    return bool(node.tag == f"{_STANDARD}bool" and node.value.lower() not in ("true", "false"))


def plain(value: object) -> Any:
    """Without the line numbers."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value
