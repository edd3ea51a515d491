"""Tasks, model families and instruments by name. A new one is a module and a line here, or a plugin.

Modules are named by string, so that planning imports no torch.
"""

import ast
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType

from lim.errors import LimError, unknown

#: See `lim.tasks.trials` for what a task's module holds.
TASKS = {
    "free_recall": "lim.tasks.free_recall",
    "running_span": "lim.tasks.running_span",
    "combined": "lim.tasks.combined",
    "completion_uniform": "lim.tasks.completion_uniform",
    "completion_recency": "lim.tasks.completion_recency",
    "completion_combined": "lim.tasks.completion_combined",
    "mixed": "lim.tasks.mixed",
    "completion_demand": "lim.tasks.completion_demand",
}

#: A family's module holds its class, `MODEL`, and `build(shape, vocabulary, context)`.
#: That of `pretrained` has `start` in place of `build`.
FAMILIES = {
    "gpt2": "lim.models.scratch.gpt2",
    "llama": "lim.models.scratch.llama",
    "mamba": "lim.models.scratch.mamba",
    "pretrained": "lim.training.pretrained",
    "rnn": "lim.models.scratch.rnn",
    "t5": "lim.models.scratch.t5",
    "variant": "lim.models.scratch.variant",
}

#: The families that read prompt and response as one sequence. Sinks are measured in those that have attention.
DECODER_ONLY = ("gpt2", "llama", "mamba", "pretrained", "variant")

#: Ways of measuring a pretrained model. See `lim.instruments.base` for what such a folder holds.
INSTRUMENTS = {
    "retrieval": "lim.instruments.retrieval",
    "recall": "lim.instruments.prompted_recall",
    "sinks": "lim.instruments.sinks",
    "profile": "lim.instruments.conductance",
    "anchored": "lim.instruments.conductance",
    "trace": "lim.instruments.trace",
}

#: What lim reads from an instrument's `run.py`, and from its `report.py`.
RUN_NAMES, REPORT_NAMES = ("NEEDS", "prepare", "run"), ("PARQUET", "tables", "summary", "figures")

#: The instruments that every audit runs, and whose commands are written out in `lim.cli`.
#: "anchored" is the profile under its second reading.
ALWAYS_AUDITED = ("retrieval", "recall", "sinks", "profile", "anchored", "trace")

#: A plugin `mine.py` is the module `lim_plugins.mine.mine`, so that each imports helpers from its own folder.
PLUGIN_PACKAGE = "lim_plugins"
#: The plugins in use: their files, the tables that each figure draws, and what is unusual about their families.
PLUGINS: dict[str, Path] = {}
FIGURES: dict[str, list[str]] = {}
_WITH_ENCODER: set[str] = set()
_WITHOUT_ATTENTION: set[str] = set()


def load_task(name: str) -> ModuleType:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return _load(name, TASKS[name])


def load_family(name: str) -> ModuleType:
    if name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return _load(name, FAMILIES[name])


def _load(name: str, module: str) -> ModuleType:
    try:
        return import_module(module)
    except (ImportError, SyntaxError) as error:  # a helper or a library that a plugin lacks
        if name not in PLUGINS:
            raise
        raise LimError(f"{PLUGINS[name]}: {str(error).replace(f'{PLUGIN_PACKAGE}.{name}.', '')}") from None


def load_instrument(name: str, part: str = "") -> ModuleType:
    """An instrument's package, or its module `run` or `report`."""
    if name not in INSTRUMENTS:
        raise unknown("instrument", name, INSTRUMENTS)
    return import_module(f"{INSTRUMENTS[name]}.{part}" if part else INSTRUMENTS[name])


def added_instruments() -> list[str]:
    return [name for name in INSTRUMENTS if name not in ALWAYS_AUDITED]


def is_flat(instrument: str) -> bool:
    """Whether its tables have names of their own in an audit. The others' lie in a folder with its name."""
    return instrument in ALWAYS_AUDITED and instrument != "anchored"


def is_decoder_only(family: str) -> bool:
    return family in DECODER_ONLY or (family in PLUGINS and family not in _WITH_ENCODER)


def may_have_sinks(family: str) -> bool:
    return is_decoder_only(family) and family not in ("mamba", *_WITHOUT_ATTENTION)


def plugin_module(name: str) -> str:
    return f"{PLUGIN_PACKAGE}.{name}.{name}"


def use_plugins(files: Iterable[str | Path]) -> None:
    """Register users' files under their stems, in place of any earlier plugins. They are read, but not yet run."""
    paths = list(dict.fromkeys(Path(file).expanduser() for file in files))
    for name in PLUGINS:
        for table in (TASKS, FAMILIES):
            if table.get(name) == plugin_module(name):
                del table[name]
    for module in [module for module in sys.modules if module.partition(".")[0] == PLUGIN_PACKAGE]:
        del sys.modules[module]
    for forgotten in (PLUGINS, FIGURES, _WITH_ENCODER, _WITHOUT_ATTENTION):
        forgotten.clear()
    for path in paths:
        _register(path)
        for package, folders in ((PLUGIN_PACKAGE, []), (f"{PLUGIN_PACKAGE}.{path.stem}", [path.absolute().parent])):
            sys.modules.setdefault(package, ModuleType(package)).__path__ = list(map(str, folders))
        sys.path.append(str(path.absolute().parent))


def _register(path: Path) -> None:
    name = path.stem
    if path.suffix != ".py" or not (name.isidentifier() and name.isascii()):
        raise LimError(f"plugins: {path} must be a Python file named with letters, digits and _")
    if name in (*PLUGINS, *TASKS, *FAMILIES):
        raise LimError(f"plugins: the name {name} is taken; rename {path}")
    try:
        body = ast.parse(path.read_bytes()).body
    except (OSError, SyntaxError) as error:
        raise LimError(f"plugins: {path}: {getattr(error, 'strerror', error)}") from None
    held = {name: statement for statement in body for name in bound_names(statement)}
    if {"ITEMS", "examples", "probes"} <= held.keys():
        TASKS[name] = plugin_module(name)
    elif {"MODEL", "build"} <= held.keys():
        FAMILIES[name] = plugin_module(name)
        if _flag(path, held, "ENCODER_DECODER", default=False):
            _WITH_ENCODER.add(name)
        if not _flag(path, held, "ATTENTION", default=True):
            _WITHOUT_ATTENTION.add(name)
    elif isinstance(draw := held.get("draw"), ast.FunctionDef):
        FIGURES[name] = [argument.arg for argument in (*draw.args.args, *draw.args.kwonlyargs)]
    else:
        raise LimError(
            f"plugins: {path} is neither a task (ITEMS, examples, probes), a family (MODEL, build) nor a figure (draw)"
        )
    PLUGINS[name] = path


def _flag(path: Path, held: dict[str, ast.stmt], name: str, default: bool) -> bool:
    """Planning must not import a family, so its flags are read from the source."""
    match held.get(name):
        case None:
            return default
        case ast.Assign(value=ast.Constant(value=bool(flag))) | ast.AnnAssign(value=ast.Constant(value=bool(flag))):
            return flag
    raise LimError(f"plugins: {path}: {name} must be written out as True or False")


def bound_names(statement: ast.stmt) -> list[str]:
    """The names that a definition, an assignment or an import gives a value."""
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name.partition(".")[0] for alias in aliases]
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign():
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            names = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
            return [node.id for node in names if isinstance(node.ctx, ast.Store)]
    return []
