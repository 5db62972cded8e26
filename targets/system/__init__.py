"""All that differs between Linux, macOS and Windows: here for paths and files, and in `processes` for the rest."""

from __future__ import annotations

import errno
import io
import os
import re
import struct
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
WINDOWS = sys.platform == "win32"
# Windows neither replaces nor removes a file that is open or mapped, and its locks belong to the handle that took them.
HOLDS_OPEN_FILES = WINDOWS
BINARY: int = getattr(os, "O_BINARY", 0)  # for `os.open`, which would translate line ends on Windows


class NoLocks(OSError):
    """The file system locks no ranges of bytes, as some network shares do not."""


if sys.platform == "win32":
    from targets.system import windows
    from targets.system.windows import changed_at as changed_at
    from targets.system.windows import is_locked as is_locked
    from targets.system.windows import patiently as patiently
    from targets.system.windows import try_lock as try_lock
    from targets.system.windows import unlock as unlock

    NAME = f"windows {'utf-8' if sys.flags.utf8_mode else windows.code_page()}"  # by which `open` decodes
    DEVICES = ("\\\\.\\",)
    STANDARD_INPUT = "\\\\.\\CON"
    LIBRARY_DATA: tuple[str, ...] = (os.path.join(os.environ.get("SYSTEMROOT", "C:\\Windows"), ""),)

else:
    import fcntl

    NAME = sys.platform
    DEVICES = ("/proc/", "/sys/", "/dev/")
    STANDARD_INPUT = "/dev/stdin"
    LIBRARY_DATA: tuple[str, ...] = (
        "/usr/lib/", "/usr/share/fonts/", "/usr/share/zoneinfo/", "/etc/ssl/", "/etc/fonts/", "/var/cache/",
        "/System/Library/", "/Library/Fonts/",  # not all of /System: macOS mounts users' disks below it
    )  # fmt: skip

    # The locks belong to an open file (F_OFD_*). Those of `lockf` belong to the process, which loses them all when any
    # of its code closes the same file.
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
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP):
                raise NoLocks(error.errno, "its file system has no locks") from None
            raise
        return True

    def unlock(descriptor: int, start: int, length: int = 1) -> None:
        fcntl.fcntl(descriptor, _SET_LOCK, _request(fcntl.F_UNLCK, start, length))

    def is_locked(descriptor: int, start: int) -> bool:
        """Whether another descriptor has this byte to itself."""
        answer = fcntl.fcntl(descriptor, _GET_LOCK, _request(fcntl.F_RDLCK, start, 1))
        return bool(_FLOCK.unpack(answer)[_TYPE_FIELD] != fcntl.F_UNLCK)

    def changed_at(path: str, status: os.stat_result) -> int:
        """When a file last changed in any way, in nanoseconds. Restoring its mtime is a change too."""
        return status.st_ctime_ns

    def patiently(call: Callable[..., T], *arguments: object) -> T:
        """Open, replace or remove a file that another process may be using at this moment."""
        return call(*arguments)


_LOCAL_FILE_SYSTEMS = {
    "apfs", "aufs", "bcachefs", "btrfs", "ecryptfs", "erofs", "exfat", "ext2", "ext3", "ext4", "f2fs",
    "fuse.fuse-overlayfs", "fuseblk", "hfsplus", "jfs", "nilfs2", "ntfs3", "overlay", "ramfs", "reiserfs", "rootfs",
    "squashfs", "tmpfs", "ubifs", "vfat", "xfs", "zfs",
}  # fmt: skip
_STATFS_BYTES, _STATFS_FLAGS, _MNT_LOCAL = 2168, 64, 0x1000  # as in macOS's <sys/mount.h>
_NO_NAME_ON_WINDOWS = r'(?i)[<>:"|?*\x00-\x1f]|[. ]$|^(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\.|$)'


def slashed(path: str) -> str:
    """A local path with `/` between its steps, which every system takes. Targets and records spell paths so."""
    return path.replace("\\", "/") if WINDOWS else path


_last_variables: tuple[dict[object, object], dict[str, str]] = ({}, {})


def variables() -> Mapping[str, str]:
    """A copy of the environment. Decoding it takes as long as a tiny task does, and it seldom changes."""
    global _last_variables
    if (encoded := vars(os.environ)["_data"]) != _last_variables[0]:
        _last_variables = dict(encoded), dict(os.environ)
    return _last_variables[1]


def variable_name(name: str) -> str:
    """As `os.environ` lists it."""
    return name.upper() if WINDOWS else name


