"""Each page is followed from top to bottom, in an empty project.

A block with `title="name"` is written to that file, a `python` block is executed, and the `$` lines of a `console`
block are run. Other blocks, and those marked `no-run`, are only shown.
"""

import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^( *)```(\w*)([^\n]*)\n(.*?)^\1```")


def steps(page):
    for _, language, info, body in BLOCK.findall(page.read_text()):
        body = textwrap.dedent(body)
        if title := re.search(r'title="([^"]+)"', info):
            yield f"write({title[1]!r}, {body!r})"
        elif language == "python" and "no-run" not in info:
            yield f"execute({body!r})"
        elif language == "console" and "no-run" not in info:
            yield from (f"shell({line!r})" for line in re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)", body))


FOLLOWER = """
import importlib, linecache, pathlib, subprocess, sys
sys.path.insert(0, "")
def write(name, text):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(text)
    importlib.invalidate_caches()
def execute(text, main=sys.modules["__main__"], cache=linecache.cache):
    name = f"<block {len(cache)}>"
    cache[name] = (len(text), None, text.splitlines(True), name)
    exec(compile(text, name, "exec"), vars(main))
def shell(line, run=subprocess.run):
    run(line, shell=True, check=True)
def follow(tools={"write": write, "execute": execute, "shell": shell}):
    for step in sys.argv[1:]:
        exec(step, tools)
follow()
"""


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_the_examples_run(project, page):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    process = project.python("-c", FOLLOWER, *steps(page), env={"PATH": path}, timeout=300)
    assert process.returncode == 0, process.stderr[-3000:]


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub("`[^`]*`", "", BLOCK.sub("", page.read_text())))
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
    assert set(PAGES[1:]) <= {(page.parent / link).resolve() for page, link in links}
