"""The part of speech of each word of a text."""

from lim.store.job import Job, run
from lim.texts.tags import tag_words
from lim.texts.words import stored_words


def main(job: Job) -> None:
    tags = tag_words(stored_words(job.input("text")), job.input("tagger"))
    tags.to_parquet(job.out / "tags.parquet", index=False)


if __name__ == "__main__":
    run(main)
