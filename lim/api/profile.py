"""`lim.profile`: how much each layer of a model draws on each position."""

import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from filelock import FileLock

from lim.backends.hub import model_folder
from lim.config.profiles import ProfileSettings, RuleSettings, WindowSettings
from lim.formats.tables import write_csv
from lim.instruments.conductance import profiles
from lim.instruments.conductance.dominance import dominance
from lim.instruments.conductance.word_scores import ModelScores, TextScores
from lim.plan.pretrained import model_label
from lim.store.code import code_digest
from lim.store.paths import cache_folder, digest
from lim.store.provenance import FILE_NAME, write_provenance
from lim.store.whole import check_writable, whole_files
from lim.texts.tagger import tagger_folder
from lim.texts.words import find_texts, read_words, require_length, scrambled, scrambled_name, words_digest

if TYPE_CHECKING:
    from lim.backends.local import Pretrained

Place = str | os.PathLike[str]

#: For each figure, the table that it draws.
_FIGURES = {
    "layer_profiles": "profile",
    "profile_heatmaps": "profile",
    "primacy_recency": "primacy_recency",
    "layer_dominance": "dominance",
    "text_consistency": "text_consistency",
    "word_classes": "word_classes",
    "patching": "patching",
}


@dataclass(frozen=True)
class Profile:
    #: Unnormalised scores: a row for each token of each window, in each layer.
    conductance: pd.DataFrame
    #: A row for each window, with its completeness error.
    windows: pd.DataFrame
    #: The mean share by text, layer and position.
    profile: pd.DataFrame
    #: With `patching=True`, the effect on the logit of each word of each window, in each layer.
    patching: pd.DataFrame | None = None


def profile(
    model: Any,
    texts: Place | Iterable[Place],
    *,
    tokenizer: Any = None,
    out: Place | None = None,
    window: int = 10,
    max_windows: int | None = None,
    rule: str = "adaptive",
    steps: int | None = None,
    tolerance: float = 0.05,
    baseline: str = "zero",
    score: str = "absolute",
    leading_space: bool = False,
    scramble: bool = False,
    patching: bool = False,
    word_classes: bool = False,
    engine: str = "auto",
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> Profile:
    """Measure each layer's conductance in sliding windows of `texts`, which are files or folders of them.

    `model` is a Hugging Face name, a folder, or a loaded model with its `tokenizer`. With `out`, the
    tables, figures and provenance are written to that folder. An interrupted call on a name or a
    folder resumes when it is repeated. docs/layer-profiles.md explains the settings.
    """
    keys: dict[str, Any] = {
        "window": window,
        "max_windows": max_windows,
        "leading_space": leading_space,
        "baseline": baseline,
    }
    keys |= {"rule": rule, "steps": steps, "tolerance": tolerance, "engine": engine, "score": score, "dtype": dtype}
    keys |= {"scramble": scramble, "patching": patching, "word_classes": word_classes}
    settings = ProfileSettings.parse(keys)
    words, control = _read_texts([texts] if isinstance(texts, str | os.PathLike) else texts, settings)
    if out is not None:
        check_writable(Path(out))
    if named := isinstance(model, str | os.PathLike):
        model_folder(os.fspath(model), revision, weights=False, code=trust_remote_code)
    tagger = tagger_folder() if word_classes else None

    # Importing torch takes seconds, which a mistake above should not have to wait for.
    from lim.backends.local import inspect_pretrained, load_pretrained
    from lim.instruments.conductance.integrate import rule_in_use
    from lim.instruments.conductance.run import WindowedText, conductance_shards, join_shards, patching_shards

    loading: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
    outline = inspect_pretrained(model, tokenizer, **loading)
    windowed = [WindowedText(name, text, settings.windows()) for name, text in words.items()]
    for text in windowed:
        text.check(outline)
    loaded = load_pretrained(model, outline.tokenizer, dtype=dtype, device=device, **loading)
    quadrature = rule_in_use(loaded.model, settings.quadrature())
    if quadrature != settings.quadrature():
        _warn(f"{loaded.model.config.model_type} has no adapter, so it goes through Captum, slowly and with its rule")

    digests = {name: words_digest(text) for name, text in words.items()}
    identity = _identity(loaded, digests, settings.windows(), quadrature) if named and tokenizer is None else None
    with _scratch(identity) as scratch:
        folders = {text.name: scratch / digest(text.name) for text in windowed}
        shards = [conductance_shards(loaded, text, quadrature, folders[text.name]) for text in windowed]
        shards += [patching_shards(loaded, text, folders[text.name]) for text in windowed if patching]
        join_shards(shards, scratch)
        stored = {
            name: pd.read_parquet(scratch / f"{name}.parquet") for part in (shards[0], shards[-1]) for name in part
        }
        scores = _scores(loaded, stored, words, control, settings, tagger)
        result = Profile(stored["conductance"], stored["windows"], profiles.profiles([scores]), stored.get("patching"))
        if out is not None:
            with whole_files(Path(out)) as draft:
                for name in stored:
                    shutil.copyfile(scratch / f"{name}.parquet", draft / f"{name}.parquet")
                write_csv(result.profile, draft / "profile.csv")
                _draw(result, scores, draft)
                used = {**keys, **quadrature.resolved(), "steps": quadrature.intervals}
                write_provenance(draft / FILE_NAME, "profile", used, inputs=digests, **loaded.facts())
                written = {file.name for file in draft.iterdir()}
            _name_leftovers(Path(out), written)
    if lost := int((~result.windows["finite"]).sum()):
        _warn(
            f"{lost} of {len(result.windows)} windows were not finite and are left out; try float32 or another baseline"
        )
    return result


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)


