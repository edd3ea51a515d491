"""Each layer's conductance in the windows of one text."""

from lim.backends.local import load_from_node
from lim.config.profiles import RuleSettings, WindowSettings
from lim.instruments.conductance.integrate import rule_in_use
from lim.instruments.conductance.run import WindowedText, conductance_shards, join_shards
from lim.store.job import Job, run
from lim.texts.words import stored_words


def main(job: Job) -> None:
    settings = job.settings
    model = load_from_node(job.input("model"), dtype=settings["dtype"])
    text = WindowedText(settings["text"], stored_words(job.input("text")), WindowSettings.parse(settings["windows"]))
    text.check(model.outline)
    rule = rule_in_use(model.model, RuleSettings.parse(settings["rule"]))
    # A retry on another kind of device may compute in another precision, and must not mix the two.
    join_shards([conductance_shards(model, text, rule, job.scratch / model.dtype, settings["doubled"])], job.out)
    job.facts.update(model.facts(), rule=rule.rule, engine=rule.engine, steps=rule.intervals)


if __name__ == "__main__":
    run(main)
