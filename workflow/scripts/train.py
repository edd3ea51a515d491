"""A trained model, as a Hugging Face folder with its loss curve."""

import json

from lim.store.job import Job, run
from lim.training.launch import launch


def main(job: Job) -> None:
    weights = job.input("weights") if "weights" in job.inputs else None
    launch(job.settings, job.input("dataset"), job.out, job.scratch, weights)
    record = json.loads((job.out / "training.json").read_text(encoding="utf-8"))
    job.facts.update({name: record[name] for name in ("seconds", "device", "precision")})  # seconds of all attempts


if __name__ == "__main__":
    run(main)
