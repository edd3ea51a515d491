"""A checkpoint's recall of the test lists: events, trials and exact first-step probabilities."""

from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq

from lim.backends.device import choose_device
from lim.config.training import EvaluationSettings
from lim.instruments.recall.run import DECODINGS, recall_blocks
from lim.models.scratch import load_checkpoint
from lim.store.job import Job, run
from lim.tasks.dataset import Dataset


def main(job: Job) -> None:
    evaluation = EvaluationSettings.parse(job.settings["evaluation"], "evaluation")
    dataset, device = Dataset(job.input("dataset")), choose_device()
    model = load_checkpoint(job.input("checkpoint")).to(device)
    job.facts.update(device=device.type, precision="fp32")
    writers: dict[str, pq.ParquetWriter] = {}
    with ExitStack() as files:
        for decoding in DECODINGS:
            names = ["events", "trials"] if decoding in evaluation.decodings else []
            if decoding == "greedy":
                names.append("first_step")
            if not names:
                continue
            blocks = recall_blocks(model, dataset, decoding, job.settings["seed"], temperature=evaluation.temperature)
            for recalls in blocks:
                for name in names:
                    table = pa.Table.from_pandas(getattr(recalls, name), preserve_index=False)
                    if name not in writers:
                        writers[name] = files.enter_context(pq.ParquetWriter(job.out / f"{name}.parquet", table.schema))
                    writers[name].write_table(table)


if __name__ == "__main__":
    run(main)
