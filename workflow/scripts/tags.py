"""The part of speech of each word of a text."""

from lim.store.job import Job, run
from lim.store.provenance import read_provenance
from lim.texts.language import require_english
from lim.texts.tags import tag_words
from lim.texts.words import stored_words


def main(job: Job) -> None:
    require_english(read_provenance(job.input("text"))["settings"]["name"], words := stored_words(job.input("text")))
    tags = tag_words(words, job.input("tagger"))
    tags.to_parquet(job.out / "tags.parquet", index=False)


if __name__ == "__main__":
    run(main)
