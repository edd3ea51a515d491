"""Each layer's conductance in the windows of one text."""

from lim.config.profiles import ConductanceSettings
from lim.instruments.conductance import run as conductance
from lim.instruments.rule import measure
from lim.store.job import Job, run


def main(job: Job) -> None:
    keys = {key: job.settings[key] for key in ("windows", "rule", "doubled")}
    measure(job, conductance, ConductanceSettings.parse(keys))


if __name__ == "__main__":
    run(main)
