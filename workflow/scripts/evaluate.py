"""A checkpoint's recall of the test lists: events, trials and exact first-step probabilities."""

from lim.backends.device import choose_device
from lim.config.training import EvaluationSettings
from lim.formats.parquet import growing_tables
from lim.instruments.recall.run import DECODINGS, recall_blocks
from lim.models.scratch import load_checkpoint
from lim.store.job import Job, run
from lim.tasks.dataset import Dataset


def main(job: Job) -> None:
    evaluation = EvaluationSettings.parse(job.settings["evaluation"], "evaluation")
    dataset, device = Dataset(job.input("dataset")), choose_device()
    model = load_checkpoint(job.input("checkpoint")).to(device)
    job.facts.update(device=device.type, precision="fp32")
    with growing_tables(job.out) as append:
        for decoding in DECODINGS:
            names = ["events", "trials"] if decoding in evaluation.decodings else []
            if decoding == "greedy":
                names.append("first_step")
            if not names:
                continue
            blocks = recall_blocks(model, dataset, decoding, job.settings["seed"], temperature=evaluation.temperature)
            for recalls in blocks:
                append({name: getattr(recalls, name) for name in names})


if __name__ == "__main__":
    run(main)
