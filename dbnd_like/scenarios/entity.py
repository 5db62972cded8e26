"""What all entities share. An entity is a handle: its attributes are read from the catalogue when asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from dbnd_like.errors import suggestion
from dbnd_like.scenarios import pickling
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow


class Entity:
    def __init__(self, catalogue: EntityCatalogue, row: EntityRow) -> None:
        vars(self).update(_catalogue=catalogue, id=row.id, config_id=row.config_id, parent_id=row.parent_id)

    _catalogue: EntityCatalogue
    id: str
    config_id: str
    parent_id: str | None

    @property
    def _row(self) -> EntityRow:
        return self._catalogue.row(self.id)

    @property
    def name(self) -> str:
        return self._row.fields.get("name") or self.config_id

    @name.setter
    def name(self, name: str) -> None:
        self._catalogue.update(self.id, name=str(name))

    @property
    def properties(self) -> dict[str, Any]:
        """The config's further arguments. A change to this dict is stored."""
        return _Properties(self)

    def _members(self) -> Mapping[str, Entity]:
        """What is reached as an attribute, besides properties."""
        return {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        members = self._members()
        if name in members:
            return members[name]
        if several := [key for key in members if key.endswith(f".{name}")]:
            raise AttributeError(f"each pipeline of {self.config_id} has its own {name!r}. Use {' or '.join(several)}.")
        properties = self.properties
        if name in properties:
            return properties[name]
        raise AttributeError(f"{self.config_id} has no {name!r}. {suggestion(name, [*members, *properties])}")

    def __setattr__(self, name: str, value: object) -> None:
        if getattr(getattr(type(self), name, None), "fset", None) is None:
            advice = f"Use .{name}.write(value)." if name in self._members() else "Keep it in .properties."
            raise AttributeError(f"cannot set {name!r} of {self.config_id}. {advice}")
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *filter(str.isidentifier, self._members())]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entity) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"


class Computed(Entity):
    """A data node, or what has some."""

    @property
    def stale_reasons(self) -> list[str]:
        """What has changed since its results were computed, and whether their last submission failed."""
        from dbnd_like.scenarios.staleness import Staleness, notice_changes

        notice_changes(self._catalogue, self._row)
        return Staleness(self._catalogue).of(self._row)

    @property
    def is_stale(self) -> bool:
        return bool(self.stale_reasons)


def _stored(change: Callable[..., object]) -> Any:
    def method(self: _Properties, *args: object, **kwargs: object) -> Any:
        entity = self._entity
        with entity._catalogue.writing():
            self._load()
            outcome = change(self, *args, **kwargs)
            entity._catalogue.update(entity.id, properties=pickling.packed(self, entity.id, entity._catalogue.project))
        return outcome

    return method


class _Properties(dict[str, Any]):
    def __init__(self, entity: Entity) -> None:
        self._entity = entity
        self._load()

    def _load(self) -> None:
        dict.clear(self)
        dict.update(
            self, pickling.unpacked(self._entity._row.fields.get("properties"), self._entity._catalogue.project)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)

    __setitem__ = _stored(dict.__setitem__)
    __delitem__ = _stored(dict.__delitem__)
    __ior__ = _stored(dict.__ior__)
    clear = _stored(dict.clear)
    pop = _stored(dict.pop)
    popitem = _stored(dict.popitem)
    setdefault = _stored(dict.setdefault)
    update = _stored(dict.update)
