"""The catalogue's tables of runs. `dbnd_like.history` gives their rows a meaning.

A run is one row of `runs` and several of `run_parts`: its graph, batches of jobs, and its results. A later entry for
a job replaces an earlier one. What is bulky about a job is a row of `details`, shared by all the runs that reuse it.
"""

GRAPH, JOBS, RESULTS = "graph", "jobs", "results"  # the kinds of part
ABOUT = "about"  # one that few runs have: the last fields of a RunSummary, by name
TRIALS = "trials"  # one that only a run with metrics has: a TrialsPart


def run_lock(run_id: str) -> str:
    """The lock that a run holds for as long as it lives."""
    return f"run {run_id}"
