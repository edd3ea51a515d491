"""Artefacts in, one table out."""

import pkgutil

from lim.formats.latex import write_latex
from lim.formats.tables import write_csv
from lim.store.job import Job, run


def main(job: Job) -> None:
    table = pkgutil.resolve_name(job.settings["function"])(job.inputs, **job.settings["arguments"])
    table.to_parquet(job.out / f"{job.name}.parquet", index=False)
    write_csv(table, job.out / f"{job.name}.csv")
    if job.settings.get("style") == "paper":
        write_latex(table, job.out / f"{job.name}.tex")


if __name__ == "__main__":
    run(main)
