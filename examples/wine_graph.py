"""A graph built node by node: a query over the daily files, then a function on its rows.

python examples/wine_graph.py
dbnd run wine_grades --set least_alcohol=11
"""

from pathlib import Path

from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute, register

DAILY_FILES = Path(__file__).parent / "data" / "wine" / "*.csv"


def commonest_grade(grades: list[dict[str, int]]) -> str:
    best = max(grades, key=lambda grade: grade["wines"])
    return f"{best['wines']} of {sum(grade['wines'] for grade in grades)} wines have quality {best['quality']}"


graph = TaskGraphBuilder("wine_grades")
grades = graph.sql(
    "SELECT quality, count(*) AS wines FROM read_csv(?) WHERE alcohol >= ? GROUP BY quality ORDER BY quality",
    parameters=[graph.input("files", str(DAILY_FILES.resolve())), graph.input("least_alcohol", 0.0)],
    result_format="json",
    name="grades",
)
verdict = graph.udf(commonest_grade, args(grades))

if __name__ == "__main__":
    print(execute(graph).node(verdict).result())
    register(graph)
