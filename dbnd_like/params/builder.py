"""`parameter` and `output`: immutable builders that chain in any order."""

from __future__ import annotations

from typing import Any

from dbnd_like.errors import UsageError, suggestion
from targets import formats
from targets.target_config import TargetConfig


class _Missing:
    def __repr__(self) -> str:
        return "MISSING"

    def __reduce__(self) -> str:
        return "MISSING"


MISSING: Any = _Missing()


class Builder:
    """Steps return `Any`, so that a builder type-checks as the default of any argument."""

    __slots__ = ("_config", "_fields")

    def __init__(self, fields: dict[str, Any], config: TargetConfig | None = None) -> None:
        self._fields = fields
        self._config = config or TargetConfig()

    def __getitem__(self, hint: object) -> Any:
        return self._with(hint=hint)

    def __call__(
        self,
        *,
        description: str = MISSING,
        significant: bool = MISSING,
        secret: bool = MISSING,
        default: object = MISSING,
    ) -> Any:
        given = {"description": description, "significant": significant, "secret": secret, "default": default}
        return self._with(**{name: value for name, value in given.items() if value is not MISSING})

    def value(self, value: object) -> Any:
        """The default, whose type also stands in for a missing hint."""
        return self._with(default=value)

    def default(self, value: object) -> Any:
        return self._with(default=value)

    @property
    def folder(self) -> Any:
        return self._with(folder=True)

    @property
    def overwrite(self) -> Any:
        """An export under `outputs/` replaces its file even if that was edited."""
        return self._with(overwrite=True)

    def load_options(self, format: str, **options: object) -> Any:
        return self._configured(TargetConfig(load_options={_format_name(format): options}))

    def save_options(self, format: str, **options: object) -> Any:
        return self._configured(TargetConfig(save_options={_format_name(format): options}))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if (config := formats.named(name)) is None:
            steps = ["value", "default", "folder", "overwrite", "load_options", "save_options", *formats.format_names()]
            raise AttributeError(f"{name!r} is not a format or a builder step. {suggestion(name, steps)}")
        return self._configured(config)

    def __reduce__(self) -> tuple[Any, ...]:
        return Builder, (self._fields, self._config)

    def __fingerprint__(self) -> Any:
        return self._fields.get("default", MISSING) if self._fields.get("significant", True) else None

    def __repr__(self) -> str:
        return "output" if self._fields.get("is_output") else "parameter"

    def _with(self, **fields: object) -> Builder:
        return Builder({**self._fields, **fields}, self._config)

    def _configured(self, config: TargetConfig) -> Builder:
        return Builder(self._fields, self._config.overridden_by(config))


def combine(builders: list[Builder]) -> tuple[dict[str, Any], TargetConfig]:
    """What several builders say together; later ones win."""
    fields: dict[str, object] = {}
    config = TargetConfig()
    for builder in builders:
        fields.update(builder._fields)
        config = config.overridden_by(builder._config)
    return fields, config


def _format_name(format: str) -> str:
    config = formats.named(format)
    if config is None or config.format is None:
        raise UsageError(f"{format!r} is not a format. {suggestion(format, formats.format_names())}")
    return config.format


parameter = Builder({})
output = Builder({"is_output": True})
