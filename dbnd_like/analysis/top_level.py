"""The global names that a statement at the top level of a module reads, binds and changes."""

from __future__ import annotations

import ast
import symtable
from collections.abc import Mapping
from functools import cached_property
from types import FunctionType, ModuleType

from dbnd_like.analysis import trees
from dbnd_like.analysis.changes import ASSIGNED, actions


class TopLevel:
    def __init__(self, node: ast.stmt) -> None:
        self.node = node
        self.nodes = trees.walk(node)

    @cached_property
    def _scopes(self) -> list[symtable.SymbolTable]:
        """The module's first, then those of its functions and classes."""
        scopes = [symtable.symtable(ast.unparse(self.node), "", "exec")]
        for scope in scopes:  # it grows meanwhile
            scopes += scope.get_children()
        return scopes

    @cached_property
    def reads(self) -> set[str]:
        """With those in the bodies of functions. A class body may read a global that it then assigns to."""
        return {
            symbol.get_name()
            for scope in self._scopes
            for symbol in scope.get_symbols()
            if symbol.is_referenced() and (symbol.is_global() or not isinstance(scope, symtable.Function))
        }

    @cached_property
    def binds(self) -> set[str]:
        symbols = self._scopes[0].get_symbols()
        return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}

    @cached_property
    def called(self) -> set[str]:
        """What it calls by a bare name."""
        return {one.func.id for one in self.nodes if isinstance(one, ast.Call) and isinstance(one.func, ast.Name)}

    @cached_property
    def attributes(self) -> set[str]:
        return {one.attr for one in self.nodes if isinstance(one, ast.Attribute)}

    def changes(self, namespace: Mapping[str, object]) -> set[str]:
        """What it, or a call of what it defines, assigns to or calls a method of for the effect."""
        found = set()
        for name, *steps in (action.split(".") for action in actions(self.nodes)):
            owner = namespace.get(name)
            is_inert = isinstance(owner, ModuleType | FunctionType | type) or type(owner).__module__ == "logging"
            if steps and (steps[-1] == ASSIGNED or not (is_inert or steps[-1].startswith("to_"))):
                found.add(name)
        symbols = [symbol for scope in self._scopes for symbol in scope.get_symbols() if symbol.is_declared_global()]
        return (found & self.reads) | {one.get_name() for one in symbols if one.is_assigned() or one.is_imported()}
