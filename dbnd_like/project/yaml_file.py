"""YAML files whose mappings remember their lines, so that every mistake can be pointed at."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import yaml

from dbnd_like.errors import PlanError, UsageError, shown, suggestion
from targets.formats import yaml_nodes
from targets.formats.yaml_nodes import STANDARD, YamlError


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

    def report(error: YamlError) -> None:
        problems.add(Line(path, error.line), error.problem)

    try:
        with open(path, "rb") as file, yaml_nodes.parsed(file.read(), report, words_are_text=False) as (loader, node):
            content = node and _Constructor(path, loader, problems, tags or {}).value(node)
    except OSError as error:
        raise UsageError(f"cannot read {shown(path)}: {error.strerror}. Check the path.") from None
    except YamlError as error:
        raise PlanError([f"{Line(path, error.line)}: {error.problem}"]) from None
    if node and content is not None and not isinstance(content, Section):
        raise PlanError([f"{Line(path, yaml_nodes.line_of(node))}: expected a mapping. Write `key: value` lines."])
    return content or Section(Line(path, 1))


class _Constructor:
    """From YAML's nodes to values."""

    def __init__(self, path: str, loader: yaml.SafeLoader, problems: Problems, tags: Tags) -> None:
        self._path = path
        self._loader = loader
        self._problems = problems
        self._tags = tags
        self._made: dict[yaml.Node, object] = {}

    def value(self, node: yaml.Node) -> Any:
        if node in self._made:
            return self._made[node]
        place = self._place(node)
        value = self._untagged(node, place)
        if node.tag in self._tags:
            value = self._tags[node.tag](value, place)
        elif not node.tag.startswith(STANDARD) or node.tag.startswith(STANDARD + "python"):
            # Where no tag is expected, it may be a password that starts with "!".
            problem = f"{node.tag} is not a tag. {suggestion(node.tag, self._tags)}"
            self._problems.add(place, problem if self._tags else "a value starts with '!'. Put it in quotes.")
        self._made[node] = value
        return value

    def _untagged(self, node: yaml.Node, place: Line) -> object:
        if isinstance(node, yaml.SequenceNode):
            items = [self.value(item) for item in node.value]
            if any(isinstance(item, str) for item in items):  # as in [SE, NO, DK]
                return [one.value if _is_word(one) else item for one, item in zip(node.value, items, strict=True)]
            return items
        if isinstance(node, yaml.MappingNode):
            return self._section(node, place)
        try:
            return self._loader.construct_object(node) if node.tag in self._loader.yaml_constructors else node.value
        except (ValueError, KeyError, AttributeError):
            self._problems.add(place, f"this is not a valid {node.tag.removeprefix(STANDARD)}. Fix it, or quote it.")
            return node.value

    def _section(self, node: yaml.MappingNode, place: Line) -> Section:
        section = Section(place)
        self._loader.flatten_mapping(node)
        for key_node, value_node in node.value:
            at = self._place(key_node)
            if not isinstance(key_node, yaml.ScalarNode) or key_node.tag in self._tags:
                self._problems.add(at, "a key must be plain text. Put a value that starts with '{' in quotes.")
                continue
            key = self.value(key_node)
            section[key], section.places[key] = self.value(value_node), at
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
        return Line(self._path, yaml_nodes.line_of(node))


def _is_word(node: yaml.Node) -> bool:
    return yaml_nodes.is_word(node.tag, node.value)


def plain(value: object) -> Any:
    """Without the line numbers."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value
