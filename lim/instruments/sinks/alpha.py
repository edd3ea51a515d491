"""Attention sinks: alpha, the mean attention that a sequence's first token gets from all its positions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import DynamicCache

from lim.backends.attention import visited_attention
from lim.backends.device import device_of, in_batches
from lim.backends.reader import Reader
from lim.errors import LimError, UnsuitableError
from lim.progress import progress

#: Gu et al. (2024) count a head as a sink in a sample when its alpha over 64 tokens exceeds 0.3.
SHARE_TOKENS, SHARE_THRESHOLD = 64, 0.3
#: The heads whose attention maps are kept, and the tokens that a map covers.
MAPPED_HEADS, MAPPED_TOKENS = 4, 192
_BATCH_TOKENS = 1024
#: A longer sequence is read so many tokens at a time, and then its memory grows with its length alone.
_CHUNK = 256


@dataclass(frozen=True)
class Sinks:
    """Layers, heads, samples and tokens count from 1."""

    #: `layer, head, alpha, share_above`, and `alpha_prompt` where the sequences have a prompt.
    sinks: pd.DataFrame
    #: `sample, layer, head, alpha`.
    samples: pd.DataFrame
    #: `layer, head, query, key, weight`: the mean attention map of the strongest heads, strongest first.
    attention: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "Sinks":
        raw = (pd.read_parquet(folder / f"{name}.parquet") for name in ("samples", "attention"))
        return cls(pd.read_csv(folder / "sinks.csv", dtype={"alpha": float, "share_above": float}), *raw)

    def write(self, folder: Path) -> None:
        self.sinks.to_csv(folder / "sinks.csv", index=False, float_format="%.10g", lineterminator="\n")
        self.samples.to_parquet(folder / "samples.parquet", index=False)
        self.attention.to_parquet(folder / "attention.parquet", index=False)


def measure_sinks(model: Any, sequences: Sequence[Any], prompt_lengths: Sequence[int] | None = None) -> Sinks:
    """Alpha for every head, over sequences of token ids that may differ in length."""
    lengths = np.array([len(sequence) for sequence in sequences])
    spans = np.stack(
        [lengths, np.minimum(lengths, SHARE_TOKENS), lengths if prompt_lengths is None else prompt_lengths]
    )
    mapped = min(int(lengths.max()), MAPPED_TOKENS)
    alphas: dict[int, list[np.ndarray]] = defaultdict(list)
    maps: dict[int, torch.Tensor] = defaultdict(lambda: torch.zeros(()))
    size = max(1, _BATCH_TOKENS // int(lengths.max()))
    with progress(what="sinks", unit="sample", total=len(sequences)) as bar:
        for batch in in_batches(
            len(sequences), size, lambda rows: _read(model, sequences[rows], spans[:, rows], mapped)
        ):
            for layer, (alpha, summed) in batch.items():
                alphas[layer].append(alpha)
                maps[layer] = maps[layer] + summed
            bar.update(alpha.shape[1])

    heads = [(layer, head) for layer, summed in maps.items() for head in range(1, len(summed) + 1)]
    whole, opening, prompt = np.concatenate([np.concatenate(parts, axis=1) for parts in alphas.values()], axis=2)
    if not np.isfinite(whole).all():
        raise LimError(f"the attention weights are not finite in {model.dtype}; use float32")
    names = pd.DataFrame(heads, columns=["layer", "head"])
    sinks = names.assign(alpha=whole.mean(axis=0), share_above=(opening > SHARE_THRESHOLD).mean(axis=0))
    if prompt_lengths is not None:
        sinks.insert(3, "alpha_prompt", prompt.mean(axis=0))
    samples = pd.DataFrame({"sample": np.arange(1, len(whole) + 1)}).merge(names, how="cross")
    strongest = [heads[index] for index in sinks["alpha"].nlargest(MAPPED_HEADS).index]
    reached = (lengths[:, None] > np.arange(mapped)).sum(axis=0)
    attention = [_map_rows(layer, head, maps[layer][head - 1].numpy() / reached[:, None]) for layer, head in strongest]
    return Sinks(sinks, samples.assign(alpha=whole.ravel()), pd.concat(attention, ignore_index=True))


@torch.inference_mode()
def _read(
    model: Any, sequences: Sequence[Any], spans: np.ndarray, mapped: int
) -> dict[int, tuple[np.ndarray, torch.Tensor]]:
    """By layer: alpha over each span [span, sample, head], and the samples' summed maps [head, query, key]."""
    # Padding goes on the right, where no real token of a causal model can see it.
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(sequence) for sequence in sequences], batch_first=True)
    counted = (torch.arange(ids.shape[1]) < torch.tensor(spans)[..., None]).double()
    shown = min(mapped, ids.shape[1])
    found: dict[int, tuple[np.ndarray, torch.Tensor]] = {}
    start, visited = 0, dict[tuple[int, int], torch.Tensor]()

    def visit(layer: int, weights: torch.Tensor) -> torch.Tensor:
        if weights.shape[2] != min(step, ids.shape[1] - start) or weights.shape[3] < start + weights.shape[2]:
            raise UnsuitableError(f"architecture {model.config.model_type} does not attend from token to token")
        own = counted[..., start : start + step]
        alpha = torch.einsum("bhq,sbq->sbh", weights[..., 0].cpu().double(), own) / counted.sum(-1, keepdim=True)
        if (layer, start) in visited:  # DiffLlama works out the same weights twice
            if torch.equal(alpha, visited[layer, start]):
                return weights
            raise UnsuitableError(f"architecture {model.config.model_type} attends more than once in a layer")
        visited[layer, start] = alpha
        if start:
            found[layer] = found[layer][0] + alpha.numpy(), found[layer][1]
            return weights
        real = counted[0, :, None, :shown, None].float().to(weights.device)
        summed = (weights[:, :, :shown, :shown] * real).sum(0).cpu()
        found[layer] = alpha.numpy(), torch.nn.functional.pad(summed, (0, mapped - shown, 0, mapped - shown))
        return weights

    chunked = ids.shape[1] > _BATCH_TOKENS and Reader(model).reads_in_parts(_CHUNK, ids.shape[1])
    step, memory = (_CHUNK, {"cache": DynamicCache()}) if chunked else (ids.shape[1], {})
    with visited_attention(model, visit):
        ids = ids.long().to(device_of(model))
        for start in range(0, ids.shape[1], step):
            seen = torch.ones_like(ids[:, : start + step])
            model.base_model(input_ids=ids[:, start : start + step], attention_mask=seen, use_cache=chunked, **memory)
    if not found:
        raise UnsuitableError(f"architecture {model.config.model_type} does not reveal its attention weights")
    return found


def _map_rows(layer: int, head: int, weights: np.ndarray) -> pd.DataFrame:
    query, key = np.indices(weights.shape).reshape(2, -1) + 1
    return pd.DataFrame({"layer": layer, "head": head, "query": query, "key": key, "weight": weights.ravel()})
