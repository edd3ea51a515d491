"""The graph of a preset's rules."""

from lim.report.diagram import Rule, draw_rules
from lim.store.job import Job, run


def main(job: Job) -> None:
    rules = {name: Rule(**rule) for name, rule in job.settings["rules"].items()}
    (job.out / f"{job.name}.svg").write_text(draw_rules(rules), encoding="utf-8")


if __name__ == "__main__":
    run(main)
