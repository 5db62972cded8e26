"""The calls to Windows behind the rest of this package, which says what each is for."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import _winapi
import ctypes
import msvcrt
import os
import stat
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, UINT
from typing import Any, TypeVar

T = TypeVar("T")
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)

_FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2
_LOCK_VIOLATION = 33
_READ_ATTRIBUTES, _SHARE_ALL, _BACKUP_SEMANTICS = 0x80, 7, 0x02000000
_INVALID_HANDLE = HANDLE(-1).value
_BASIC_INFO = struct.Struct("4qI4x")  # the times of creation, access, writing and change; attributes
_EPOCH = 116_444_736_000_000_000  # 1970, in Windows' ticks of 100 ns
_DRIVE_REMOTE = 4
_EXTENDED_LIMITS, _LIMITS, _KILL_ON_JOB_CLOSE = 9, struct.Struct("16xI124x"), 0x2000
_SET_QUOTA_AND_TERMINATE = 0x101
_VIRTUAL_TERMINAL = 4
_PIPE_BYTES = 1 << 16
_PATIENCE_SECONDS = 2.0
_LOCK_TRIES = 20


def _function(name: str, result: type, *arguments: type) -> Any:
    function = getattr(_kernel, name)
    function.restype, function.argtypes = result, arguments
    return function


_LockFileEx = _function("LockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, LPVOID)
_UnlockFileEx = _function("UnlockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, LPVOID)
_CreateFile = _function("CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
_GetFileInformation = _function("GetFileInformationByHandleEx", BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD)
_GetDriveType = _function("GetDriveTypeW", UINT, LPCWSTR)
_CreateJob = _function("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
_SetJobInformation = _function("SetInformationJobObject", BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD)
_AssignToJob = _function("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
_TerminateJob = _function("TerminateJobObject", BOOL, HANDLE, UINT)
code_page = _function("GetACP", UINT)
_GetConsoleCP = _function("GetConsoleCP", UINT)
_GetConsoleMode = _function("GetConsoleMode", BOOL, HANDLE, LPVOID)
_SetConsoleMode = _function("SetConsoleMode", BOOL, HANDLE, DWORD)


def _checked(result: T) -> T:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def absolute(path: str) -> str:
    full = os.path.abspath(path)
    return "\\" + full[7:] if full.startswith("\\\\?\\UNC\\") else full.removeprefix("\\\\?\\")


def is_link(path: str) -> bool:
    try:
        return os.lstat(path).st_reparse_tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT)
    except (OSError, ValueError):
        return False


def _overlapped(start: int) -> object:
    return ctypes.create_string_buffer(struct.pack("PPQP", 0, 0, start, 0))


def _lock(descriptor: int, start: int, length: int, flags: int) -> bool:
    if _LockFileEx(msvcrt.get_osfhandle(descriptor), _FAIL_IMMEDIATELY | flags, 0, length, 0, _overlapped(start)):
        return True
    if (error := ctypes.get_last_error()) != _LOCK_VIOLATION:
        raise ctypes.WinError(error)
    return False


def try_lock(descriptor: int, start: int, length: int = 1, *, shared: bool = False) -> bool:
    for _ in range(_LOCK_TRIES):
        if _lock(descriptor, start, length, 0 if shared else _EXCLUSIVE):
            return True
        if shared or is_locked(descriptor, start):
            break
        time.sleep(0.001)  # what is in the way may be only another process's `is_locked`
    return False


def unlock(descriptor: int, start: int, length: int = 1) -> None:
    _UnlockFileEx(msvcrt.get_osfhandle(descriptor), 0, length, 0, _overlapped(start))


def is_locked(descriptor: int, start: int) -> bool:
    """The only way to ask is to try."""
    try:
        return not _lock(descriptor, start, 1, 0)
    finally:
        unlock(descriptor, start)


def changed_at(path: str, status: os.stat_result) -> int:
    """Python's ctime is the time of creation here. FAT keeps no time of change, so its mtime has to do."""
    handle = _CreateFile(path, _READ_ATTRIBUTES, _SHARE_ALL, None, _winapi.OPEN_EXISTING, _BACKUP_SEMANTICS, None)
    if handle == _INVALID_HANDLE:
        return status.st_mtime_ns
    answer = ctypes.create_string_buffer(_BASIC_INFO.size)
    try:
        _GetFileInformation(handle, 0, answer, _BASIC_INFO.size)
    finally:
        _winapi.CloseHandle(handle)
    ticks: int = _BASIC_INFO.unpack(answer)[3]
    return (ticks - _EPOCH) * 100 if ticks else status.st_mtime_ns


def patiently(call: Callable[..., T], *arguments: object) -> T:
    """Readers, virus scanners and indexers hold a file for a moment, and the refusal looks like any other."""
    deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.001
    while True:
        try:
            return call(*arguments)
        except PermissionError as error:
            if os.path.isdir(error.filename or ""):
                raise
            if time.monotonic() > deadline:
                error.strerror = "another program has it open, or access is denied"
                raise
        time.sleep(pause)
        pause = min(2 * pause, 0.05)


def sync(path: str) -> None:
    """It takes the right to write, which a folder or a read-only file does not give. NTFS journals names itself."""
    with suppress(PermissionError):
        handle = _winapi.CreateFile(path, _winapi.GENERIC_WRITE, _SHARE_ALL, 0, _winapi.OPEN_EXISTING, 0, 0)
        descriptor = msvcrt.open_osfhandle(handle, os.O_WRONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_on_local_disk(path: str) -> bool:
    drive = os.path.splitdrive(absolute(path))[0]
    return not drive.startswith("\\\\") and _GetDriveType(drive + "\\") != _DRIVE_REMOTE


def pipe() -> tuple[int, int]:
    """With as much room as on Linux."""
    reading, writing = _winapi.CreatePipe(None, _PIPE_BYTES)
    return descriptor_of(reading), descriptor_of(writing)


def descriptor_of(handle: int) -> int:
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def is_ready(pipe: int) -> bool:
    try:
        return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0])
    except OSError:  # its other end is closed
        return True


def new_job(process: int) -> int:
    """It holds the process and all that this starts. They end when its handle is closed, also by our death."""
    job: int = _checked(_CreateJob(None, None))
    _checked(_SetJobInformation(job, _EXTENDED_LIMITS, _LIMITS.pack(_KILL_ON_JOB_CLOSE), _LIMITS.size))
    handle = _winapi.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, process)
    _AssignToJob(job, handle)  # which fails if it has ended already
    _winapi.CloseHandle(handle)
    return job


def end_job(job: int) -> None:
    _TerminateJob(job, 1)
    _winapi.CloseHandle(job)


def has_console() -> bool:
    return bool(_GetConsoleCP())


def allow_escape_codes(descriptor: int) -> None:
    handle, mode = msvcrt.get_osfhandle(descriptor), DWORD()
    if _GetConsoleMode(handle, ctypes.byref(mode)):
        _SetConsoleMode(handle, mode.value | _VIRTUAL_TERMINAL)
