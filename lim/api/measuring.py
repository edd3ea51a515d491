"""Running instruments on models, for a command. `lim.instruments.rule` does the same for a rule."""

import gc
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from lim.api.arguments import Model, Places, Tokenizer
from lim.api.output import Output
from lim.config.base import Settings
from lim.instruments.base import Given, Measurement, Stored
from lim.plan.pretrained import distinct_labels
from lim.registry import INSTRUMENTS
from lim.store.paths import cache_folder
from lim.store.pieces import Pieces
from lim.texts.words import find_texts, read_words, require_length


@dataclass(frozen=True)
class Loading:
    dtype: str
    device: str
    revision: str | None
    trust_remote_code: bool


@dataclass(frozen=True)
class Part:
    settings: Settings
    given: Given = field(default_factory=Given)
    #: Whether it is left out, rather than refused, where it does not suit a model.
    optional: bool = False
    #: For one that is not a registered instrument's `run`.
    module: str | None = None


def read_texts(places: Places, window: int | None = None) -> tuple[dict[str, str], list[Path]]:
    """Each text's words, joined by spaces, and the files. Each must be long enough for `window`."""
    paths = find_texts([places] if isinstance(places, str | PathLike) else places)
    words = {name: read_words(path) for name, path in paths.items()}
    for name in paths if window else ():
        require_length(paths[name], len(words[name]), window or 0)
    return {name: " ".join(text) for name, text in words.items()}, list(paths.values())


@contextmanager
def measured(
    models: Sequence[tuple[Model, Tokenizer | None]], parts: Mapping[str, Part], loading: Loading, output: Output | None
) -> Iterator[dict[str, list[Stored]]]:
    """Yield each part's run of each model. Until the block succeeds, a repeated call resumes."""
    from lim.backends.hub import model_folder

    names = [fspath(model) for model, _ in models if isinstance(model, str | PathLike)]
    for name in names:  # importing torch takes seconds, which a misspelt name should not wait for
        model_folder(name, loading.revision, weights=False, code=loading.trust_remote_code)

    from lim.backends.local import inspect_pretrained, load_pretrained

    source: dict[str, Any] = {"revision": loading.revision, "trust_remote_code": loading.trust_remote_code}
    outlines = [inspect_pretrained(*pair, **source) for pair in models]
    modules = {name: import_module(part.module or f"{INSTRUMENTS[name]}.run") for name, part in parts.items()}
    checked = [
        {name: Measurement(modules[name], outline, p.settings, p.given, p.optional) for name, p in parts.items()}
        for outline in outlines
    ]
    for name in names:  # missing weights must not wait for the models before them
        model_folder(name, loading.revision, code=loading.trust_remote_code)

    root = output.folder / ".unfinished" if output else cache_folder() / "partial" if names else None
    pieces = Pieces(root, (root or Path()) / "damaged")
    runs: dict[str, list[Stored]] = {name: [] for name in parts}
    with tempfile.TemporaryDirectory() as temporary:
        for index, label in enumerate(distinct_labels([outline.name for outline in outlines])):
            model = load_pretrained(
                models[index][0], outlines[index].tokenizer, dtype=loading.dtype, device=loading.device, **source
            )
            for name, measurement in checked[index].items():
                (folder := Path(temporary, str(index), name)).mkdir(parents=True)
                sinks = runs["sinks"][index] if name == "retrieval" and "sinks" in runs else None
                facts = measurement.run(model, folder, pieces, sinks)
                runs[name].append(Stored(label, folder, parts[name].settings, facts))
            del model  # the next may need all the memory
            gc.collect()
        yield runs
    pieces.discard()
    if output and root:
        with suppress(OSError):  # another call's pieces may lie there
            root.rmdir()
