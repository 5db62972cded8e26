"""Writing runs and reading them back. Users get past runs from here: `load_run`, `runs`, `metric`, `trials`."""

from typing import TYPE_CHECKING

__all__ = ["PastRun", "PastTask", "load_run", "metric", "runs", "trials"]

# They are imported on first use, since every run imports this package to write, and few to read.
if TYPE_CHECKING:
    from dbnd_like.history.past import PastRun, PastTask, load_run, metric, runs, trials
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'dbnd_like.history' has no attribute {name!r}")
        from dbnd_like.history import past

        return getattr(past, name)

    def __dir__():
        return [*globals(), *__all__]
