"""The file layer: paths, listings, streams, atomic writes, locks and remote files. It knows nothing of formats."""

from __future__ import annotations

from typing import TYPE_CHECKING

from targets.fs.paths import is_table_url, is_web

if TYPE_CHECKING:
    from targets.fs.remote import Remote


def remote_at(url: str) -> Remote:
    """The file or folder at a URL. A program that uses none imports nothing for it."""
    if is_table_url(url):
        from targets.errors import TargetError

        raise TargetError.about("open", url, "it is a table, not a file. Take it, or give it, as a DataFrame.")
    if is_web(url):
        from targets.fs.web import Web

        return Web(url)
    from targets.fs.remote import Remote

    return Remote(url)
