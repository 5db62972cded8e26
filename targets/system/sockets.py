"""Whose a connection is, which only Linux tells."""

from __future__ import annotations

import os
import socket
import sys
from contextlib import suppress

Address = tuple[str, int]
OWNERS: tuple[int, ...] = (os.geteuid(), 0) if sys.platform == "linux" else ()  # this user, and root
_READINGS = 3  # the kernel's list can skip a line while sockets come and go


def user_of(client: Address, server: Address) -> int | None:
    """Who owns the client's end of a connection on this machine. None if Linux does not say, or this is no Linux."""
    for table, prefix in [("tcp", b""), ("tcp6", bytes(10) + b"\xff\xff")] * _READINGS:
        ends = [_as_listed(prefix + socket.inet_aton(host), port) for host, port in (client, server)]
        with suppress(OSError), open(f"/proc/net/{table}", encoding="ascii") as lines:
            for fields in map(str.split, lines):
                if fields[1:3] == ends and fields[9] != "0":  # one that is closed has no inode, and is listed as root's
                    return int(fields[7])
    return None


def _as_listed(host: bytes, port: int) -> str:
    words = (int.from_bytes(host[start : start + 4], sys.byteorder) for start in range(0, len(host), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
