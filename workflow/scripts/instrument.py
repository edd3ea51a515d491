"""One of an audit's instruments on one pretrained model."""

from lim.config.attention import TextSinkSettings
from lim.instruments.base import Stored
from lim.instruments.rule import measure
from lim.registry import load_instrument
from lim.store.job import Job, run
from lim.store.provenance import read_provenance


def main(job: Job) -> None:
    name, sinks = job.stage.removeprefix("audit_"), None
    if "sinks" in job.inputs:
        folder = job.input("sinks")
        sinks = Stored("", folder, TextSinkSettings(threshold=job.settings["threshold"]), read_provenance(folder))
    measure(job, load_instrument(name, "run"), load_instrument(name).Settings.parse(job.settings[name]), sinks)


if __name__ == "__main__":
    run(main)
