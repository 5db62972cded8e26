"""python -m benchmarks [AREA...] prints a Markdown table for each area."""

import subprocess
import sys
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from benchmarks.harness import ENVIRONMENT, Figure

AREAS = sorted(path.stem for path in (Path(__file__).parent / "areas").glob("[a-z]*.py"))


def amount(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:,.0f} {unit}"
    return (
        f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.3g} ms" if abs(value) >= 1e-3 else f"{value * 1e6:.3g} µs"
    )


def row(figure: Figure) -> str:
    ratio = figure.ours / figure.theirs if figure.theirs else None
    rival = f"{figure.rival} {amount(figure.theirs, figure.unit)}" if figure.theirs else ""
    target = ""
    if figure.limit is not None:
        bound = f"{figure.limit:.3g}x" if ratio else amount(figure.limit, figure.unit)
        target = f"≤ {bound}: {'met' if (ratio or figure.ours) <= figure.limit else '**missed**'}"
    cells = [figure.name, amount(figure.ours, figure.unit), rival, f"{ratio:.2f}x" if ratio else "", target]
    return f"| {' | '.join(cells)} |"


def report(area: str) -> None:
    module = import_module(f"benchmarks.areas.{area}")
    print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n")
    print("| case | dbnd_like | against | ratio | target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for figure in module.measure(Path(folder)):
            print(row(figure), flush=True)


if __name__ == "__main__":
    wanted = sys.argv[1:] or AREAS
    if unknown := set(wanted) - set(AREAS):
        sys.exit(f"no area {unknown.pop()!r}. Choose from: {', '.join(AREAS)}.")
    if len(wanted) == 1:
        report(wanted[0])
    else:  # a process each, so that no area inherits another's imports and memory
        sys.exit(max([subprocess.call([sys.executable, "-m", "benchmarks", area], env=ENVIRONMENT) for area in wanted]))
