"""A digest of the definitions that a job can reach, wherever they lie. docs/architecture.md has the rules."""

import ast
import copy
import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from lim.registry import PLUGIN_PACKAGE, PLUGINS, bound_names
from lim.store.paths import PACKAGE, WORKFLOW, digest
from lim.store.syntax import Essence

#: These decide where a job writes and what it says, never what it computes. Only their names count.
PLUMBING = ("lim.config.base", "lim.errors", "lim.progress", "lim.registry", "lim.store")
#: The tables in this module have an entry for each family of pretrained models, which counts for that family alone.
_BY_FAMILY = "lim.models.families"
SCRIPTS = "workflow.scripts"


@dataclass(frozen=True)
class Code:
    #: By the `model_type` of the job's model, where that makes a difference; under "" for any other.
    digests: dict[str, str]
    #: The modules that it loads.
    modules: frozenset[str]

    def of(self, family: str = "") -> str:
        return self.digests.get(family, self.digests[""])

    @property
    def plugin_files(self) -> list[Path]:
        """The plugins among the modules, and their helpers."""
        return sorted(_module(name).path for name in self.modules if name.startswith(f"{PLUGIN_PACKAGE}."))


def code(*roots: str) -> Code:
    """The code that these dotted names can reach. A module stands for all that it defines."""
    collecting = gc.isenabled()
    gc.disable()  # syntax trees are many small objects that all stay, and searching them for garbage doubles the time
    try:
        return _code(roots, tuple(PLUGINS.items()))
    finally:
        if collecting:
            gc.enable()


def summary(module: str) -> str:
    """The first line of a module's docstring, without importing it."""
    return (ast.get_docstring(_module(module).tree) or "").partition("\n")[0]


def locate(module: str) -> Path | None:
    """The file of one of lim's modules or scripts, or of a plugin or its helper."""
    top, *rest = module.split(".")
    if top == PLUGIN_PACKAGE and len(rest) > 1 and rest[0] in PLUGINS:
        return _source(PLUGINS[rest[0]].absolute().parent, *rest[1:])
    return _source(PACKAGE, *rest) if top == "lim" else _source(WORKFLOW, top, *rest) if top == "workflow" else None


@cache
def _source(folder: Path, *parts: str) -> Path | None:
    path = folder.joinpath(*parts)
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


@dataclass(eq=False)
class _Definition:
    module: "_Module"
    statements: Sequence[ast.AST]
    #: Methods and fields that count only where reached code has their name.
    members: dict[str, "_Definition"] = field(default_factory=dict)
    #: The digests of a table's entries, by family.
    entries: dict[str, str] = field(default_factory=dict)

    @cached_property
    def essence(self) -> Essence:
        return Essence(self.statements, self.module.names, self.module.imported)

    @cached_property
    def uses(self) -> list["_Definition | str"]:
        return [found for name in self.essence.uses for found in _resolve(name)]


class _Module:
    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path
        self.tree = ast.parse(path.read_bytes(), path)
        self.names: dict[str, list[str]] = {}
        self.loads = [name.rpartition(".")[0]]
        self._effects: list[ast.stmt] = []
        statements: dict[str, list[ast.stmt]] = {}
        for statement in self.tree.body:
            self._read(statement, statements)
        self.defined = {bound: self._define(own) for bound, own in statements.items()}
        #: What importing the module does besides defining names.
        self.effects = [_Definition(self, self._effects)] if self._effects else []

    def imported(self, statement: ast.Import | ast.ImportFrom) -> dict[str, str]:
        """The dotted name behind each name that an import binds."""
        if isinstance(statement, ast.Import):
            pairs = ((a.asname, a.name) if a.asname else (a.name.partition(".")[0],) * 2 for a in statement.names)
            return {bound: self._absolute(meaning) for bound, meaning in pairs}
        source = self._absolute(statement.module or "", statement.level)
        if statement.names[0].name == "*":
            return {name: f"{source}.{name}" for name in (_module(source).names if locate(source) else ())}
        return {alias.asname or alias.name: f"{source}.{alias.name}" for alias in statement.names}

    def _absolute(self, name: str, level: int = 0) -> str:
        parts = [*self.name.split("."), *[""] * (self.path.stem == "__init__")]
        if level:
            return ".".join(filter(None, [*parts[:-level], name]))
        beside = f"{'.'.join(parts[:2])}.{name}"
        if parts[0] != PLUGIN_PACKAGE or name.partition(".")[0] == "lim":
            return name
        return (
            beside if locate(beside) or any(PLUGINS[parts[1]].parent.joinpath(*name.split(".")).glob("*.py")) else name
        )

    def _read(self, statement: ast.stmt, statements: dict[str, list[ast.stmt]]) -> None:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for bound, meaning in self.imported(statement).items():
                self.names.setdefault(bound, []).append(meaning)
                self.loads += [meaning, meaning.rpartition(".")[0]]
            self.loads += [self._absolute(a.name) for a in statement.names if isinstance(statement, ast.Import)]
        elif names := bound_names(statement):
            for bound in names:
                statements.setdefault(bound, []).append(statement)
                self.names[bound] = list(dict.fromkeys([f"{self.name}.{bound}", *self.names.get(bound, ())]))
            if any(map(self._is_own, getattr(statement, "decorator_list", ()))):  # it may enter a table, unnamed
                self._effects.append(statement)
        elif isinstance(statement, ast.If) and ast.unparse(statement.test).endswith("TYPE_CHECKING"):
            pass
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            self._effects.append(statement)
            for inner in ast.walk(statement):
                if isinstance(inner, ast.Import | ast.ImportFrom):
                    self._read(inner, statements)

    def _is_own(self, decorator: ast.expr) -> bool:
        first = ast.unparse(decorator).partition("(")[0].partition(".")[0]
        return any(meaning.startswith(("lim.", PLUGIN_PACKAGE)) for meaning in self.names.get(first, ()))

    def _define(self, statements: list[ast.stmt]) -> _Definition:
        match statements:
            case [ast.ClassDef() as whole] if self._is_shared(whole):
                members: dict[str, list[ast.stmt]] = {}
                (bare := copy.copy(whole)).body = []
                for part in whole.body:
                    optional = isinstance(part, ast.FunctionDef) or self.name.startswith("lim.config.")
                    names = [name for name in bound_names(part) if optional and not name.startswith("__")]
                    (members.setdefault(names[0], []) if names else bare.body).append(part)
                return _Definition(self, [bare], {name: _Definition(self, own) for name, own in members.items()})
            case [ast.Assign(value=table) | ast.AnnAssign(value=table)] if self.name == _BY_FAMILY:
                if entries := _entries(table):
                    digests = {key: Essence([entry], {}, self.imported).digest for key, entry in entries.items()}
                    return _Definition(self, [], entries=digests)
        return _Definition(self, statements)

    def _is_shared(self, defined: ast.ClassDef) -> bool:
        """Whether many stages each use a part of this class, and no library calls its methods unseen."""
        return self.name.startswith("lim.config.") or (self.name.startswith("lim.backends.") and not defined.bases)


