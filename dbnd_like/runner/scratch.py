"""The files that exist only while one task runs: copies of its inputs, and the outputs that it writes."""

from __future__ import annotations

import os

from dbnd_like.params import convert, hints
from dbnd_like.params.hints import Kind
from dbnd_like.params.signature import Param
from dbnd_like.store.blobs import Blobs, remove_tree
from dbnd_like.store.stored import Stored
from targets import Target


class Scratch:
    __slots__ = ("_blobs", "copies", "folder")

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self.copies: dict[str, Stored] = {}  # what each of its paths holds
        self.folder = ""  # until one is needed

    def new_folder(self) -> str:
        self.folder = self.folder or self._blobs.scratch()
        folder = os.path.join(self.folder, os.urandom(4).hex())
        os.makedirs(folder)
        return folder

    def remove(self) -> None:
        if self.folder:
            remove_tree(self.folder)


def as_path(path: str, param: Param) -> object:
    """In the type that the parameter asks for."""
    if hints.is_subclass(param.hint, Target):
        return Target([path], param.config)
    return convert.as_path(path, param.hint if param.kind is Kind.PATH else os.PathLike)
