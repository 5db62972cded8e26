import shutil
from pathlib import Path

import pandas as pd

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_wine_graph(project):
    shutil.copytree(EXAMPLES, project / "examples")
    wines = pd.concat(map(pd.read_csv, (EXAMPLES / "data/wine").glob("*.csv")))

    def verdict(least):
        counts = wines[wines.alcohol >= least].quality.value_counts().sort_index()
        return f"{counts.max()} of {counts.sum()} wines have quality {counts.idxmax()}"

    assert project.python("examples/wine_graph.py").stdout == f"{verdict(0)}\n"
    assert project.run("wine_grades", "--set", "least_alcohol=11").result == verdict(11)