def _entries(table: Any) -> dict[str, ast.AST]:
    """A dictionary or a tuple that is written out with literal keys; any other value counts as a whole."""
    keys: Any = table.keys if isinstance(table, ast.Dict) else getattr(table, "elts", [])
    values = getattr(table, "values", keys)
    literal = all(isinstance(key, ast.Constant) for key in keys)
    return {key.value: value for key, value in zip(keys, values, strict=True)} if keys and literal else {}


def _module(name: str) -> _Module:
    return _parsed(name, locate(name))


_parsed = cache(_Module)


def _is_plumbing(name: str) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in PLUMBING)


def _resolve(name: str) -> Iterator[_Definition | str]:
    """The definitions behind a dotted name, and what is left of it. A library's name is left whole."""
    parts = name.split(".")
    end = next((end for end in range(len(parts), 0, -1) if locate(".".join(parts[:end]))), 0)
    if not end or _is_plumbing(name):
        yield ".".join(parts[end:])
        return
    module, (first, *rest) = _module(".".join(parts[:end])), parts[end:] or [""]
    if not first:
        yield from (module.defined[name] for name in sorted(module.defined))
    elif first in module.names:
        for meaning in module.names[first]:
            if meaning == f"{module.name}.{first}" and first in module.defined:
                yield from (module.defined[first], ".".join(rest))
            else:
                yield from _resolve(".".join([meaning, *rest]))
    else:  # defined inside an `if` or a `try`, which counts as an effect
        yield from module.effects
        yield first


@cache
def _code(roots: tuple[str, ...], _plugins: object) -> Code:
    numbers: dict[_Definition, int] = {}
    modules: dict[str, _Module] = {}
    words: set[str] = set()

    def load(name: str) -> None:
        if name not in modules and locate(name) and not _is_plumbing(name):
            modules[name] = _module(name)
            for other in modules[name].loads:
                load(other)

    waiting = [found for root in roots for found in _resolve(root)]
    while waiting:
        for definition in waiting:  # grows as it is read
            if isinstance(definition, _Definition) and definition not in numbers:
                numbers[definition] = len(numbers)
                words |= definition.essence.words
                waiting += definition.uses
                load(definition.module.name)
        named = [owner.members[name] for owner in numbers for name in sorted(owner.members.keys() & words)]
        effects = sorted((one for module in modules.values() for one in module.effects), key=lambda e: e.essence.digest)
        waiting = [definition for definition in (*named, *effects) if definition not in numbers]
    # Definitions refer to each other by their place in this walk, which no move between files changes.
    graph = [
        [one.essence.digest, *(use if isinstance(use, str) else numbers[use] for use in one.uses)] for one in numbers
    ]
    tables, whole = [one.entries for one in numbers if one.entries], digest(graph)
    digests = {family: digest([whole, [t.get(family) for t in tables]]) for table in tables for family in table}
    return Code({"": whole, **digests}, frozenset(modules))
