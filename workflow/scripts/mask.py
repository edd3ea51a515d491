"""The heads that count as sinks at a threshold."""

from lim.instruments.sinks.mask import sink_mask
from lim.store.job import Job, run


def main(job: Job) -> None:
    sink_mask(job.input("sinks"), **job.settings).write(job.out)


if __name__ == "__main__":
    run(main)
