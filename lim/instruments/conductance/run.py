"""Running a text's windows in shards, so that memory stays flat and a killed run resumes."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from lim.backends.local import Outline, Pretrained, borrowed
from lim.config.profiles import RuleSettings, WindowSettings
from lim.errors import LimError
from lim.instruments.conductance.input_path import InputPath, baseline_embedding, baseline_token, input_path
from lim.instruments.conductance.integrate import integrate, tuned
from lim.instruments.conductance.patching import patching_effects
from lim.instruments.conductance.quadrature import Integral
from lim.progress import progress
from lim.store.whole import whole_file
from lim.texts.windows import Window, count_windows, make_window
from lim.texts.words import require_length

SHARD_WINDOWS = 32
#: For each table ("conductance", "windows" or "patching"), its shards in order.
Shards = dict[str, list[Path]]


@dataclass(frozen=True)
class WindowedText:
    name: str
    words: Sequence[str]
    settings: WindowSettings

    def __len__(self) -> int:
        return count_windows(len(self.words), self.settings.window, self.settings.max_windows)

    def window(self, tokenizer: Any, start: int) -> Window:
        return make_window(tokenizer, self.words, start, self.settings.window, self.settings.leading_space)

    def check(self, model: Outline) -> None:
        """Refuse, before any long work, what the model cannot take."""
        require_length(self.name, len(self.words), self.settings.window)
        baseline_token(model.tokenizer, self.settings.baseline)
        seen = array("i")
        for start in range(len(self)):
            ids = self.window(model.tokenizer, start).ids
            seen.extend(ids)
            if model.context and (tokens := len(ids)) > model.context:
                raise LimError(
                    f"{self.name}: window {start} has {tokens} tokens, but {model.name} takes {model.context}"
                )
        model.check_tokens(seen, self.name)


def conductance_shards(
    pretrained: Pretrained, text: WindowedText, rule: RuleSettings, scratch: Path, doubled: bool = False
) -> Shards:
    """Compute the shards of a text's `conductance` and `windows` tables that `scratch` does not hold yet."""

    def tables(paths: list[InputPath]) -> Iterator[tuple[int, tuple[pa.Table, ...]]]:
        for path, integral in integrate(pretrained.model, paths, rule, doubled):
            yield path.window.start, conductance_tables(text.name, path, integral, rule.tolerance)

    with tuned(pretrained.model, rule):
        return _shards(pretrained, text, ("conductance", "windows"), tables, scratch)


def patching_shards(pretrained: Pretrained, text: WindowedText, scratch: Path) -> Shards:
    """The same for the `patching` table."""

    def tables(paths: list[InputPath]) -> Iterator[tuple[int, tuple[pa.Table, ...]]]:
        for path in paths:
            effects = patching_effects(pretrained.model, path)
            places = range(1, len(path.window.words) + 1)
            yield path.window.start, (_rows(text.name, path.window, places, effect=effects),)

    with tuned(pretrained.model, RuleSettings()):
        return _shards(pretrained, text, ("patching",), tables, scratch)


def join_shards(parts: Iterable[Shards], folder: Path) -> None:
    """Write each table's shards into `<table>.parquet`, one shard at a time."""
    merged: Shards = {}
    for shards in parts:
        for name, files in shards.items():
            merged.setdefault(name, []).extend(files)
    for name, files in merged.items():
        with pq.ParquetWriter(folder / f"{name}.parquet", pq.read_schema(files[0])) as writer:
            for file in files:
                writer.write_table(pq.read_table(file))


def _shards(
    pretrained: Pretrained,
    text: WindowedText,
    names: tuple[str, ...],
    tables: Callable[[list[InputPath]], Iterator[tuple[int, tuple[pa.Table, ...]]]],
    scratch: Path,
) -> Shards:
    starts = range(0, len(text), SHARD_WINDOWS)
    shards = {name: [scratch / f"{name}-{start:07}.parquet" for start in starts] for name in names}
    todo = {
        index: range(start, min(start + SHARD_WINDOWS, len(text)))
        for index, start in enumerate(starts)
        if not all(files[index].exists() for files in shards.values())
    }
    done = len(text) - sum(map(len, todo.values()))
    bar = progress(what=f"{names[0]}: {text.name}", unit="window", total=len(text), initial=done, smoothing=0)
    with borrowed(pretrained.model) as model, bar:
        baseline = baseline_embedding(model, pretrained.tokenizer, text.settings.baseline)
        for index, windows in todo.items():
            paths = [input_path(model, text.window(pretrained.tokenizer, start), baseline) for start in windows]
            results = {}
            for start, rows in tables(paths):
                results[start] = rows
                bar.update()
            for place, name in enumerate(names):
                with whole_file(shards[name][index]) as draft:
                    pq.write_table(pa.concat_tables(results[start][place] for start in windows).combine_chunks(), draft)
    return shards


def conductance_tables(text: str, path: InputPath, integral: Integral, tolerance: float) -> tuple[pa.Table, ...]:
    units, window, error = integral.units.double(), path.window, integral.completeness_error
    scores = _rows(
        text, window, window.positions, signed=units.sum(-1), absolute=units.abs().sum(-1), l2=units.norm(dim=-1)
    )
    finite = len(scores) > 0 and bool(np.isfinite(integral.delta))
    tokens = np.resize(np.arange(1, len(path) + 1, dtype=np.int32), len(scores))
    summary = {
        "text": [text],
        "window": [window.start],
        "target_id": [path.target],
        "delta": [integral.delta],
        "nodes": [integral.nodes],
        "completeness_error": [error if finite else np.nan],
        "converged": [finite and error <= tolerance],
        "finite": [finite],
    }
    return scores.add_column(3, "token", pa.array(tokens))[: None if finite else 0], pa.table(summary)


def _rows(text: str, window: Window, places: Sequence[int], **scores: torch.Tensor) -> pa.Table:
    """A row for each layer and place; none at all if any score is not finite."""
    layers = len(next(iter(scores.values())))
    positions = np.tile(np.array(places, dtype=np.int32), layers)
    values = {name: score.float().cpu().numpy().ravel() for name, score in scores.items()}
    table = pa.table(
        {
            "text": [text] * len(positions),
            "window": np.full(len(positions), window.start),
            "layer": np.repeat(np.arange(1, layers + 1, dtype=np.int32), len(places)),
            "position": positions,
            "word_index": np.where(positions > 0, positions.astype(np.int64) + window.start - 1, -1),
            "word": [window.words[place - 1] if place else "" for place in places] * layers,
            **values,
        }
    )
    return table if all(np.isfinite(column).all() for column in values.values()) else table[:0]
