"""`@task` and `@pipeline`."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import date
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, overload

from dbnd_like.errors import UsageError
from dbnd_like.graph.task_options import Options, checked
from dbnd_like.params.builder import MISSING, Builder
from dbnd_like.params.signature import TARGET_DATE, Signature
from dbnd_like.project import origins
from dbnd_like.project.garbage import importing
from targets.annotations import annotations_of

if TYPE_CHECKING:
    import os

    from dbnd_like.api.results import Run

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

CALL_KEYWORDS = ("task_name", "task_version", TARGET_DATE)


class Recorder(Protocol):
    """What a call needs of the graph. `graph.building.current_graph` gives all of it."""

    def add(self, definition: Definition[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any: ...


# The graph that a pipeline's body is wiring; None everywhere else, where calls are plain.
wiring: ContextVar[Recorder | None] = ContextVar("wiring", default=None)
defined_names: set[str] = set()  # of all tasks and pipelines in this process, also those of notebooks and libraries


class Definition(Generic[P, R_co]):
    """A decorated function."""

    __name__: str
    __qualname__: str
    folders: tuple[str, ...] = ()  # where a flow looks for connections.yml, before the project's root

    def __init__(self, func: Callable[P, R_co], settings: Mapping[str, Any], enclosing: dict[str, Any] | None = None):
        if not callable(func) or isinstance(func, Definition):
            raise UsageError(
                f"cannot decorate {func!r}. Put one @task or @pipeline on a function, with options by name."
            )
        functools.update_wrapper(self, func, updated=())
        self.func = func
        self.name: str = getattr(func, "__name__", None) or getattr(func, "func", type(func)).__name__
        defined_names.add(self.name)
        self._settings = settings
        self._enclosing = enclosing or {}
        self._builders = {name: value for name, value in settings.items() if isinstance(value, Builder)}
        options = {name: value for name, value in settings.items() if name not in self._builders}
        if "result" in self._builders and "result" not in _argument_names(func):
            options["result"] = self._builders.pop("result")
        self.options = Options(**{option: checked(self.name, option, value) for option, value in options.items()})

    @functools.cached_property
    def signature(self) -> Signature:
        # Read on first use, when the names in its hints have all been defined.
        return Signature(self.name, self.func, self._builders, self.options.result, self._enclosing)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co:
        graph = wiring.get()
        if graph is not None:
            return graph.add(self, args, kwargs)  # type: ignore[no-any-return]
        signature = self.signature
        for keyword in CALL_KEYWORDS:
            if keyword in kwargs and keyword not in signature.params:
                del kwargs[keyword]
        if TARGET_DATE in signature.params or signature.builder_defaults:
            self._fill_defaults(signature.positional[: len(args)], kwargs)
        return self.func(*args, **kwargs)

    def _fill_defaults(self, by_position: list[str], kwargs: dict[str, Any]) -> None:
        defaults = dict(self.signature.builder_defaults)
        if TARGET_DATE in self.signature.params and self.signature.params[TARGET_DATE].default is MISSING:
            defaults[TARGET_DATE] = date.today()
        for name, default in defaults.items():
            if name not in by_position and kwargs.setdefault(name, default) is MISSING:
                raise TypeError(f"{self.name}() is missing the argument {name!r}")

    def task(self, /, *args: Any, **kwargs: Any) -> Invocation:
        """This function with its arguments, ready to run. Paths and text are converted by the hints."""
        return Invocation(self, args, kwargs)

    def dbnd_run(self, /, *args: Any, **kwargs: Any) -> Run:
        return self.task(*args, **kwargs).run()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else type(self)(self.func.__get__(instance), self._settings, self._enclosing)

    def __fingerprint__(self) -> object:
        return self.func, self._builders

    def __reduce__(self) -> tuple[object, ...]:
        module, qualname = self.__module__, getattr(self, "__qualname__", "")
        if module != "__main__" and getattr(sys.modules.get(module), qualname, None) is self:
            return origins.find_object, (module, qualname)
        is_named = getattr(sys.modules.get(module), qualname, None) is self and isinstance(self.func, FunctionType)
        func = self._named_func if is_named else self.func
        settings = {name: one for name, one in self._settings.items() if name != "on_failure"}
        return _rebuilt, (type(self), func, qualname, settings, self._enclosing)  # no worker calls on_failure

    @functools.cached_property
    def _named_func(self) -> Any:
        """A twin of a script's function that `pickle` can find, since its own name now leads to this object."""
        return copy_of(self.func, qualname=f"{self.__qualname__}._named_func")

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.name}>"


