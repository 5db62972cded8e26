"""On whose behalf something happens: the project's, a library's, or that of imports and logging."""

from __future__ import annotations

import os
from types import FrameType

from dbnd_like.analysis import effects
from dbnd_like.project import origins

_OBSERVE = os.path.dirname(__file__)
_WORK, _FONTS, _PACKAGES = map(os.path.normcase, ("/runner/work.py", "/font_manager.py", "-packages/"))
# Code that opens files for its own ends, whoever called it.
_OWN_ENDS = (
    "<frozen importlib._bootstrap",
    "<frozen zipimport",
    *origins.standard("logging/", "linecache.py", "importlib/metadata", "pdb.py"),
)


def by_machinery(frame: FrameType | None, *also: str) -> bool:
    """Whether imports, logging or the like lie between the event and the nearest project code."""
    while frame is not None and not frame.f_code.co_filename.endswith(_WORK):
        filename = frame.f_code.co_filename
        if frame.f_back and frame.f_back.f_code.co_filename == origins.STANDARD_LIBRARY + "pkgutil.py":
            return False  # it reads a package's data through the loader
        if filename.startswith((*_OWN_ENDS, *also)) or filename.endswith(_FONTS):
            return True
        if origins.is_project_file(filename):
            break
        frame = frame.f_back
    return False


def asker_of(frame: FrameType | None) -> tuple[FrameType | None, str]:
    """The nearest frame outside the standard library, and which function of that it called. None within an import."""
    called = ""
    while frame is not None:
        filename = frame.f_code.co_filename
        if filename.startswith(_OWN_ENDS):
            break
        is_standard = filename.startswith(("<frozen", origins.STANDARD_LIBRARY)) and _PACKAGES not in filename
        if not (is_standard or filename.startswith((origins.OWN_FOLDERS[1], _OBSERVE))):
            return frame, called
        called, frame = frame.f_code.co_name, frame.f_back
    return None, ""


def entry_of(frame: FrameType | None) -> FrameType | None:
    """The frame of what the nearest project code has called, or else the outermost one of the task."""
    while frame and (caller := frame.f_back):
        if origins.is_project_file(caller.f_code.co_filename) or caller.f_code.co_filename.endswith(_WORK):
            break
        frame = caller
    return frame


def asked_by_project(frame: FrameType | None) -> tuple[bool, str]:
    """Whether project code caused this through the standard library alone, and which function of that it called."""
    asker, called = asker_of(frame)
    return (True, called) if asker and origins.is_project_file(asker.f_code.co_filename) else (False, "")


def library_that_asked(frame: FrameType | None) -> str:
    """Its package; empty if that was the project, our own code, or a library that is being imported."""
    asker, _ = asker_of(frame)
    if not asker or origins.is_project_file(asker.f_code.co_filename) or by_machinery(asker):
        return ""
    package = effects.package_of(asker.f_globals.get("__name__", ""))
    return "" if package in origins.OWN_PACKAGES else package
