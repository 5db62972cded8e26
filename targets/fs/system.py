"""The calls on files that differ by operating system. These are for Linux and macOS."""

from __future__ import annotations

import fcntl
import os
import re
import struct
import sys
from contextlib import suppress

_MOUNTS = "/proc/self/mounts"
_LOCAL_FILE_SYSTEMS = {
    "apfs", "aufs", "bcachefs", "btrfs", "ecryptfs", "erofs", "exfat", "ext2", "ext3", "ext4", "f2fs",
    "fuse.fuse-overlayfs", "fuseblk", "hfsplus", "jfs", "nilfs2", "ntfs3", "overlay", "ramfs", "reiserfs", "rootfs",
    "squashfs", "tmpfs", "ubifs", "vfat", "xfs", "zfs",
}  # fmt: skip

# The locks belong to an open file (F_OFD_*). Those of `lockf` belong to the process, which loses them all when any of
# its code closes the same file.
if sys.platform == "darwin":
    _SET_LOCK, _GET_LOCK = 90, 92
    _FLOCK, _TYPE_FIELD = struct.Struct("qqihh"), 3

    def _request(kind: int, start: int, length: int) -> bytes:
        return _FLOCK.pack(start, length, 0, kind, os.SEEK_SET)

else:
    _SET_LOCK, _GET_LOCK = 37, 36
    _FLOCK, _TYPE_FIELD = struct.Struct("hhqqi4x"), 0

    def _request(kind: int, start: int, length: int) -> bytes:
        return _FLOCK.pack(kind, os.SEEK_SET, start, length, 0)


def try_lock(descriptor: int, start: int, length: int = 1, *, shared: bool = False) -> bool:
    """Lock a range of bytes, unless another descriptor has it, in this process or any other."""
    try:
        fcntl.fcntl(descriptor, _SET_LOCK, _request(fcntl.F_RDLCK if shared else fcntl.F_WRLCK, start, length))
    except (BlockingIOError, PermissionError):
        return False
    return True


def unlock(descriptor: int, start: int, length: int = 1) -> None:
    fcntl.fcntl(descriptor, _SET_LOCK, _request(fcntl.F_UNLCK, start, length))


def is_locked(descriptor: int, start: int) -> bool:
    """Whether another descriptor has this byte to itself."""
    answer = fcntl.fcntl(descriptor, _GET_LOCK, _request(fcntl.F_RDLCK, start, 1))
    return bool(_FLOCK.unpack(answer)[_TYPE_FIELD] != fcntl.F_UNLCK)


def sync(path: str) -> None:
    """Put a file's bytes, or a folder's names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if full := getattr(fcntl, "F_FULLFSYNC", None):  # on macOS, fsync stops at the drive's cache
            with suppress(OSError):  # network file systems have no such call
                fcntl.fcntl(descriptor, full)
    finally:
        os.close(descriptor)


def reserve(descriptor: int, size: int) -> None:
    """Claim the room for a file ahead, where the system can. A large write then takes a quarter less."""
    with suppress(AttributeError, OSError):
        os.posix_fallocate(descriptor, 0, size)


def free_space(folder: str) -> int | None:
    """The bytes that a user may still write there; None if the file system does not say."""
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else None


def is_executable(path: str) -> bool:
    return bool(os.stat(path).st_mode & 0o100)


def set_executable(path: str, wanted: bool) -> None:
    """Whoever may read the file may run it, or nobody may."""
    if is_executable(path) != wanted:
        mode = os.stat(path).st_mode
        with suppress(OSError):  # some file systems have one mode for all files
            os.chmod(path, mode | (mode & 0o444) >> 2 if wanted else mode & ~0o111)


def is_on_local_disk(path: str) -> bool:
    """False where another kernel may use the same files: a network share, a virtual machine's host, a bucket."""
    folder = os.path.join(os.path.realpath(path), "")
    nearest, found = "", None
    with suppress(OSError), open(_MOUNTS, errors="surrogateescape") as mounts:
        for line in mounts:
            point, kind = line.split(" ")[1:3]
            point = os.path.join(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point), "")
            if folder.startswith(point) and len(point) >= len(nearest):
                nearest, found = point, kind
    return found is None or found in _LOCAL_FILE_SYSTEMS
