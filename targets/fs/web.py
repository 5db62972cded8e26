"""Files on a web server. A folder is an index page, and writing is PUT, as in WebDAV."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from html.parser import HTMLParser
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote, urljoin, urlsplit

from targets import private_apis
from targets.errors import TargetError
from targets.extras import require
from targets.fs.paths import file_name, join, split_tail
from targets.fs.remote import Entry, Remote, is_checksum

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_GONE = (404, 410)
_NO_FOLDER = 409


class Web(Remote):
    def entry(self, name: str = "") -> Entry:
        fs, url = self.connect()[0], join(self.url, name)
        try:
            info = fs.info(url)
        except FileNotFoundError as error:
            cause = private_apis.http_failure(error)
            if cause and getattr(cause, "status", None) not in _GONE:
                raise TargetError(f"{cause}. Check the address, the server and the credentials.") from None
            raise
        # A server sends whoever asks for a folder on to its name with a slash.
        is_index = info.get("mimetype") == "text/html" and urlsplit(info.get("url", "")).path.endswith("/")
        return Entry(name, is_index and file_name(info["url"]) == file_name(url), info["size"], _mark(info))

    def entries(self, name: str = "") -> list[Entry]:
        start, tail = split_tail(join(self.url, name))
        folder = f"{start.rstrip('/')}/"
        links = _Links()
        links.feed(self.connect()[0].cat_file(folder + tail).decode(errors="replace"))
        here, found = urlsplit(folder), {}
        for link in links.found:
            there = urlsplit(urljoin(folder, link))
            above, _, child = unquote(there.path, errors="surrogateescape").removesuffix("/").rpartition("/")
            # Other links sort the page, or lead up or away.
            if child and there.hostname == here.hostname and f"{above}/" == unquote(here.path):
                found[child] = Entry(child, there.path.endswith("/"))
        return list(found.values())

    def modified(self, name: str) -> datetime | None:
        return None

    @contextmanager
    def open(self, name: str = "") -> Iterator[IO[bytes]]:
        # Many web servers cannot give a part of a file, and readers need to seek.
        with tempfile.TemporaryDirectory() as folder:
            self.download(name, copy := f"{folder}/copy")
            with open(copy, "rb") as file:
                yield file

    def read(self, name: str, size: int | None = None) -> bytes:
        return bytes(self.connect()[0].cat_file(join(self.url, name)))[:size]  # ranges and compression do not mix well

    def download(self, name: str, local: str) -> None:
        fs, url = self.connect()[0], join(self.url, name)
        options = {}
        # Servers often declare a .gz file as gzipped for the transfer, and the client would then unpack it.
        if file_name(url).lower().endswith((".gz", ".gzip")):
            headers = {**private_apis.http_headers(fs), "Accept-Encoding": "identity"}
            options = {"headers": headers, "auto_decompress": False}
        fs.get_file(url, local, **options)

    def write(self, name: str, content: bytes) -> None:
        self._create("PUT", join(self.url, name), content)

    def upload(self, name: str, local: str) -> None:
        self._create("PUT", join(self.url, name), local)

    def remove(self, name: str = "") -> None:
        try:
            self._request("DELETE", join(self.url, name))
        except Exception as error:
            if getattr(error, "status", None) not in _GONE:
                raise

    def remove_folder(self, name: str = "") -> None:
        """It stays: DELETE would take along the files that the index page hides."""

    def _filesystem(self) -> tuple[AbstractFileSystem, str]:
        import fsspec

        protocol = self.url.partition("://")[0].lower()
        # By default a download ends after five minutes, and a query is spelled anew, which can spoil its signature.
        patience = require("aiohttp", "http").ClientTimeout(sock_connect=30, sock_read=300)
        client = {"timeout": patience, **fsspec.config.conf.get(protocol, {}).get("client_kwargs", {})}
        is_encoded = "?" in self.url and self.url.isascii() and " " not in self.url
        return fsspec.filesystem(protocol, client_kwargs=client, **({"encoded": True} if is_encoded else {})), self.url

    def _create(self, method: str, url: str, body: bytes | str | None = None) -> None:
        """Make a file or folder, and the folders above it if the server does not."""
        try:
            self._request(method, url, body)
        except Exception as error:
            start, tail = split_tail(url)
            parent = start.rstrip("/").rpartition("/")[0]
            if getattr(error, "status", None) != _NO_FOLDER or not urlsplit(parent).path:
                raise
            with suppress(Exception):  # another writer may have made it; if not, the next request fails
                self._create("MKCOL", f"{parent}/{tail}")
            self._request(method, url, body)

    def _request(self, method: str, url: str, body: bytes | str | None = None) -> None:
        """`body` is the content, or the path of a file that has it."""
        with open(body, "rb") if isinstance(body, str) else nullcontext(body) as content:
            status, location = private_apis.http_request(self.connect()[0], method, url, content)
        if status >= 300:  # following a 303 would go on with GET, and so take a login page for success
            raise TargetError(f"the server sends {method} on to {location}. Write there.")


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.found += [value for name, value in attrs if name == "href" and value]


def _mark(info: Mapping[str, object]) -> str | None:
    """The ETag, if equal ones mean equal content. A server of files makes it of a file's time and size."""
    tag = str(info.get("ETag", ""))
    if not tag or tag.startswith("W/"):
        return None
    tag = tag.strip('"')
    size = info["size"] or 0
    is_of_a_file = "Last-Modified" in info or ("-" in tag and not {f"{size:x}", str(size)}.isdisjoint(tag.split("-")))
    return tag if is_checksum(tag) or not is_of_a_file else None
