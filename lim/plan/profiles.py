"""The nodes of the layer-profile study."""

from collections.abc import Mapping, Sequence
from typing import Any

from lim.config.profiles import Budget, ProfileSettings, WindowSettings
from lim.config.schema import Config
from lim.errors import LimError, unknown
from lim.plan.footprint import pretrained_memory, profiling_mb
from lim.plan.node import Cost, Node, run_node
from lim.plan.outputs import Study, figure, own_or, table
from lim.plan.pretrained import model_label, model_node, parameters, random_twin_node
from lim.plan.texts import Text, planned_texts, scrambled_control, tags_node
from lim.texts.windows import window_starts

Roles = Mapping[str, Sequence[Node]]

_DRAWN_IN = "lim.instruments.conductance.figures"
#: For each figure: its table, and its caption.
_FIGURES = {
    "layer_profiles": ("profile", "Each layer's share of conductance by position in the window, for each text."),
    "profile_heatmaps": ("profile", "The mean and variance over words of each layer's share, by position."),
    "text_consistency": ("text_consistency", "The correlation between the texts' profiles, layer by layer."),
    "primacy_recency": ("primacy_recency", "The share of the first and last fifth of the window, by depth."),
    "word_classes": ("word_classes", "Each layer's share by part of speech, averaged over positions."),
    "layer_dominance": ("dominance", "The layer with the highest score, by position and by part of speech."),
    "dominance_by_text": ("dominance", "The layer with the highest score at each position, for each text."),
    "long_window": ("long_window", "Profiles, consistency, primacy, recency and dominance in a longer window."),
    "patching": ("patching", "Profiles from activation patching beside conductance, and their agreement."),
    "random_twins": ("random_twins", "Layer profiles of pretrained models beside the same models before any training."),
}


def profile_study(config: Config) -> Study:
    settings, preset = config.profiles, config.name

    def measured(name: str, module: str, inputs: Roles, **arguments: Any) -> Node:
        module = own_or(f"lim.measures.{module}", f"lim.studies.layers.{module.removeprefix('profile_')}")
        return table(preset, name, f"{module}:{name}_table", inputs, score=settings.score, **arguments)

    if not settings.models:
        return Study(claims=[measured("profile_claims", "profile_claims", {})])
    _check_models(settings)
    texts = planned_texts(config)
    control = [scrambled_control(texts, settings.scramble_seed)]
    tags = [tags_node(text).labelled(text=text.name) for text in texts if settings.word_classes]
    runs = _runs(settings, settings.models, texts, control * settings.scramble)
    tables = {
        name: measured(name, "profile_tables", {"conductance": runs["conductance"], "tags": tags if tagged else []})
        for name, tagged in [
            ("profile", False),
            ("text_consistency", False),
            ("primacy_recency", False),
            ("word_classes", True),
            ("dominance", True),
        ]
    }
    evidence = {**runs, "tags": tags}
    if long := settings.long_window:
        size = {"window": long.window, "max_windows": long.max_windows}
        longer = _runs(settings, long.models or settings.models, texts[: long.texts], control * long.scramble, size)
        tables["long_window"] = measured("long_window", "profile_tables", {**longer, "doubled": [], "tags": tags})
        evidence |= {"long": longer["conductance"], "long_doubled": longer["doubled"]}
    if settings.unanchored_texts:
        bare = settings.changed({"anchor": False, "unanchored_texts": 0})
        evidence["unanchored"] = _runs(bare, settings.models, texts[: settings.unanchored_texts], [])["conductance"]
    if settings.patching:
        patched = [_patching(settings, model, texts[0]) for model in settings.models]
        tables["patching"] = measured("patching", "profile_tables", {**runs, "doubled": [], "patching": patched})
    if settings.random_twins.models:
        tables["random_twins"] = measured("random_twins", "profile_tables", _twins(settings, texts, config.seeds))
    figures = [
        figure(preset, name, caption, {source: tables[source]}, own_or(f"lim.plots.{name}", f"{_DRAWN_IN}.{name}"))
        for name, (source, caption) in _FIGURES.items()
        if source in tables
    ]
    changed = settings.windows().identity("max_windows") | settings.quadrature().identity("engine")
    changes = [f"{key}={value}" for key, value in changed.items()]
    return Study(figures, [measured("profile_claims", "profile_claims", evidence, changes=changes)])


