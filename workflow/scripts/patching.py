"""The effect of each word's activations at each layer."""

from lim.config.profiles import ConductanceSettings
from lim.instruments.conductance import patching
from lim.instruments.rule import measure
from lim.store.job import Job, run


def main(job: Job) -> None:
    measure(job, patching, ConductanceSettings.parse({"windows": job.settings["windows"]}))


if __name__ == "__main__":
    run(main)
