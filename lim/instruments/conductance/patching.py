"""A second opinion without an integral: what the logit loses when a word's activations are the baseline's."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import pyarrow as pa
import torch

from lim.backends.device import in_batches
from lim.backends.kernels import fused_activations, quick_products
from lim.backends.local import Pretrained
from lim.instruments.base import Work
from lim.instruments.conductance.input_path import InputPath
from lim.instruments.conductance.integrate import batch_tokens
from lim.instruments.conductance.reference import last_logits
from lim.instruments.conductance.shards import run_in_shards, score_rows, shard_of, windowed_texts
from lim.models.blocks import find_blocks, hidden_state, with_hidden_state
from lim.texts.windows import WindowedText

NEEDS = ("internals",)
prepare = windowed_texts


def run(model: Pretrained, texts: list[WindowedText], work: Work) -> None:
    """`patching.parquet`."""

    def tables(text: str, paths: list[InputPath]) -> Iterator[tuple[InputPath, dict[str, pa.Table]]]:
        for path in paths:
            places, effects = range(1, len(path.window.words) + 1), patching_effects(model.model, path)
            yield path, {"patching": score_rows(text, path.window, places, effect=effects)}

    with fused_activations(model.model), quick_products(model.model):
        run_in_shards(texts, shard_of(model, tables, work.settings.windows.baseline), "patching", work)


@torch.no_grad()
def patching_effects(model: Any, path: InputPath) -> torch.Tensor:
    """The predicted token's logit less that logit with one word patched after one block: (layers, words)."""
    blocks, words = find_blocks(model), len(path.window.words)
    baseline: list[torch.Tensor] = []
    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(lambda _, __, out: baseline.append(hidden_state(out)[0])))
        logit, target = last_logits(model, torch.stack([path.start, path.end]))[1].max(0)

    cases = torch.arange(len(blocks) * words)[:, None]
    tokens_of_word = torch.tensor(path.window.positions) == cases % words + 1

    def patch(layer: int, rows: slice, _block: Any, _inputs: Any, output: Any) -> Any:
        chosen = (tokens_of_word[rows] & (cases[rows] // words == layer)).to(baseline[layer].device)
        return with_hidden_state(output, torch.where(chosen[..., None], baseline[layer], hidden_state(output)))

    def patched_logits(rows: slice) -> torch.Tensor:
        with ExitStack() as hooks:
            for layer, block in enumerate(blocks):
                hooks.enter_context(block.register_forward_hook(partial(patch, layer, rows)))
            return last_logits(model, path.end.repeat(rows.stop - rows.start, 1, 1))[:, target]

    size = max(1, batch_tokens(model) // len(path))
    effects = (logit - torch.cat(list(in_batches(len(cases), size, patched_logits)))).view(len(blocks), words)
    effects[-1, :-1] = 0  # nothing reads these activations, so any difference is rounding between batches
    return effects
