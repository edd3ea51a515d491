"""Recall, sinks and layer profiles of each snapshot of a run, from the untrained model on."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq

from lim.backends.device import choose_device
from lim.config.training import EmergenceSettings
from lim.instruments.conductance.lists import list_conductance
from lim.instruments.recall.run import recall_events
from lim.instruments.sinks.run import measure_sinks
from lim.models.families import FAMILIES
from lim.models.scratch import SNAPSHOTS, load_checkpoint
from lim.store.job import Job, run
from lim.store.whole import whole_folder
from lim.tasks.dataset import Dataset


def main(job: Job) -> None:
    dataset, last = Dataset(job.input("dataset")), job.input("checkpoint")
    checkpoints = {folder.name: folder for folder in (last / SNAPSHOTS).iterdir()}
    checkpoints[str(json.loads((last / "training.json").read_text(encoding="utf-8"))["steps"])] = last
    for step, checkpoint in checkpoints.items():
        if not (job.scratch / step).exists():
            with whole_folder(job.scratch / step) as folder:
                measure(checkpoint, dataset, EmergenceSettings.parse(job.settings["emergence"]), folder)
        shutil.copytree(job.scratch / step, job.out / step)
    job.facts.update(dtype="float32", device=choose_device().type)


def measure(checkpoint: Path, dataset: Dataset, settings: EmergenceSettings, folder: Path) -> None:
    model = load_checkpoint(checkpoint).to(choose_device())
    recalled = recall_events(model, dataset, "greedy", dataset.seed, settings.trials)
    for name in ("events", "trials", "first_step"):
        getattr(recalled, name).to_parquet(folder / f"{name}.parquet", index=False)
    if not model.config.is_encoder_decoder:
        measure_sinks(model, recalled.sequences, recalled.prompt_lengths).write(folder)
    if model.config.model_type in FAMILIES:
        scores, windows = list_conductance(model, dataset, settings.profiled_lists)
        pq.write_table(scores, folder / "conductance.parquet")
        pq.write_table(windows, folder / "windows.parquet")


if __name__ == "__main__":
    run(main)
