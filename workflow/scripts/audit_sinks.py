"""A pretrained model's attention sinks, on the config's texts."""

from lim.backends.local import load_from_node
from lim.instruments.sinks.chunks import token_chunks
from lim.instruments.sinks.run import measure_sinks
from lim.store.job import Job, run
from lim.texts.words import stored_words


def main(job: Job) -> None:
    loaded = load_from_node(job.input("model"), dtype=job.settings["dtype"])
    text = " ".join(word for number in range(1, len(job.inputs)) for word in stored_words(job.input(f"text_{number}")))
    chunks = token_chunks(text, "texts", loaded.outline, job.settings["length"], job.settings["samples"])
    measure_sinks(loaded.model, chunks).write(job.out)
    job.facts.update(loaded.facts(), samples=len(chunks))


if __name__ == "__main__":
    run(main)