def is_file_name(name: str) -> bool:
    """False for a name that Windows would refuse, shorten, or take for a device or a hidden stream of another file."""
    return not WINDOWS or name in (".", "..") or not re.search(_NO_NAME_ON_WINDOWS, name)


def is_device(path: str) -> bool:
    """Whether an absolute path leads to the system itself, and to no file."""
    return path.startswith(DEVICES) and not path.startswith("/dev/shm/")


def is_link(path: str) -> bool:
    """Also for a junction, which is how Windows links folders."""
    if sys.platform == "win32":
        return windows.is_link(path)
    return os.path.islink(path)


def absolute(path: str) -> str:
    """POSIX follows a link before it takes `..`, where `abspath` drops the two, as Windows does."""
    if sys.platform == "win32":
        return windows.absolute(path)
    start, steps_up, rest = path.rpartition("/../")
    return os.path.abspath(os.path.join(os.path.realpath(start + steps_up), ".", rest) if steps_up else path)


def relative(path: str, start: str = ".") -> str:
    """As `relpath`, with slashes. A path on another drive stays absolute."""
    try:
        return slashed(os.path.relpath(path, start))
    except ValueError:
        return slashed(os.path.abspath(path))


def open_to_read(path: str) -> io.BufferedReader:
    return patiently(lambda: open(path, "rb"))


def replace(source: str, destination: str) -> None:
    patiently(os.replace, source, destination)


def remove(path: str) -> None:
    if WINDOWS and not os.access(path, os.W_OK):  # a file that is marked read-only would stay
        os.chmod(path, 0o666)
    patiently(os.unlink, path)


def sync(path: str) -> None:
    """Put a file's bytes, or a folder's names, on the disk."""
    if sys.platform == "win32":
        return windows.sync(path)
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
    if sys.platform == "linux":
        with suppress(OSError):
            os.posix_fallocate(descriptor, 0, size)


def free_space(folder: str) -> int | None:
    """The bytes that a user may still write there; None if the file system does not say."""
    if sys.platform == "win32":
        import shutil

        return shutil.disk_usage(folder).free
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else None


def is_executable(path: str) -> bool:
    """Windows goes by the name alone, so there it is no property of the file."""
    return not WINDOWS and bool(os.stat(path).st_mode & 0o100)


def set_executable(path: str, wanted: bool) -> None:
    """Whoever may read the file may run it, or nobody may."""
    if not WINDOWS and is_executable(path) != wanted:
        mode = os.stat(path).st_mode
        with suppress(OSError):  # some file systems have one mode for all files
            os.chmod(path, mode | (mode & 0o444) >> 2 if wanted else mode & ~0o111)


def is_on_local_disk(path: str) -> bool:
    """False where another kernel may use the same files: a network share, a virtual machine's host, a bucket."""
    path = os.path.realpath(path)
    if sys.platform == "win32":
        return windows.is_on_local_disk(path)
    return _is_mounted_locally(path) if sys.platform == "darwin" else _is_listed_as_local(path)


def _is_mounted_locally(path: str) -> bool:
    import ctypes

    while not os.path.exists(path):
        path = os.path.dirname(path)
    libc, answer = ctypes.CDLL(None), ctypes.create_string_buffer(_STATFS_BYTES)
    statfs = getattr(libc, "statfs$INODE64", None) or libc.statfs  # on Intel, the plain name has an older layout
    has_answered = statfs(os.fsencode(path), answer) == 0
    return has_answered and bool(struct.unpack_from("I", answer, _STATFS_FLAGS)[0] & _MNT_LOCAL)


def _is_listed_as_local(path: str) -> bool:
    folder = os.path.join(path, "")
    nearest, found = "", None
    with suppress(OSError), open("/proc/self/mounts", encoding="utf-8", errors="surrogateescape") as mounts:
        for line in mounts:
            point, kind = line.split(" ")[1:3]
            point = os.path.join(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point), "")
            if folder.startswith(point) and len(point) >= len(nearest):
                nearest, found = point, kind
    return found is None or found in _LOCAL_FILE_SYSTEMS


def on_fork(**callbacks: Callable[[], object]) -> None:
    """As `os.register_at_fork`, where there are forks."""
    if sys.platform != "win32":
        os.register_at_fork(**callbacks)


def prepare_output() -> None:
    """For our own commands: Windows gives pipes a code page that lacks most letters, and adds to each line end."""
    if sys.platform == "win32":
        for descriptor, stream in enumerate((sys.stdout, sys.stderr), 1):
            if isinstance(stream, io.TextIOWrapper):
                encoding = None if "PYTHONIOENCODING" in os.environ else "utf-8"
                stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
                windows.allow_escape_codes(descriptor)
