"""The smallest task: a path goes in, and the function gets a DataFrame.

dbnd run prepare_data --set data=examples/data/wine/2026-03-01.csv
"""

from pandas import DataFrame

from dbnd_like import task


@task
def prepare_data(data: DataFrame) -> DataFrame:
    """Drop incomplete and repeated rows."""
    return data.dropna().drop_duplicates(ignore_index=True)
