"""Going on without the texts and models that the key `without` names."""

from collections.abc import Sequence

from lim.config.schema import Config

#: What `without` calls spaCy's English model.
TAGGER = "en_core_web_sm"


def reduced(config: Config) -> Config:
    """A name that the config does not have changes nothing, so a saved config, which is already reduced, loads."""
    if not config.without:
        return config

    def kept(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in config.without)

    profiles, long = config.profiles, config.profiles.long_window
    has_texts = config.texts is not None or bool(kept(profiles.texts))
    if long and long.models:
        long = long.changed({"models": kept(long.models)}) if kept(long.models) else None
    changes = {
        "models": kept(profiles.models) * has_texts,
        "texts": kept(profiles.texts),
        "long_window": long,
        "random_twins": profiles.random_twins.changed({"models": kept(profiles.random_twins.models)}),
        "word_classes": profiles.word_classes and TAGGER not in config.without,
    }
    lacking = {name for name, shape in config.models.items() if shape.pretrained in config.without}
    experiments, run = dict(config.experiments), list(config.experiments if config.run is None else config.run)
    for name, experiment in config.experiments.items():
        if models := [model for model in experiment.models if model not in lacking]:
            experiments[name] = experiment.changed({"models": models})
        else:
            run = [other for other in run if other != name]
    served = {name: config.audit.served[name] for name in kept(list(config.audit.served))}
    return config.model_copy(
        update={
            "profiles": profiles.model_copy(update=changes).after(profiles),
            "audit": config.audit.changed({"models": kept(config.audit.models) * has_texts, "served": served}),
            "tuning": config.tuning.changed({"models": kept(config.tuning.models) * has_texts}),
            "experiments": experiments,
            "run": tuple(run),
        }
    )