def conductance_node(
    settings: ProfileSettings, model: str, text: Text, doubled: bool = False, weights: Node | None = None
) -> Node:
    """One model on one text, labelled for the profile tables. `weights` stands in for the model's own."""
    windows, rule = settings.windows(), settings.quadrature()
    # Under the adaptive rule GPT-2 needs about 30 nodes; without an anchor, most other models reach the cap.
    smooth = rule.rule == "adaptive" and ("gpt2" in model or windows.anchor)
    nodes = (min(rule.intervals, 30) if smooth else rule.intervals) * (2 if doubled else 1)
    passes = 2 * nodes * (15 if rule.engine == "captum" else 1)
    keys = {"windows": windows, "rule": rule, "doubled": doubled}
    return _node(
        "conductance", settings, model, text, keys, _cost(model, settings.dtype, text, windows, passes), weights
    )


def _patching(settings: ProfileSettings, model: str, text: Text) -> Node:
    windows = _budgeted(settings, model).windows()
    cost = _cost(model, settings.dtype, text, windows, _layers(model) * windows.window)
    return _node("patching", settings, model, text, {"windows": windows}, cost)


def _node(
    stage: str,
    settings: ProfileSettings,
    model: str,
    text: Text,
    keys: dict[str, Any],
    cost: Cost,
    weights: Node | None = None,
) -> Node:
    weights = weights or model_node(model)
    title = f"{weights.name.rpartition('-')[0]}-{text.name[:40]}-P{keys['windows'].window}"
    keys = {"text": text.name, "dtype": settings.dtype, **keys}
    node = run_node(stage, title, keys, {"model": weights, "text": text.node}, cost=cost)
    return node.labelled(model=model_label(model), text=text.name, scrambled=text.scrambled)


def _budgeted(settings: ProfileSettings, model: str) -> ProfileSettings:
    return settings.within(settings.budgets.get(model, Budget()))


def _runs(
    settings: ProfileSettings,
    models: Sequence[str],
    texts: list[Text],
    controls: list[Text],
    size: Mapping[str, Any] | None = None,
) -> dict[str, list[Node]]:
    """Each model on its share of the texts and on the controls, in the usual window or one of this `size`."""
    runs: dict[str, list[Node]] = {"conductance": [], "doubled": []}
    for model in models:
        own = _budgeted(settings, model)
        own = own.changed({**size, "budgets": {}, "random_twins": {}}) if size else own
        for text in texts[: settings.budgets.get(model, Budget()).texts] + controls:
            text.require(own.windows())
            runs["conductance"].append(conductance_node(own, model, text))
            if model in settings.doubled:
                runs["doubled"].append(conductance_node(own, model, text, doubled=True))
    return runs


def _twins(settings: ProfileSettings, texts: list[Text], seeds: Sequence[int]) -> dict[str, list[Node]]:
    """The models that have random twins, and those twins, on the same texts."""
    twins, chosen = settings.random_twins, texts[: settings.random_twins.texts]
    return {
        "conductance": [
            conductance_node(_budgeted(settings, model), model, text) for model in twins.models for text in chosen
        ],
        "random": [
            conductance_node(settings.within(twins), model, text, weights=random_twin_node(model, seed)).labelled(
                seed=seed
            )
            for model in twins.models
            for seed in seeds
            for text in chosen
        ],
    }


def _check_models(settings: ProfileSettings) -> None:
    long = (settings.long_window and settings.long_window.models) or ()
    named: dict[str, str] = {}
    for models in (settings.models, long):
        for model in models:
            if named.setdefault(model_label(model), model) != model or models.count(model) > 1:
                raise LimError(f"profiles.models: two models would both be called '{model_label(model)}' in tables")
    for place, chosen in (("doubled", settings.doubled), ("budgets", settings.budgets)):
        for model in chosen:
            if model not in named.values():
                raise LimError(f"profiles.{place}: {unknown('model', model, named.values())}")


def _layers(model: str) -> int:
    return 12 if parameters(model) < 3e8 else 32


def _cost(model: str, dtype: str, text: Text, windows: WindowSettings, passes: float) -> Cost:
    """From the arithmetic of `passes` through the blocks for each window: 60 GFLOP/s on a core, 15 TFLOP/s on a GPU."""
    size, tokens = parameters(model), windows.window * (1.25 if windows.unit == "word" else 1) + windows.anchor
    count = len(window_starts(text.words if windows.unit == "word" else text.tokens, windows))
    operations = count * passes * tokens * 2 * size * (0.62 if size < 3e8 else 0.9)  # embeddings cost nothing
    return Cost(
        cpu_seconds=8 + operations / 60e9,
        gpu_seconds=30 + size / 1e8 + operations / 15e12 if size > 1e7 else 0,
        **pretrained_memory(size, dtype, profiling_mb(size, tokens, count, passes)),
        disk_mb=count * tokens * _layers(model) * 2e-5,
    )
