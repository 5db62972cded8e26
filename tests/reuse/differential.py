"""Run small programs and their edits three ways, and compare each run with plain calls.

    python tests/reuse/differential.py BATCH.toml... [--only NAME,NAME] [--jobs N] [--keep DIR] [--side SIDE]

A batch has a table for each program; programs.toml is an example.

    files     Path -> text. flow.py defines a pipeline `flow` that needs no arguments and gives a JSON-able result.
    edits     One or more, made in turn, each of which changes the plain result. An edit has any of
              replace = [path, old, new], files = {path = text}, python = code, and env = {name = value}.
    pure      True if an unchanged run should reuse every task.
    needs     Modules or programs without which the program is skipped.
    prepare   Python code that makes binary files or links.
    env       Environment variables.
    outputs   Files that the program writes, which are compared too.
"""

import argparse
import hashlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

TIMEOUT = 180
PLAIN = "import flow, json; print('\\n' + json.dumps({'result': flow.flow(), 'tasks': []}))"
SCRIPT_END = """

if __name__ == "__main__":
    import json as _json

    _run = flow.task().run()
    _tasks = [{"name": one.name, "status": one.status, "reason": one.reason} for one in _run.tasks]
    print("\\n" + _json.dumps({"result": _run.result, "tasks": _tasks}))
"""
COMMANDS = {
    "plain": ["-c", PLAIN],
    "inline": ["flow.py"],
    "workers": ["-m", "dbnd_like", "run", "flow", "-j", "2", "--json"],
}


class Failed(Exception):
    """A process gave no result."""


@dataclass
class Verdict:
    """`kind` is ok, wrong, refused, broken or skipped; `reused` is None unless a pure program ran unchanged."""

    name: str
    kind: str = "ok"
    reused: bool | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def good(self):
        return self.kind == "ok" and self.reused is not False

    def __str__(self):
        head = f"{self.name}: {self.kind}" + (", not reused" if self.reused is False else "")
        return "\n    ".join([head, *self.notes])


class Side:
    """One way to run a program, in a folder of its own."""

    def __init__(self, name, program, folder):
        self.name, self.program, self.root = name, program, folder / name
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("DBND_")}
        self.env |= {"PYTHONDONTWRITEBYTECODE": "1", "MPLBACKEND": "agg", "DBND_HOME": str(self.root)}
        if paths := self.env.get("PYTHONPATH"):
            self.env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir(parents=True)

    def python(self, *arguments):
        try:
            process = subprocess.run(
                [sys.executable, *arguments],
                cwd=self.root,
                env=self.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise Failed(f"no end after {TIMEOUT} s") from None
        if process.returncode:
            last = (process.stderr.strip() or process.stdout.strip()).splitlines()[-6:]
            raise Failed("\n      ".join([f"exit {process.returncode}", *last]))
        return process.stdout

    def apply(self, edit):
        self.env |= edit.get("env", {})
        for name, text in edit.get("files", {}).items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + SCRIPT_END if (self.name, name) == ("inline", "flow.py") else text, "utf-8")
        if "replace" in edit:
            name, old, new = edit["replace"]
            text = (self.root / name).read_text("utf-8")
            if old not in text:
                raise Failed(f"{name} has no {old!r}")
            (self.root / name).write_text(text.replace(old, new, 1), "utf-8")
        if edit.get("python"):
            self.python("-c", edit["python"])

    def run(self):
        """The result with the output files' digests, as text, and the tasks that ran."""
        printed = self.python(*COMMANDS[self.name])
        try:
            report = json.loads(printed if self.name == "workers" else printed.splitlines()[-1])
        except (ValueError, IndexError):
            return f"no report in {printed!r}", []
        outputs = {name: digest(self.root / name) for name in self.program.get("outputs", [])}
        seen = json.dumps([report["result"], outputs] if outputs else report["result"])
        return seen, [one for one in report["tasks"] if one["status"] == "succeeded"]


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.exists() else None


def steps(program):
    first = {"files": program["files"], "python": program.get("prepare"), "env": program.get("env", {})}
    yield "first run", first
    yield "unchanged", {}
    for number, edit in enumerate(program["edits"], 1):
        yield f"edit {number}", edit


def plain_results(program, folder):
    side, results, before = Side("plain", program, folder), {}, None
    for step, edit in steps(program):
        side.apply(edit)
        seen, _ = side.run()
        if step == "unchanged" and program["pure"] and seen != before:
            raise Failed(f"called pure, but gave {before:.200} and then {seen:.200}")
        if step.startswith("edit") and seen == before:
            raise Failed(f"{step} changes nothing: {seen:.200}")
        results[step] = before = seen
    return results


def check(name, program, folder, sides=("inline", "workers")):
    if missing := [one for one in program.get("needs", []) if not (importlib.util.find_spec(one) or shutil.which(one))]:
        return Verdict(name, "skipped", notes=[f"needs {', '.join(missing)}"])
    try:
        expected = plain_results(program, folder)
    except Failed as error:
        return Verdict(name, "broken", notes=[str(error)])
    verdict = Verdict(name)
    for way in sides:
        side = Side(way, program, folder)
        for step, edit in steps(program):
            try:
                side.apply(edit)
                seen, ran = side.run()
            except Failed as error:
                verdict.kind = "wrong" if verdict.kind == "wrong" else "refused"
                verdict.notes.append(f"{way}, {step}: {error}")
                break
            if seen != expected[step]:
                verdict.kind = "wrong"
                verdict.notes.append(f"{way}, {step}: {seen:.200}, but plain calls give {expected[step]:.200}")
            if step == "unchanged" and program["pure"]:
                verdict.reused = not ran and verdict.reused is not False
                verdict.notes += [f"{way}, {step}: {one['name']} ran: {one['reason']}" for one in ran[:4]]
    return verdict


def load(*batches):
    programs = {}
    for batch in batches:
        for name, program in tomllib.loads(Path(batch).read_text("utf-8")).items():
            if name in programs:
                raise SystemExit(f"two programs are named {name}")
            programs[name] = program
    return programs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("batches", nargs="+", type=Path)
    parser.add_argument("--only", metavar="NAME,NAME", type=lambda text: text.split(","))
    parser.add_argument("--jobs", type=int, default=1, help="programs at a time")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="work in DIR/NAME/SIDE, and leave it there")
    parser.add_argument("--side", choices=COMMANDS, help="run only this way; plain checks the programs themselves")
    options = parser.parse_args()
    programs = load(*options.batches)
    names = options.only or list(programs)
    if unknown := [name for name in names if name not in programs]:
        parser.error(f"no program is named {', '.join(unknown)}")
    sides = [side for side in ("inline", "workers") if options.side in (None, side)]

    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        pool = ThreadPoolExecutor(options.jobs)
        try:
            for done in as_completed([pool.submit(check, n, programs[n], folder / n, sides) for n in names]):
                verdicts.append(verdict := done.result())
                if not verdict.good:
                    print(verdict, flush=True)
        finally:
            pool.shutdown(cancel_futures=True)

    counts = Counter(verdict.kind for verdict in verdicts)
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("ok", "wrong", "refused", "broken", "skipped")))
    if sides:
        pure = [one for one in verdicts if programs[one.name]["pure"] and one.kind not in ("broken", "skipped")]
        print(f"{sum(bool(one.reused) for one in pure)} of {len(pure)} pure programs reused unchanged")
    return 0 if all(one.good or one.kind == "skipped" for one in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