def _name_leftovers(out: Path, written: set[str]) -> None:
    """An earlier run into the same folder may have made more files. They are the user's to delete."""
    if left := sorted(file.name for file in out.iterdir() if file.stem in _FIGURES and file.name not in written):
        warnings.warn(f"{out}: {', '.join(left)} are from an earlier run, not from this one", stacklevel=3)


def _read_texts(places: Iterable[Place], settings: ProfileSettings) -> tuple[dict[str, list[str]], str | None]:
    """Words by text, and the name of the scrambled control among them."""
    words = {}
    for name, path in find_texts(places).items():
        words[name] = read_words(path)
        require_length(path, len(words[name]), settings.window)
    if not settings.scramble:
        return words, None
    first = next(iter(words))
    control = scrambled_name(first, words)
    return {**words, control: scrambled(words[first], settings.scramble_seed)}, control


def _identity(model: "Pretrained", texts: dict[str, str], windows: WindowSettings, rule: RuleSettings) -> str:
    """A digest of all that the shards depend on."""
    files = [] if model.revision else sorted(Path(model.name).expanduser().resolve().iterdir())
    states = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
    return digest([model.facts(), states, texts, windows.resolved(), rule.resolved(), code_digest("conductance")])


@contextmanager
def _scratch(identity: str | None) -> Iterator[Path]:
    """A folder for shards. With an identity and a cache that can be written to, it outlives a failure."""
    partial = cache_folder() / "partial"
    try:
        partial.mkdir(parents=True, exist_ok=True)
        lasting = os.access(partial, os.W_OK)
    except OSError:
        lasting = False
    if identity and lasting:
        folder = partial / f"profile-{identity}"
        with FileLock(f"{folder}.lock"):
            yield folder
            shutil.rmtree(folder)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            yield Path(temporary)


def _scores(
    model: "Pretrained",
    stored: dict[str, pd.DataFrame],
    words: dict[str, list[str]],
    control: str | None,
    settings: ProfileSettings,
    tagger: Path | None,
) -> ModelScores:
    texts = []
    for name, text in words.items():
        tokens, windows = (stored[table][stored[table]["text"] == name] for table in ("conductance", "windows"))
        tags = None
        if tagger and name != control:
            from lim.texts.tags import tag_words  # spaCy is slow to import

            tags = tag_words(text, tagger)["tag"].to_numpy(dtype=str)
        texts.append(
            TextScores(
                name, settings.window, tokens, windows, settings.score, scrambled=name == control, text_tags=tags
            )
        )
    return ModelScores(model_label(model.name), model.model.config.model_type, texts)


def _draw(result: Profile, scores: ModelScores, folder: Path) -> None:
    """Draw each figure that has something to show."""
    from lim.plots.style import house_style, save

    tables = {
        "profile": result.profile,
        "primacy_recency": profiles.primacy_recency([scores]),
        "dominance": dominance([scores]),
        "text_consistency": profiles.text_consistency([scores]),
        "word_classes": profiles.word_classes([scores]),
        "patching": profiles.stacked(
            profiles.patching_profiles(scores.name, text, result.patching[result.patching["text"] == text.name])
            for text in scores.texts
            if result.patching is not None
        ),
    }
    with house_style():
        for name, table in _FIGURES.items():
            if len(tables[table]):
                save(import_module(f"lim.instruments.conductance.figures.{name}").draw(tables[table]), folder, name)
