"""Each page is followed from top to bottom, in an empty project.

A block with `title="name"` is written to that file, a `python` block is executed, and the `$` lines of a `console`
block are run. Other blocks, and those marked `no-run`, are only shown.

The lines below a command are what it prints: its stdout, or that and its stderr as a terminal shows them. Times, ids
of runs and the width of spaces may differ, and a line `...` stands for any lines.
"""

import json
import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

from dbnd_like.graph.task_options import Options
from dbnd_like.project.settings import OPTIONS
from dbnd_like.runner.options import RunOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^( *)```(\w*)([^\n]*)\n(.*?)^\1```")
COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)")


def steps(page):
    for _, language, info, body in BLOCK.findall(page.read_text()):
        body = textwrap.dedent(body)
        if title := re.search(r'title="([^"]+)"', info):
            yield f"write({title[1]!r}, {body!r})"
        elif language == "python" and "no-run" not in info:
            yield f"execute({body!r})"
        elif language == "console" and "no-run" not in info:
            yield from (f"shell({command!r}, {shown!r})" for command, shown in COMMAND.findall(body))


FOLLOWER = """
import importlib, json, linecache, pathlib, subprocess, sys
sys.path.insert(0, "")
def write(name, text):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(text)
    importlib.invalidate_caches()
def execute(text, main=sys.modules["__main__"], cache=linecache.cache):
    name = f"<block {len(cache)}>"
    cache[name] = (len(text), None, text.splitlines(True), name)
    exec(compile(text, name, "exec"), vars(main))
def shell(command, shown, run=subprocess.run, record=sys.argv.pop(1), dumps=json.dumps):
    done = run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    with open(record, "a") as file:
        file.write(dumps([command, shown, done.stdout, done.stderr]) + "\\n")
def follow(tools={"write": write, "execute": execute, "shell": shell}):
    for step in sys.argv[1:]:
        exec(step, tools)
follow()
"""


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(project, page, tmp_path):
    (record := tmp_path / "printed.jsonl").touch()
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    process = project.python("-c", FOLLOWER, record, *steps(page), env={"PATH": path}, timeout=300)
    assert process.returncode == 0, process.stderr[-3000:]
    for command, shown, stdout, stderr in map(json.loads, record.read_text().splitlines()):
        if re.search(r" -j | --jobs ", command):  # tasks print side by side
            shown, stdout = ("\n".join(sorted(text.splitlines())) for text in (shown, stdout))
        if shown.strip():
            assert is_shown(shown, stdout) or is_shown(shown, stderr + stdout), f"$ {command}\n{stderr}{stdout}"


def is_shown(shown, printed):
    pattern = "".join(r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in plain_lines(shown))
    return re.fullmatch(pattern, "".join(plain_lines(printed))) is not None


def plain_lines(text):
    text = re.sub(r"\b\d[\d.]* ?m?s\b", "TIME", text)
    text = re.sub(r"\b\d{8}-\d{6}-[0-9a-f]{6}\b", "RUN", text)
    return [" ".join(line.split()) + "\n" for line in text.splitlines() if line.strip()]


def test_the_comparison_tells_a_difference():
    assert is_shown("ran  fit  9 ms\n...\n3\n", "ran fit 1.2 s\nmore\n3\n")
    assert not is_shown("ran  fit  9 ms\n3\n", "ran fit 9 ms\n4\n")
    assert not is_shown("3\n", "3\n4\n")


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub("`[^`]*`", "", BLOCK.sub("", page.read_text())))
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
    assert set(PAGES[1:]) <= {(page.parent / link).resolve() for page, link in links}


def test_links_to_sections_lead_to_a_heading():
    prose = {page: BLOCK.sub("", page.read_text()) for page in PAGES}
    anchors = {
        (page, re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
        for page, text in prose.items()
        for heading in re.findall(r"(?m)^#+ (.*)", text)
    }
    broken = [
        f"{page.name}: {file}#{anchor}"
        for page, text in prose.items()
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", text)
        if ((page.parent / (file or page.name)).resolve(), anchor) not in anchors
    ]
    assert broken == []


@pytest.mark.parametrize(
    ("page", "heading", "options"),
    [
        ("tasks.md", "Options of `@task`", Options._fields),
        ("tasks.md", "Running", RunOptions._fields),
        ("command-line.md", "Settings in pyproject.toml", OPTIONS),
    ],
)
def test_every_option_is_in_a_table(page, heading, options):
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"(?m)^\|([^|]*)\|", section))
    assert set(options) - set(re.findall(r"`(\w+)", first_cells)) == set()


def test_the_files_that_the_architecture_names_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/]*(?:\.\w+|/))`", text)
    assert len(paths) > 50
    assert [path for path in paths if not (ROOT / path).exists() and not (ROOT / "dbnd_like" / path).exists()] == []
