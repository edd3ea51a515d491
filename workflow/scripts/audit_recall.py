"""A pretrained model's replies to the memory tasks, as events."""

from lim.backends.local import load_from_node
from lim.config.audit import RecallSettings
from lim.instruments.prompted_recall.run import prompted_recall
from lim.instruments.prompted_recall.trials import check_memory_trials
from lim.store.job import Job, run


def main(job: Job) -> None:
    settings = RecallSettings.parse(job.settings["recall"])
    loaded = load_from_node(job.input("model"), dtype=job.settings["dtype"])
    check_memory_trials(settings, loaded.outline)
    events, replies = prompted_recall(loaded, settings, job.scratch / loaded.dtype)
    events.to_parquet(job.out / "events.parquet", index=False)
    replies.to_parquet(job.out / "replies.parquet", index=False)
    job.facts.update(loaded.facts())


if __name__ == "__main__":
    run(main)
