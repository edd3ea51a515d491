"""A trained model's recall of the same trials: intact, without its sinks, and under the controls."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lim.config.attention import AblationSettings
from lim.errors import LimError
from lim.instruments.recall.run import recall_events
from lim.instruments.sinks.ablate import Ablation, ablated
from lim.instruments.sinks.mask import Mask
from lim.progress import progress
from lim.store.pieces import Pieces
from lim.tasks.dataset import Dataset

#: A control counts as matched when it removed at least this share of the mass that it should have.
MATCHED = 0.99


def ablations(config: Any, mask: Mask, settings: AblationSettings, seed: int) -> dict[str, Ablation]:
    """Every ablation by name, for a model with this transformers config. `intact` drops nothing."""
    column = Ablation("column", mask.heads, rate=settings.rate, renormalise=settings.renormalise, seed=seed)
    grid = np.ndindex(config.num_hidden_layers, config.num_attention_heads)
    others = [(layer + 1, head + 1) for layer, head in grid if (layer + 1, head + 1) not in mask.heads]
    drawn = sorted(others[index] for index in np.random.default_rng(seed).permutation(len(others))[: len(mask.heads)])
    return {
        "intact": replace(column, heads=()),
        **{mode: replace(column, mode=mode) for mode in settings.modes},
        "random_heads": replace(column, mode="head", heads=tuple(drawn)),
        "matched_mass": replace(column, mode="matched_mass"),
        # The list follows the start token.
        **{f"position_{k}": replace(column, token=k + 1) for k in settings.positions or ()},
    }


def ablation_study(
    model: Any, dataset: Dataset, mask: Mask, settings: AblationSettings, seed: int, pieces: Pieces
) -> tuple[pd.DataFrame, dict[str, dict[str, Any]]]:
    """Events with a column `ablation`, and what each ablation removed."""
    if (last := max(settings.positions or (0,))) > dataset.data.list_length:
        raise LimError(f"ablation.positions: a list of {dataset.data.list_length} items has no position {last}")

    def under(ablation: Ablation) -> dict[str, Any]:
        with ablated(model, ablation) as mass:
            recalled = recall_events(model, dataset, decoding="greedy", seed=seed, limit=settings.trials)
        record = {
            "heads": ablation.heads,
            "mass_wanted": mass.wanted / max(mass.rows, 1),
            "mass_removed": mass.removed / max(mass.rows, 1),
            "matched": len(ablation.heads) == len(mask.heads) and mass.removed >= MATCHED * mass.wanted,
        }
        return {"events": recalled.events, "record": record}

    events, records = [], {}
    for name, ablation in progress(ablations(model.config, mask, settings, seed).items(), what="ablate", unit="run"):
        piece = pieces.remember(name, partial(under, ablation))
        events.append(piece["events"].assign(ablation=name))
        records[name] = piece["record"]
    del records["intact"]
    return pd.concat(events, ignore_index=True), records
