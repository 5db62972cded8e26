"""The codes that colour a terminal, in what tasks print."""

from __future__ import annotations

import re
from collections.abc import Iterator

_NAMES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_CODE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\([0-B]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # also cursor moves and titles


def uncoloured(text: str) -> str:
    return re.sub(_CODE, "", text)


def stretches(text: str) -> Iterator[tuple[str, list[str]]]:
    """The text between its codes, each stretch with its looks: `bold`, and one of the eight basic colours."""
    from rich.ansi import AnsiDecoder
    from rich.color import ColorSystem

    decoder = AnsiDecoder()
    pieces = re.split(f"({_CODE})", text)
    for code, stretch in zip(["", *pieces[1::2]], pieces[::2], strict=True):
        if re.fullmatch(r"\x1b\[[\d;]{0,60}m", code):
            decoder.decode_line(code.replace("[m", "[0m"))
        looks = ["bold"] if decoder.style.bold else []
        if decoder.style.color and (number := decoder.style.color.downgrade(ColorSystem.STANDARD).number) is not None:
            looks.append(_NAMES[number % 8])
        if stretch:
            yield stretch, looks