class Task(Definition[P, R_co]):
    """A function whose inputs are loaded, and whose results are kept."""

    why_uncached: str = "cache=False"  # a front end that sets the option for its user words the reason itself
    way_to_reuse: str = ""  # and what its user can do about that

    @staticmethod
    def named(name: str, func: Callable[..., Any], **settings: Any) -> Task[..., Any]:
        """A task of ours that reports call by another name than its function's."""
        made: Task[..., Any] = Task(func, settings)
        made.name = name
        return made


class Pipeline(Definition[P, R_co]):
    """A function that wires tasks."""

    def __init__(self, func: Callable[P, R_co], settings: Mapping[str, Any], enclosing: dict[str, Any] | None = None):
        super().__init__(func, settings, enclosing)
        if unused := [option for option in settings if option not in ("result", "on_failure", *self._builders)]:
            raise UsageError(f"{self.name} is a pipeline, so {unused[0]}= would do nothing. Give it to its tasks.")

    def _repr_html_(self) -> str | None:
        return self.task()._repr_html_()


class Invocation:
    """A task or pipeline with its arguments."""

    def __init__(self, definition: Definition[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.definition = definition
        self.args = args
        self.kwargs = kwargs
        graph = wiring.get()
        # In a pipeline's body it is wired at once, like a call.
        self.result: Any = graph.add(definition, args, kwargs) if graph is not None else None

    def run(
        self,
        *,
        jobs: int | None = None,
        executor: str | None = None,
        force: bool | str | list[str] = False,
        keep: str | list[str] | None = None,
        until: str | None = None,
        set: Mapping[str, Any] | None = None,
        store: str | os.PathLike[str] | None = None,
        **more: Any,
    ) -> Run:
        """Run, and wait for the end. Raises RunError on failure.

        `force` is True for all tasks, or names some. `keep` names tasks whose stored results stand despite an edit.
        `until` names the task whose result is wanted: only what that needs is run. `env` is as `--env`.
        """
        with importing():
            from dbnd_like.api import run

        return run(
            self, jobs=jobs, executor=executor, force=force, keep=keep or (), until=until, set=set, store=store, **more
        )

    dbnd_run = run

    def _repr_html_(self) -> str | None:
        from dbnd_like.reports.notebook import invocation_html

        return invocation_html(self)

    def __repr__(self) -> str:
        return f"<{self.definition.name}, ready to run>"


def copy_of(func: Any, *, qualname: str = "", closure: Any = None) -> Any:
    made = FunctionType(func.__code__, func.__globals__, func.__name__, func.__defaults__, closure or func.__closure__)
    made.__kwdefaults__, made.__annotations__, made.__doc__ = func.__kwdefaults__, annotations_of(func), func.__doc__
    made.__module__, made.__qualname__ = func.__module__, qualname or func.__qualname__
    made.__dict__.update(func.__dict__)
    return made


def _rebuilt(
    cls: type[Definition[P, R]],
    func: Callable[P, R],
    qualname: str,
    settings: Mapping[str, Any],
    enclosing: dict[str, Any],
) -> Definition[P, R]:
    made = cls(func, settings, enclosing)
    made.__qualname__ = qualname
    return made


def _argument_names(func: object) -> tuple[str, ...]:
    code = getattr(func, "__code__", None)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()


def _decorate(cls: type[Definition[..., Any]], func: Any, settings: dict[str, Any]) -> Any:
    def decorate(func: Any, depth: int = 1) -> Any:
        # Hints kept as text may name locals of the function around the definition, which are gone by the first use.
        frame = sys._getframe(depth)
        enclosing = {}
        if frame.f_locals is not frame.f_globals:
            texts = " ".join(hint for hint in annotations_of(func).values() if isinstance(hint, str))
            enclosing = {name: frame.f_locals[name] for name in re.findall(r"\w+", texts) if name in frame.f_locals}
        return cls(func, settings, enclosing)

    return decorate if func is None else decorate(func, 3)


@overload
def task(func: Callable[P, R], /, **settings: Any) -> Task[P, R]: ...
@overload
def task(**settings: Any) -> Callable[[Callable[P, R]], Task[P, R]]: ...
def task(func: object = None, /, **settings: Any) -> Any:
    """Make a function a task.

    Options, such as `cache`, `retries` and `timeout`, are the fields of `task_options.Options`.
    `NAME=parameter...` or `NAME=output...` configures the argument of that name.
    """
    return _decorate(Task, func, settings)


@overload
def pipeline(func: Callable[P, R], /, **settings: Any) -> Pipeline[P, R]: ...
@overload
def pipeline(**settings: Any) -> Callable[[Callable[P, R]], Pipeline[P, R]]: ...
def pipeline(func: object = None, /, **settings: Any) -> Any:
    """Make a function a pipeline: its body calls tasks, and gets nodes in place of their results."""
    return _decorate(Pipeline, func, settings)
