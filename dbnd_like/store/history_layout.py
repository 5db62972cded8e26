"""What the writer and the readers of the history agree on.

A run is one row of `runs` and several of `run_parts`: its graph, batches of jobs, and its results. A later entry for
a job replaces an earlier one. What is bulky about a job is a row of `details`, shared by all the runs that reuse it.
"""

GRAPH, JOBS, RESULTS = "graph", "jobs", "results"


def run_lock(run_id: str) -> str:
    """The lock that a run holds for as long as it lives."""
    return f"run {run_id}"
