"""The heads that count as sinks at a threshold."""

import csv

from lim.instruments.sinks.mask import choose_heads
from lim.store.job import Job, run


def main(job: Job) -> None:
    with (job.input("sinks") / "sinks.csv").open(encoding="utf-8", newline="") as file:
        choose_heads(csv.DictReader(file), **job.settings).write(job.out)


if __name__ == "__main__":
    run(main)
