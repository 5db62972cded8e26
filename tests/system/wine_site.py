"""The `sitecustomize` of `.ci/windows`. Wine 8 lacks CopyFile2, with which `shutil.copy2` goes around `open`."""

import _winapi
import ctypes
import sys

_copy = ctypes.WinDLL("kernel32", use_last_error=True).CopyFileW


def copy_file(source, destination, flags):
    sys.audit("_winapi.CopyFile2", source, destination, flags)
    if not _copy(source, destination, False):
        raise ctypes.WinError(ctypes.get_last_error())


_winapi.CopyFile2 = copy_file
