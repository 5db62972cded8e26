"""The JSON that the catalogue holds for entities and edits. Released projects hold these keys, so none may change."""

from __future__ import annotations

from typing import Literal, TypedDict

from dbnd_like.store.preview import Preview

EditSource = Literal["default", "write", "job", "outside"]
Homes = dict[str, str]  # a project module -> the folder that it is imported from, or the file of a script


class FunctionReference(TypedDict):
    module: str
    qualname: str
    is_named: bool  # whether those two lead to it, as they do not for a lambda
    config: str  # what it was configured for, in words
    homes: Homes


class PickledProperties(TypedDict):
    pickle: str  # in base 64
    homes: Homes


class TableFields(TypedDict):
    name: str
    database: str | None
    connection: str | None
    env: str | None
    schema: str | None


class EditFields(TypedDict, total=False):
    time: float
    source: EditSource
    comment: str
    # Of the value:
    text: str
    preview: Preview | None
    digest: str | None
    default: str | None  # the digest of the default data that was written
    # Of the file or table, as the edit left it:
    stamp: str
    checksum: str
    # If a job wrote it:
    job_id: str
    task: str
    run_id: str


class Basis(TypedDict):
    """What a computed node came from, as that was when it was last submitted."""

    made: str | None  # the node's own, when this was noted
    inputs: dict[str, str]  # the id of a node -> its mark
    files: list[list[str]]  # kind, path, state and stamp
    code: dict[str, dict[str, str]]  # file -> global name -> digest
    variables: dict[str, str]  # the name of an environment variable -> its state
    libraries: dict[str, dict[str, str]]  # package -> distribution -> version
    python: str  # a digest of where those are installed


class EntityFields(TypedDict, total=False):
    name: str | None
    properties: PickledProperties | None
    failure: str | None  # of the last submission of a scenario, or of the last that was to compute a node
    # Of a scenario, pipeline or task:
    nodes: dict[str, str]  # label -> id
    function: FunctionReference
    input: list[str]
    output: list[str]
    creation_date: str
    comparators: dict[str, list[FunctionReference]]
    results: dict[str, str]  # what a pipeline returns -> the id of its node
    # Of a cycle:
    frequency: str
    start_date: str
    end_date: str
    primary: str | None
    # Of a data node, from its config:
    scope: str
    storage_type: str
    file: str
    default_path: list[str]
    table: TableFields | None  # in a database of the user's
    cacheable: bool
    validity_period: float | None
    homes: Homes
    configured: EntityFields  # all those, as the config last gave them
    # Of a data node, from its use:
    created: float
    made: str | None  # identifies the computation that gave its value
    basis: Basis
    value_homes: Homes
    text_columns: list[str]
    date_columns: list[str]
    start_seen: EditFields  # the time and checksum of the URL or table that it starts from
