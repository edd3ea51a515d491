"""A pretrained model's answers by position, plainly and under each remedy."""

import pandas as pd

from lim.backends.local import load_from_node
from lim.config.attention import SinkSettings
from lim.config.audit import RetrievalSettings
from lim.instruments.retrieval.grid import retrieval_grid
from lim.instruments.retrieval.run import choose_remedies, retrieval_answers
from lim.instruments.retrieval.tasks import retrieval_tasks
from lim.instruments.sinks.mask import choose_heads
from lim.store.job import Job, run


def main(job: Job) -> None:
    settings, mask = RetrievalSettings.parse(job.settings["retrieval"]), None
    loaded = load_from_node(job.input("model"), dtype=job.settings["dtype"])
    untried = choose_remedies(settings, loaded.outline)[1]
    cells = retrieval_grid(retrieval_tasks(settings), settings, loaded.outline)
    if "sinks" in job.inputs:
        heads = pd.read_csv(job.input("sinks") / "sinks.csv").to_dict("records")
        mask = choose_heads(heads, job.settings["threshold"], SinkSettings().strongest)
    answers = retrieval_answers(loaded, cells, settings, mask, job.scratch / loaded.dtype)
    answers.to_parquet(job.out / "answers.parquet", index=False)
    job.facts.update(loaded.facts(), untried=untried, ablated_heads=mask and mask.heads)


if __name__ == "__main__":
    run(main)
