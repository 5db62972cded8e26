"""Matplotlib and Plotly figures, as images and pages. Neither library is imported here: a figure brings its own."""

from __future__ import annotations

import io
from typing import IO, Any

from targets.errors import TargetError

# Without the time of writing, an equal figure gives an equal file.
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_PAGE = '<!DOCTYPE html>\n<html>\n<head><meta charset="utf-8"></head>\n<body>\n{}</body>\n</html>\n'


def write_image(kind: str, value: Any, stream: IO[bytes], **options: Any) -> None:
    """An image that is one already, as bytes or as the text of an SVG, is written as it is."""
    if isinstance(value, bytes | bytearray | memoryview) or (kind == "svg" and isinstance(value, str)):
        stream.write(value.encode() if isinstance(value, str) else value)
    elif hasattr(type(value), "to_image"):
        try:
            stream.write(value.to_image(format=kind, **options))
        except (ValueError, RuntimeError) as error:
            raise TargetError(
                f"{' '.join(str(error).split())} A page, such as plot.html, needs nothing more."
            ) from None
    else:
        stream.write(_drawn(kind, value, options))


def write_document(extension: str, figure: Any, stream: IO[bytes], **options: Any) -> None:
    """For the formats that would otherwise take a figure for any other object."""
    is_plotly = hasattr(type(figure), "to_html")
    if extension == "html" and is_plotly:
        text = figure.to_html(**{"div_id": "figure", **options})
    elif extension == "html":
        image = _drawn("svg", figure, options).decode()
        text = _PAGE.format(image[image.index("<svg") :])
    elif extension == "json" and is_plotly:
        text = figure.to_json(**options)
    else:
        raise TargetError("a figure is an image or a page. Name it .png, .svg, .pdf or .html.")
    stream.write(text.encode())


def _drawn(kind: str, value: Any, options: dict[str, Any]) -> bytes:
    figure = value if hasattr(type(value), "savefig") else None
    if figure is None and hasattr(type(value), "get_figure"):  # axes, as pandas and seaborn give
        figure = value.get_figure()
    if figure is None:
        raise TargetError(f"a {type(value).__name__} is no Matplotlib or Plotly figure. Choose another format.")
    buffer = io.BytesIO()  # some back ends seek
    figure.savefig(buffer, format=kind, **{**({"metadata": _UNDATED[kind]} if kind in _UNDATED else {}), **options})
    return buffer.getvalue()
