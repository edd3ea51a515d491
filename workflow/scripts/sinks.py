"""The attention that each head of a trained model gives the first token, over prompt and greedy response."""

from lim.backends.device import choose_device
from lim.instruments.recall.run import recall_events
from lim.instruments.sinks.alpha import measure_sinks
from lim.models.scratch import load_checkpoint
from lim.store.job import Job, run
from lim.tasks.dataset import Dataset


def main(job: Job) -> None:
    model = load_checkpoint(job.input("checkpoint")).to(choose_device())
    dataset = Dataset(job.input("dataset"))
    recalled = recall_events(model, dataset, decoding="greedy", seed=dataset.seed, limit=job.settings["trials"])
    measure_sinks(model, recalled.sequences, recalled.prompt_lengths).write(job.out)
    job.facts.update(samples=len(recalled.sequences), dtype="float32", device=model.device.type)


if __name__ == "__main__":
    run(main)
