"""Running instruments on models, for a command. `lim.instruments.rule` does the same for a rule."""

import gc
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from lim.api.arguments import Model, Place, Places, Tokenizer
from lim.api.output import Output
from lim.backends.base import Backend, Outline
from lim.config.base import Settings
from lim.config.profiles import WindowSettings
from lim.config.served import Served
from lim.errors import LimError
from lim.instruments.base import FAILED, Given, Measurement, Stored
from lim.plan.pretrained import distinct_labels
from lim.registry import INSTRUMENTS
from lim.store.paths import cache_folder
from lim.store.pieces import Pieces
from lim.texts.words import find_texts, read_words, require_words

Models = Sequence[tuple[Model, Tokenizer | Place | None]]


@dataclass(frozen=True)
class Loading:
    dtype: str
    device: str
    revision: str | None
    trust_remote_code: bool
    #: With it, the models are names at this server.
    served: Served | None = None


def serving(endpoint: str | None, tokenizer: object, **keys: Any) -> Served | None:
    """The server that a function's arguments describe, if any."""
    given = {name: value for name, value in keys.items() if value is not None}
    if isinstance(tokenizer, str | PathLike):
        given["tokenizer"] = fspath(tokenizer)
    if endpoint is None and given:
        raise LimError(f"{next(iter(given))}: is for a model behind a server, but no endpoint is given")
    return None if endpoint is None else Served.parse({"endpoint": endpoint, **given})


@dataclass(frozen=True)
class Part:
    settings: Settings
    given: Given = field(default_factory=Given)
    #: Whether it is left out, rather than refused, where it does not suit a model.
    optional: bool = False
    #: For one that is not a registered instrument's `run`.
    module: str | None = None


def read_texts(places: Places, windows: WindowSettings | None = None) -> tuple[dict[str, str], list[Path]]:
    """Each text's words, joined by spaces, and the files. Each must suit `windows`."""
    paths = find_texts([places] if isinstance(places, str | PathLike) else places)
    words = {name: read_words(path) for name, path in paths.items()}
    if windows:
        for name, path in paths.items():
            require_words(path, words[name], windows)
    return {name: " ".join(text) for name, text in words.items()}, list(paths.values())


@contextmanager
def measured(
    models: Models, parts: Mapping[str, Part], loading: Loading, output: Output | None
) -> Iterator[dict[str, list[Stored]]]:
    """Yield each part's run of each model. Until the block succeeds with nothing failed, a repeated call resumes."""
    outlines, load = backends(models, loading)
    checked = [_measurements(outline, parts) for outline in outlines]
    names = [] if loading.served else _fetched(models, loading, weights=True)  # not after the first model has run
    root = output.folder / ".unfinished" if output else cache_folder() / "partial" if names else None
    pieces = Pieces(root, (root or Path()) / "damaged")
    runs: dict[str, list[Stored]] = {name: [] for name in parts}
    with tempfile.TemporaryDirectory() as temporary:
        for index, label in enumerate(distinct_labels([outline.name for outline in outlines])):
            model = load(index)
            for name, measurement in checked[index].items():
                (folder := Path(temporary, str(index), name)).mkdir(parents=True)
                sinks = runs["sinks"][index] if name == "retrieval" and "sinks" in runs else None
                facts = measurement.run(model, folder, pieces, sinks)
                runs[name].append(Stored(label, folder, parts[name].settings, facts))
            del model  # the next may need all the memory
            gc.collect()
        yield runs
    if loading.served and any(FAILED in run.facts for own in runs.values() for run in own):
        return
    pieces.discard()
    if output and root:
        with suppress(OSError):  # another call's pieces may lie there
            root.rmdir()


def requests(models: Models, parts: Mapping[str, Part], loading: Loading) -> pd.DataFrame:
    """What `measured` would ask of each model, without asking anything or loading any weights."""
    outlines, _ = backends(models, loading, offline=True)
    rows = []
    for outline in outlines:
        for name, measurement in _measurements(outline, parts).items():
            sizes = [(outline.size(one), one.room + (one.manner.thinking_tokens or 0)) for one in measurement.prompts()]
            rows += [[outline.name, name, len(sizes), *map(sum, zip(*sizes, strict=True))]] * bool(sizes)
    return pd.DataFrame(rows, columns=["model", "part", "requests", "prompt_tokens", "most_reply_tokens"])


def backends(models: Models, loading: Loading, offline: bool = False) -> tuple[list[Outline], Callable[[int], Backend]]:
    """Each model's outline, and what loads the model with that index."""
    return _served(models, loading, offline) if loading.served else _local(models, loading)


def _measurements(outline: Outline, parts: Mapping[str, Part]) -> dict[str, Measurement]:
    modules: dict[str, Any] = {}
    for name, part in parts.items():
        # These import torch, for which an audit of a served model should not wait.
        unfit = name in ("sinks", "profile", "anchored", "trace") and "internals" not in outline.offers
        path = part.module or f"{INSTRUMENTS[name]}.run"
        modules[name] = SimpleNamespace(NEEDS=("internals",)) if unfit else import_module(path)
    return {name: Measurement(modules[name], outline, p.settings, p.given, p.optional) for name, p in parts.items()}


def _served(models: Models, loading: Loading, offline: bool) -> tuple[list[Outline], Callable[[int], Backend]]:
    from lim.backends.served import Server

    assert loading.served
    if (loading.dtype, loading.device, loading.revision) != ("auto", "auto", None):
        raise LimError("dtype, device and revision are the server's to choose; leave them out with an endpoint")
    if not all(isinstance(name, str) for name, _ in models):
        raise LimError("with an endpoint, a model is the name that the server knows it by")
    servers = [Server(str(name), loading.served, offline, tokenizer) for name, tokenizer in models]
    return [server.outline for server in servers], servers.__getitem__


def _local(models: Models, loading: Loading) -> tuple[list[Outline], Callable[[int], Backend]]:
    _fetched(models, loading, weights=False)  # importing torch takes seconds, which a misspelt name should not wait for

    from lim.backends import local

    source: dict[str, Any] = {"revision": loading.revision, "trust_remote_code": loading.trust_remote_code}
    outlines = [local.inspect_pretrained(*pair, **source) for pair in models]
    source |= {"dtype": loading.dtype, "device": loading.device}
    return outlines, lambda index: local.load_pretrained(models[index][0], outlines[index].tokenizer, **source)


def _fetched(models: Models, loading: Loading, weights: bool) -> list[Path]:
    from lim.backends.hub import model_folder, split_revision

    names = (
        split_revision(fspath(model), loading.revision) for model, _ in models if isinstance(model, str | PathLike)
    )
    return [model_folder(*name, weights=weights, code=loading.trust_remote_code) for name in names]
