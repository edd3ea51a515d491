"""Running a text's windows in shards, so that memory stays flat and a killed run resumes."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from lim.backends.base import Outline
from lim.backends.local import Pretrained
from lim.config.profiles import ConductanceSettings, WindowSettings
from lim.errors import LimError
from lim.formats.parquet import growing_tables
from lim.instruments.base import Given, Work
from lim.instruments.conductance.input_path import InputPath, baseline_embedding, baseline_token, input_path
from lim.instruments.conductance.quadrature import Integral
from lim.progress import progress
from lim.texts.windows import Window, count_windows, make_window
from lim.texts.words import require_length

SHARD_WINDOWS = 32
#: Takes a text's name and some of its windows, and yields each window with its rows of every table.
Tables = Callable[[str, list[InputPath]], Iterator[tuple[InputPath, dict[str, pa.Table]]]]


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


def windowed_texts(outline: Outline, settings: ConductanceSettings, given: Given) -> list[WindowedText]:
    texts = [WindowedText(name, text.split(), settings.windows) for name, text in given.texts.items()]
    for text in texts:
        text.check(outline)
    return texts


def run_in_shards(model: Pretrained, texts: Sequence[WindowedText], tables: Tables, what: str, work: Work) -> None:
    """Write `<table>.parquet` for each table that `tables` gives, one shard at a time."""
    baseline = baseline_embedding(model.model, model.tokenizer, work.settings.windows.baseline)

    def shard(text: WindowedText, starts: range) -> dict[str, Any]:
        paths = [input_path(model.model, text.window(model.tokenizer, start), baseline) for start in starts]
        found = {}
        for path, rows in tables(text.name, paths):
            found[path.window.start] = rows
            bar.update()
        return {name: pa.concat_tables(found[start][name] for start in starts).to_pandas() for name in rows}

    with growing_tables(work.out) as append:
        for number, text in enumerate(texts):
            with progress(what=f"{what}: {text.name}", unit="window", total=len(text), smoothing=0) as bar:
                for first in range(0, len(text), SHARD_WINDOWS):
                    starts = range(first, min(first + SHARD_WINDOWS, len(text)))
                    append(work.pieces.remember(f"{number}-{first}", partial(shard, text, starts)))
                    # Windows that were there already must not flatter the rate.
                    bar.initial, bar.n = bar.initial + starts.stop - bar.n, starts.stop


def conductance_tables(text: str, path: InputPath, integral: Integral, tolerance: float) -> dict[str, pa.Table]:
    units = integral.units.cpu().double()  # Apple's GPUs have no float64
    window, error = path.window, integral.completeness_error
    scores = score_rows(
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
    scores = scores.add_column(3, "token", pa.array(tokens))
    return {"conductance": scores[: None if finite else 0], "windows": pa.table(summary)}


def score_rows(text: str, window: Window, places: Sequence[int], **scores: torch.Tensor) -> pa.Table:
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
