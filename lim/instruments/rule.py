"""Running an instrument on a model, for a rule. `lim.api.measuring` does the same for a command."""

from pathlib import Path
from types import ModuleType

from lim.backends.base import Backend
from lim.backends.local import load_from_node
from lim.backends.served import Server
from lim.config.base import Settings
from lim.config.served import Served
from lim.instruments.base import Given, Measurement, Stored
from lim.store.job import Job
from lim.store.provenance import read_provenance
from lim.texts.words import stored_words


def measure(job: Job, module: ModuleType, settings: Settings, sinks: Stored | None = None) -> None:
    """On the job's model and texts. A part of an audit is left out where it does not suit the model."""
    folders = [job.input(role) for role in job.inputs if role.startswith("text")]
    texts = {read_provenance(folder)["settings"]["name"]: " ".join(stored_words(folder)) for folder in folders}
    model: Backend
    if "served" in job.settings:
        model = Server(job.settings["name"], Served.parse(job.settings["served"]))
    else:
        model = load_from_node(job.input("model"), dtype=job.settings["dtype"])
    given = Given(texts, {role: Path(file) for role, file in job.files.items()})
    optional = job.stage.startswith("audit_") or job.settings.get("optional", False)
    measurement = Measurement(module, model.outline, settings, given, optional)
    job.facts.update(measurement.run(model, job.out, job.pieces, sinks))
