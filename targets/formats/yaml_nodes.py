"""From YAML text to checked nodes, for data files and a project's own files alike."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import yaml

from targets import limits, private_apis
from targets.errors import TargetError

STANDARD = "tag:yaml.org,2002:"
# A number to people and to YAML 1.2, and text to 1.1. Many digits around a bare e are as likely a hash.
EXPONENT = re.compile(r"[-+]?(?:(?:[0-9]*\.[0-9]*[0-9]|[0-9]+\.|[1-9][0-9]{0,2})[eE][-+]?|[0-9]+[eE][-+])[0-9]{1,3}$")
_CODE = re.compile(r"[-+]?0[0-9_]|.*:|[+][0-9]{8,}$")  # YAML 1.1 reads `010` as 8 and `12:30` as 750


class YamlError(TargetError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line:,}: {problem}")
        self.line = line
        self.problem = problem


def line_of(place: yaml.Node | yaml.Event) -> int:
    return place.start_mark.line + 1 if place.start_mark else 1


def is_word(tag: str, spelling: str) -> bool:
    """Whether it is yes, no, on or off, which YAML 1.1 reads as booleans."""
    return tag == f"{STANDARD}bool" and spelling.lower() not in ("true", "false")


@contextmanager
def parsed(
    source: bytes, report: Callable[[YamlError], None], *, words_are_text: bool
) -> Iterator[tuple[yaml.SafeLoader, yaml.Node | None]]:
    """The file's one document, and the loader that makes values of its nodes.

    `report` hears of each repeated key, as the loader comes to it. Any other mistake raises YamlError.
    """

    def check_keys(mapping: yaml.MappingNode) -> None:
        lines: dict[object, int] = {}
        for node, _ in mapping.value:
            if isinstance(node, yaml.ScalarNode) and node.value != "<<":
                is_number = node.tag in (f"{STANDARD}int", f"{STANDARD}float", f"{STANDARD}bool")
                key = loader.construct_object(node) if is_number else node.value  # to a dict, 1 is 1.0
                if key in lines:
                    report(
                        YamlError(line_of(node), f"{key!r} is also given on line {lines[key]}. Remove or rename one.")
                    )
                lines[key] = line_of(node)

    kind = private_apis.yaml_loader(partial(_tag, words_are_text=words_are_text), check_keys)
    try:
        _check_size(yaml.parse(source, kind))
        loader = kind(source)
        yield loader, loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if private_apis.is_too_deep_yaml(error):
            raise _too_deep(line) from None
        begun = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f" ({error.context}{begun})" if error.context else ""
        advice = _advice(b"\n".join(source.splitlines()[max(0, line - 2) : line]))
        raise YamlError(line, f"this is not valid YAML: {error.problem}{context}. {advice}.") from None
    except yaml.reader.ReaderError as error:
        line = source.count(b"\n", 0, error.position) + 1
        raise YamlError(line, f"this is not UTF-8 text ({error.reason}). Save the file as UTF-8.") from None


def _tag(tag: str, spelling: str, *, words_are_text: bool) -> str:
    """That of a value without quotes, from the one that YAML 1.1 gives it."""
    if tag == f"{STANDARD}str" and EXPONENT.match(spelling) and math.isfinite(float(spelling)):
        tag = f"{STANDARD}float"
    is_code = tag.endswith((":int", ":float")) and _CODE.match(spelling)
    return f"{STANDARD}str" if is_code or (words_are_text and is_word(tag, spelling)) else tag


def _advice(lines: bytes) -> str:
    """The parser's words do not name characters that cannot be seen."""
    if re.search(rb"(?m)^ *\t", lines):
        return "Indent with spaces, and not with tabs"
    if "\N{NO-BREAK SPACE}".encode() in lines:
        return "Replace the no-break space on this line, or the one before, with a plain space"
    return "Check the indentation, and quote a value that holds ': ' or ' #', or starts with one of @ * ` { ["


def _check_size(events: Iterator[yaml.Event]) -> None:
    """Refuse deep nesting, and aliases that multiply a small file into a huge value, before anything is built."""
    sizes: dict[str, int] = {}
    entered: list[tuple[str, int]] = []
    total = 0
    for written, event in enumerate(events):
        total += 1
        if isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in entered):
                raise YamlError(line_of(event), "this is an alias that repeats itself without end. Remove it.")
            total += sizes.get(str(event.anchor), 1) - 1
        elif isinstance(event, yaml.CollectionStartEvent):
            entered.append((event.anchor or "", total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = entered.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.DocumentStartEvent) and written > 1:
            raise YamlError(line_of(event), "a second document starts here. Make them one, or two files.")
        if len(entered) > limits.NESTING:
            raise _too_deep(line_of(event))
        if total > max(limits.FREE_NODES, limits.EXPANSION * written):
            problem = f"its aliases expand past the limit of {limits.FREE_NODES:,} values. Use fewer."
            raise YamlError(line_of(event), problem)


def _too_deep(line: int) -> YamlError:
    return YamlError(line, f"it nests deeper than the limit of {limits.NESTING} levels. Flatten it.")
