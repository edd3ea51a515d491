"""The nodes that audit the models of `audit.models`."""

from collections import Counter
from collections.abc import Sequence

from lim.config.audit import AuditSettings
from lim.config.schema import Config
from lim.plan.node import Cost, Node, run_node
from lim.plan.outputs import Study
from lim.plan.pretrained import model_label, model_node, parameters
from lim.plan.profiles import conductance_node
from lim.plan.texts import Text, planned_texts
from lim.store.paths import PACKAGE, RESULTS, digest, file_digest

#: What a trial costs under each remedy, against a plain one.
_REMEDY_COSTS = {"reorder": 0.6, "rotary": 1.3, "sink_ablation": 1.4, "all": 3.3}


def audit_study(config: Config) -> Study:
    settings = config.audit
    if not settings.models:
        return Study()
    texts = planned_texts(config)
    inputs: dict[str, list[Node]] = {}
    for model, name in zip(settings.models, distinct_labels(settings.models), strict=True):
        for role, node in _parts(model, settings, texts).items():
            inputs.setdefault(role, []).append(node.labelled(model=name))
    templates = [file_digest(PACKAGE / "report" / "templates" / f"{name}.html") for name in ("base", "parts", "audit")]
    keys = {"audit": settings.resolved(), "templates": digest(templates)}
    cost = Cost(cpu_seconds=8 + 3 * len(settings.models))
    folder = RESULTS / config.name / "audit"
    return Study(others=[Node("audit", "report", folder, keys, inputs, cost=cost, suffixes=(".html",))])


def distinct_labels(names: Sequence[str]) -> list[str]:
    """What to call each model: the last part of its name, or more where that would not tell two apart."""
    short = [model_label(name) for name in names]
    labels = [label if short.count(label) == 1 else name for name, label in zip(names, short, strict=True)]
    seen: Counter[str] = Counter()
    for index, label in enumerate(labels):
        seen[label] += 1
        labels[index] = label if seen[label] == 1 else f"{label} ({seen[label]})"
    return labels


def _parts(model: str, settings: AuditSettings, texts: list[Text]) -> dict[str, Node]:
    weights, asked, recall = model_node(model), settings.retrieval, settings.recall
    title, common = weights.name.rpartition("-")[0], {"dtype": settings.dtype}

    read = {"model": weights, **{f"text_{number}": text.node for number, text in enumerate(texts, 1)}}
    keys = {**common, "length": settings.sinks.length, "samples": settings.sinks.samples}
    sinks = run_node(
        "audit_sinks", title, keys, read, cost=_cost(model, settings.sinks.length * settings.sinks.samples)
    )

    lengths = (
        asked.lengths or [10 * items for items in asked.items or ()] or [1024 >> n for n in range(asked.halvings + 1)]
    )
    remedied = min(asked.remedy_trials or asked.trials, asked.trials) * sum(_REMEDY_COSTS[r] for r in asked.remedies)
    tokens = len(asked.tasks) * (asked.trials + remedied) * sum(length + 50 * asked.positions for length in lengths)
    ablates = bool({"sink_ablation", "all"} & set(asked.remedies))
    retrieval = run_node(
        "audit_retrieval",
        title,
        {**common, "retrieval": asked, **({"threshold": settings.sinks.threshold} if ablates else {})},
        {"model": weights, **({"sinks": sinks} if ablates else {})},
        cost=_cost(model, tokens),
    )

    tokens = len(recall.tasks) * recall.trials * (recall.shots + 2) * 4 * recall.list_length
    profile = settings.profile.full(settings.dtype)
    return {
        "sinks": sinks,
        "retrieval": retrieval,
        "recall": run_node(
            "audit_recall", title, {**common, "recall": recall}, {"model": weights}, cost=_cost(model, tokens)
        ),
        "conductance": conductance_node(profile, model, texts[0]),
    }


def _cost(model: str, tokens: float) -> Cost:
    """From the tokens read: 45 GFLOP/s on a core, and 5 TFLOP/s on a GPU, which single prompts do not fill."""
    size = parameters(model)
    return Cost(
        cpu_seconds=8 + 2 * size * tokens / 45e9,
        gpu_seconds=30 + size / 1e8 + tokens / 2e3 + 2 * size * tokens / 5e12 if size > 1e7 else 0,
        memory_mb=3000 + 6e-6 * size,
        gpu_memory_mb=6000 + (5e-6 if size < 4e9 else 3e-6) * size,
    )
