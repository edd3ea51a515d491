"""`lim.profile`: how much each layer of a model draws on each position."""

import shutil
import warnings
from dataclasses import dataclass, field, replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lim.api.arguments import Model, Place, Places, Tokenizer
from lim.api.measuring import Loading, Part, measured, read_texts
from lim.api.output import Output
from lim.config.profiles import ProfileSettings
from lim.errors import LimError
from lim.formats.tables import write_csv
from lim.instruments.base import Given
from lim.instruments.conductance import profiles, report
from lim.instruments.conductance.dominance import dominance
from lim.instruments.conductance.word_scores import ModelScores, TextScores
from lim.texts.language import require_english
from lim.texts.tagger import tagger_folder
from lim.texts.words import scrambled, scrambled_name, words_digest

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
    #: How far the numbers can be trusted, in sentences.
    summary: list[str] = field(default_factory=list)


def profile(
    model: Model,
    texts: Places,
    *,
    tokenizer: Tokenizer | None = None,
    out: Place | None = None,
    window: int = 10,
    max_windows: int | None = None,
    rule: str = "adaptive",
    steps: int | None = None,
    tolerance: float = 0.05,
    baseline: str = "zero",
    anchor: bool = False,
    unit: str = "word",
    stride: int = 1,
    mean_error: float | None = None,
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
    keys: dict[str, Any] = {"window": window, "max_windows": max_windows}
    keys |= {"leading_space": leading_space, "baseline": baseline, "anchor": anchor, "unit": unit, "stride": stride}
    keys |= {"rule": rule, "steps": steps, "tolerance": tolerance, "engine": engine, "score": score, "dtype": dtype}
    keys |= {"scramble": scramble, "patching": patching, "word_classes": word_classes}
    settings = ProfileSettings.parse(keys)
    asked = settings.conductance().changed({"mean_error": mean_error})
    if mean_error and (rule != "adaptive" or score != "absolute" or word_classes):
        raise LimError("mean_error: is for the mean absolute profile by the adaptive rule, without word classes")
    read, files = read_texts(texts, asked.windows)
    for name in read if word_classes else ():
        require_english(name, read[name].split())
    control = None
    if settings.scramble:
        first = next(iter(read))
        control = scrambled_name(first, read)
        read[control] = " ".join(scrambled(read[first].split(), settings.scramble_seed))
    output = None if out is None else Output(out, "profile", files)
    tagger = tagger_folder() if word_classes else None

    parts = {"profile": Part(asked, Given(read))}
    if settings.patching:
        parts["patching"] = replace(parts["profile"], module="lim.instruments.conductance.patching")

    def labelled(text: TextScores) -> TextScores:
        if text.name == control or not tagger:
            return replace(text, scrambled=text.name == control)

        from lim.texts.tags import tag_words  # spaCy is slow to import

        return replace(text, text_tags=tag_words(read[text.name].split(), tagger)["tag"].to_numpy(dtype=str))

    loading = Loading(dtype, device, revision, trust_remote_code)
    # Shards of a named model wait in the cache, where a call with any `out` finds them.
    with measured([(model, tokenizer)], parts, loading, None if isinstance(model, str | PathLike) else output) as runs:
        (run,) = runs["profile"]
        scores = report.scores(run, settings.score)
        scores = replace(scores, measured=[labelled(text) for text in scores.measured])
        raw = [file for (own,) in runs.values() for file in own.folder.iterdir()]
        tables = {file.stem: pd.read_parquet(file) for file in raw if file.stem != "rough"}
        result = Profile(**tables, profile=profiles.profiles([scores]), summary=report.convergence(run, scores))
        if output:
            used = keys | {"mean_error": mean_error} | {name: run.facts[name] for name in ("rule", "engine", "steps")}
            digests = {name: words_digest(text.split()) for name, text in read.items()}
            with output.writing(used, inputs=digests, **run.facts) as folder:
                _draw(result, scores, folder)
                write_csv(result.profile, folder / "profile.csv")
                for file in raw:
                    shutil.copy(file, folder)
    if lost := int((~result.windows["finite"]).sum()):
        cause = f"{lost} of {len(result.windows)} windows were not finite and are left out"
        warnings.warn(f"{cause}; try float32 or another baseline", stacklevel=2)
    return result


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
            of_single_windows = name in ("profile_heatmaps", "layer_dominance")
            if len(tables[table]) and not (of_single_windows and "refined" in result.windows):
                save(import_module(f"lim.instruments.conductance.figures.{name}").draw(tables[table]), folder, name)
