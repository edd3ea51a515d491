"""Training lists and unseen test lists for one task."""

from pathlib import Path

from lim.config.training import DataSettings
from lim.store.job import Job, run
from lim.tasks.generate import write_dataset


def main(job: Job) -> None:
    data = DataSettings.parse(job.settings["data"], "data")
    nouns = job.files.get("nouns")
    write_dataset(job.out, job.settings["task"], data, job.settings["seed"], Path(nouns) if nouns else None)


if __name__ == "__main__":
    run(main)
