"""What a task has logged so far, as a file. It is there while the task runs, and stays if its process is killed."""

from __future__ import annotations

import json
import os
from typing import Any

from xxhash import xxh3_64_hexdigest

from targets import system
from targets.fs.atomic import move

FOLDER = "drafts"


def path_of(store_folder: str, run_id: str, job_name: str) -> str:
    return f"{store_folder}/{FOLDER}/{run_id}.{xxh3_64_hexdigest(job_name.encode(errors='backslashreplace'))}"


def points_path(draft: str, number: int) -> str:
    """Of one of its curves."""
    return f"{draft}-{number}"


def listed(store_folder: str) -> dict[str, str]:
    """Path -> the run that it belongs to."""
    folder = f"{store_folder}/{FOLDER}"
    return {f"{folder}/{name}": name.rpartition(".")[0] for name in os.listdir(folder)} if os.path.isdir(folder) else {}


def write(path: str, scratch: str, journal: dict[str, Any]) -> None:
    with open(scratch, "wb") as file:
        file.write(json.dumps(journal).encode())
    move(scratch, path)


def read(path: str) -> dict[str, Any]:
    """Empty if there is none."""
    try:
        with open(path, encoding="utf-8") as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return {}


def read_points(path: str) -> bytes:
    """Empty if the task has ended meanwhile."""
    try:
        with system.open_to_read(path) as file:
            return file.read()
    except OSError:
        return b""
