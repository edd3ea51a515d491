"""The audited models side by side on one page."""

from lim.config.audit import AuditSettings
from lim.instruments.base import LEFT_OUT, Stored, lacks
from lim.instruments.findings import Findings
from lim.report.audit import write_audit
from lim.store.job import Job, run
from lim.store.provenance import read_provenance


def main(job: Job) -> None:
    settings, findings = AuditSettings.parse(job.settings["audit"]), {}
    for name, own in settings.parts().items():
        runs = [
            Stored(one.labels["model"], one.path, own, read_provenance(one.path)) for one in job.inputs.get(name, ())
        ]
        # A served model has jobs only for retrieval and recall.
        labels = [one.labels["model"] for one in job.inputs["retrieval"]][len(runs) :]
        runs += [Stored(label, job.out, own, {LEFT_OUT: lacks(label, ["internals"])}) for label in labels]
        findings[name] = Findings(name, runs)
    write_audit(findings, settings, job.out)


if __name__ == "__main__":
    run(main)
