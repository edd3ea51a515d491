"""A digest of the code that a stage runs, blind to comments, docstrings and layout."""

import ast
from functools import cache
from pathlib import Path

from lim.store.paths import PACKAGE, WORKFLOW, digest

# These modules decide which settings a job gets, where it writes and what it says, never what it
# computes. Leaving them out lets a new key or message keep every stored run.
_PLUMBING = (
    "lim.config",
    "lim.errors",
    "lim.progress",
    "lim.registry",
    "lim.store",
)


@cache
def code_digest(stage: str, modules: tuple[str, ...] = ()) -> str:
    """Digest a stage's script, the `modules` that it loads by name, and all of lim that these import."""
    return digest({name: _read(path)[0] for name, path in stage_files(stage, modules).items()})


def stage_files(stage: str, modules: tuple[str, ...] = ()) -> dict[str, Path]:
    """The files that `code_digest` covers, by module name."""
    files = {"script": script_path(stage)}
    waiting = [*_read(files["script"])[1], *modules]
    while waiting:
        name = waiting.pop()
        if name not in files and ".".join(name.split(".")[:2]) not in _PLUMBING and (path := locate(name)):
            files[name] = path
            waiting.extend(_read(path)[1])
    return files


def script_path(stage: str) -> Path:
    return WORKFLOW / "workflow" / "scripts" / f"{stage}.py"


def stage_summary(stage: str) -> str:
    """The first line of the docstring of a stage's script."""
    return (ast.get_docstring(ast.parse(script_path(stage).read_bytes())) or "").partition("\n")[0]


@cache
def locate(module: str) -> Path | None:
    path = PACKAGE.parent.joinpath(*module.split("."))
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


@cache
def _read(path: Path) -> tuple[str, tuple[str, ...]]:
    """A file's digest, and the names inside lim that it imports."""
    imports: list[str] = []
    return digest(_canonical(ast.parse(path.read_bytes()), imports)), tuple(imports)


def _canonical(node: object, imports: list[str]) -> object:
    """A syntax tree as JSON. Empty fields are left out, because new Python versions add them."""
    if isinstance(node, list):
        return [_canonical(item, imports) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.Import):
        imports.extend(alias.name for alias in node.names if alias.name.startswith("lim."))
    elif isinstance(node, ast.ImportFrom) and node.module and node.module.split(".")[0] == "lim":
        imports.extend(name for name in [node.module] if name != "lim")
        imports.extend(f"{node.module}.{alias.name}" for alias in node.names)
    fields = {name: _canonical(value, imports) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return [type(node).__name__, fields]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
