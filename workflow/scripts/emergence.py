"""Recall, sinks and layer profiles of each snapshot of a run, from the untrained model on."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from lim.backends.device import choose_device
from lim.config.training import EmergenceSettings
from lim.instruments.conductance.lists import list_conductance
from lim.instruments.recall.run import recall_events
from lim.instruments.sinks.alpha import Sinks, measure_sinks
from lim.models.scratch import SNAPSHOTS, load_checkpoint
from lim.store.job import Job, run
from lim.tasks.dataset import Dataset


def main(job: Job) -> None:
    dataset, last = Dataset(job.input("dataset")), job.input("checkpoint")
    checkpoints = {folder.name: folder for folder in (last / SNAPSHOTS).iterdir()}
    checkpoints[str(json.loads((last / "training.json").read_text(encoding="utf-8"))["steps"])] = last
    settings = EmergenceSettings.parse(job.settings["emergence"])
    for step, checkpoint in checkpoints.items():
        tables = job.pieces.remember(step, partial(measure, checkpoint, dataset, settings))
        (folder := job.out / step).mkdir()
        if "sinks" in tables:
            Sinks(*(tables.pop(name) for name in ("sinks", "samples", "attention"))).write(folder)
        for name, table in tables.items():
            table.to_parquet(folder / f"{name}.parquet", index=False)
    family = json.loads((last / "config.json").read_text(encoding="utf-8"))["model_type"]
    job.facts.update(dtype="float32", device=choose_device().type, family=family)


def measure(checkpoint: Path, dataset: Dataset, settings: EmergenceSettings) -> dict[str, Any]:
    model = load_checkpoint(checkpoint).to(choose_device())
    recalled = recall_events(model, dataset, "greedy", dataset.seed, settings.trials)
    tables = {name: getattr(recalled, name) for name in ("events", "trials", "first_step")}
    if settings.sampled:
        drawn = recall_events(model, dataset, "sampled", dataset.seed, settings.trials)
        tables |= {name: pd.concat([tables[name], getattr(drawn, name)]) for name in ("events", "trials")}
    if not model.config.is_encoder_decoder and hasattr(model.config, "num_attention_heads"):
        tables |= vars(measure_sinks(model, recalled.sequences, recalled.prompt_lengths))
    if settings.profiled_lists and model.config.model_type in ("gpt2", "llama"):
        tables |= list_conductance(model, dataset, settings.profiled_lists)
    return tables


if __name__ == "__main__":
    run(main)
