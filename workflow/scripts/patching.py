"""The effect of each word's activations at each layer."""

from lim.backends.local import load_from_node
from lim.config.profiles import WindowSettings
from lim.instruments.conductance.run import WindowedText, join_shards, patching_shards
from lim.store.job import Job, run
from lim.texts.words import stored_words


def main(job: Job) -> None:
    settings = job.settings
    model = load_from_node(job.input("model"), dtype=settings["dtype"])
    text = WindowedText(settings["text"], stored_words(job.input("text")), WindowSettings.parse(settings["windows"]))
    text.check(model.outline)
    join_shards([patching_shards(model, text, job.scratch / model.dtype)], job.out)
    job.facts.update(model.facts())


if __name__ == "__main__":
    run(main)
