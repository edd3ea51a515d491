"""The audited models side by side on one page."""

import pandas as pd

from lim.config.audit import AuditSettings
from lim.instruments.conductance.word_scores import read_scores
from lim.report.audit import write_audit
from lim.store.job import Job, run
from lim.store.provenance import read_provenance
from lim.studies.audit.tables import Audited, audit_tables

_FACTS = ("model", "family", "parameters", "revision", "dtype", "device")


def main(job: Job) -> None:
    models = []
    for index, scores in enumerate(read_scores(job.inputs, "absolute")):
        retrieval, recall, sinks = (job.inputs[role][index].path for role in ("retrieval", "recall", "sinks"))
        record = read_provenance(retrieval)
        audited = Audited(
            name=scores.name,
            facts={name: record[name] for name in _FACTS},
            answers=pd.read_parquet(retrieval / "answers.parquet"),
            untried=record["untried"],
            events=pd.read_parquet(recall / "events.parquet"),
            replies=pd.read_parquet(recall / "replies.parquet"),
            sinks=pd.read_csv(sinks / "sinks.csv"),
            attention=pd.read_parquet(sinks / "attention.parquet"),
            sink_samples=read_provenance(sinks)["samples"],
            scores=scores,
        )
        models.append(audited)
    write_audit(audit_tables(models), models, AuditSettings.parse(job.settings["audit"]), job.out)


if __name__ == "__main__":
    run(main)
