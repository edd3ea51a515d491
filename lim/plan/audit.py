"""The nodes that audit the models of `audit.models` and `audit.served`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from lim.config.audit import AuditSettings, QuestionFiles, RetrievalSettings, TraceSettings
from lim.config.schema import Config
from lim.config.tuning import TuningSettings
from lim.errors import LimError
from lim.plan.footprint import pretrained_memory, reading_mb, tracing_mb
from lim.plan.node import Cost, Node, run_node
from lim.plan.outputs import Study, figure, table
from lim.plan.pretrained import distinct_labels, model_node, parameters
from lim.plan.profiles import conductance_node
from lim.plan.texts import Text, planned_texts
from lim.registry import INSTRUMENTS, REPORT_NAMES, RUN_NAMES
from lim.store.paths import PACKAGE, RESULTS, digest, file_digest, remembered_digest
from lim.texts.language import is_spaceless

#: What a trial costs under each remedy, against a plain one.
_REMEDY_COSTS = {"reorder": 0.6, "rotary": 1.3, "sink_ablation": 1.4}
_REMEDY_COSTS |= {"fallible_reorder": 0.6, "voting": 6, "attention_sorting": 1.2, "calibration": 2.5}
#: About so many settings of a remedy are searched.
_CANDIDATES = 4
#: What a further instrument is taken to read.
_UNKNOWN_TOKENS = 50_000
#: Planning opens no model.
_UNKNOWN_CONTEXT = 32_768
_TRACE_TABLES = ("trace", "trace_outcomes", "trace_effects", "trace_heads", "trace_patching")
#: What tracing a prompt, and patching one, cost in passes over it.
_TRACE_PASSES, _PATCHING_PASSES = 12, 8


def audit_study(config: Config) -> Study:
    settings = config.audit
    if not (names := [*settings.models, *settings.served]):
        return _traces(config.name, [])
    texts = planned_texts(config) if settings.models else []
    if texts and not is_spaceless(texts[0].read or ()):  # such a text's profile is left out, with the reason
        texts[0].require(settings.profile.readings(settings.dtype)["profile"].windows())
    inputs: dict[str, list[Node]] = {}
    parts = [
        *(_parts(model, settings, texts) for model in settings.models),
        *(_served(n, settings) for n in settings.served),
    ]
    for own, name in zip(parts, distinct_labels(names), strict=True):
        for role, node in own.items():
            inputs.setdefault(role, []).append(node.labelled(model=name))
    templates = [file_digest(PACKAGE / "report" / "templates" / f"{name}.html") for name in ("base", "parts", "audit")]
    keys = {
        "audit": settings.resolved() | {role: Path(file).name for role, file in settings.files.items()},
        "templates": digest(templates),
    }
    cost = Cost(cpu_seconds=8 + 3 * len(names))
    folder = RESULTS / config.name / "audit"
    reports = tuple(f"{INSTRUMENTS[name]}.report.{own}" for name in settings.parts() for own in REPORT_NAMES)
    page = Node("audit", "report", folder, keys, inputs, modules=reports, cost=cost, suffixes=(".html",))
    return replace(_traces(config.name, inputs.get("trace", [])), others=[page])


def _traces(preset: str, runs: list[Node]) -> Study:
    figures = [trace_figure(preset, "", runs)] if runs else []
    return Study(figures, [_trace_table(preset, "trace_claims", "trace_claims_table", runs)])


def trace_figure(preset: str, prefix: str, runs: list[Node]) -> Node:
    tables = {name: _trace_table(preset, prefix + name, "trace_table", runs, which=name) for name in _TRACE_TABLES}
    caption = "At which layers, and through which heads, an answer goes from its place in a prompt to the question."
    return figure(preset, f"{prefix}trace", caption, tables, f"{INSTRUMENTS['trace']}.figure")


def _trace_table(preset: str, name: str, function: str, runs: list[Node], **arguments: str) -> Node:
    node = table(preset, name, f"lim.studies.layers.traces:{function}", {"trace": runs}, **arguments)
    return replace(node, modules=(*node.modules, f"{INSTRUMENTS['trace']}.report.tables"))


def _parts(model: str, settings: AuditSettings, texts: list[Text]) -> dict[str, Node]:
    weights, asked, recall = model_node(model), settings.retrieval, settings.recall
    read = {f"text_{number}": text.node for number, text in enumerate(texts, 1)}

    def part(name: str, keys: dict[str, Any], inputs: dict[str, Node], tokens: float, longest: int) -> Node:
        return run_node(
            f"audit_{name}",
            weights.name.rpartition("-")[0],
            {"dtype": settings.dtype, **keys},
            {"model": weights, **inputs},
            files=settings.files if name == "retrieval" else None,
            modules=_modules(name),
            cost=reading_cost(model, settings.dtype, tokens, longest),
        )

    size = {"length": settings.sinks.length, "samples": settings.sinks.samples}
    size |= {"start_token": True} if settings.sinks.start_token else {}
    sinks = part("sinks", size, read, settings.sinks.length * settings.sinks.samples, 1024)
    sinks = replace(sinks, settings={"dtype": settings.dtype, "sinks": size})  # its path has these keys one level up

    lengths = asked.stated_lengths(_UNKNOWN_CONTEXT) or [10 * items for items in asked.items or ()]
    lengths = lengths or [1024 >> n for n in range(asked.halvings + 1)]
    reads = 0.6 * asked.positions if settings.data else 1  # a file's questions share only the start of their prompts
    remedied: float = min(asked.remedy_trials or asked.trials, asked.trials) + _CANDIDATES * asked.search_trials
    remedied *= sum(_REMEDY_COSTS[name] for name in sorted(asked.wanted_remedies))
    tokens = (
        len(asked.tasks) * (asked.trials + remedied) * sum(reads * length + 50 * asked.positions for length in lengths)
    )
    keys, inputs = ({"threshold": settings.sinks.threshold}, {"sinks": sinks}) if asked.may_ablate else ({}, {})
    recalled = len(recall.tasks) * recall.trials * (recall.shots + 2) * 4 * recall.list_length
    # The last number is the tokens held at once. Retrieval's allowance is for what it was measured to need besides.
    return {
        "sinks": sinks,
        "retrieval": part("retrieval", _questions(settings) | keys, inputs, tokens, 2500 + max(lengths)),
        "recall": part("recall", {"recall": recall}, {}, recalled, 16 * (recall.shots + 2) * 4 * recall.list_length),
        **{
            name: _optional(conductance_node(own, model, texts[0]))
            for name, own in settings.profile.readings(settings.dtype).items()
        },
        **{
            name: _optional(trace_node(model, weights, own, settings, min(max(lengths), settings.trace.longest)))
            for name, own in settings.parts().items()
            if isinstance(own, TraceSettings)
        },
        **{name: part(name, {name: own}, read, _UNKNOWN_TOKENS, 4096) for name, own in settings.added().items()},
    }


def trace_node(
    model: str, weights: Node, own: TraceSettings, settings: AuditSettings | TuningSettings, length: int
) -> Node:
    """`weights` is the model's own node, or an adapter's."""
    size = parameters(model)
    passes = own.trials * own.positions * _TRACE_PASSES + min(own.patched, own.positions) * _PATCHING_PASSES
    keys = {"dtype": settings.dtype, "trace": own, **contents_of(settings, "audit")}
    memory = pretrained_memory(size, settings.dtype, tracing_mb(size, length))
    cost = replace(reading_cost(model, settings.dtype, passes * length, length), **memory)
    title = weights.name.rpartition("-")[0]
    return run_node(
        "trace", title, keys, {"model": weights}, files=settings.files, modules=_modules("trace"), cost=cost
    )


def _optional(node: Node) -> Node:
    """At the same path. Its job records why it does not suit a model, where a study's job would fail."""
    return replace(node, settings={**node.settings, "optional": True})


def _served(name: str, settings: AuditSettings) -> dict[str, Node]:
    """The parts that need only replies. Their jobs mostly wait, and are taken to do so for ten minutes."""
    own: dict[str, dict[str, Any]] = {
        "retrieval": _questions(settings),
        "recall": {"recall": settings.recall},
    }
    return {
        part: run_node(
            f"audit_{part}",
            name,
            {"name": name, "served": settings.served[name], **keys},
            files=settings.files if part == "retrieval" else None,
            modules=_modules(part),
            cost=Cost(cpu_seconds=600, memory_mb=1500),
        )
        for part, keys in own.items()
    }


def _modules(name: str) -> tuple[str, ...]:
    return (*(f"{INSTRUMENTS[name]}.run.{own}" for own in RUN_NAMES), f"{INSTRUMENTS[name]}.Settings")


def _questions(settings: AuditSettings) -> dict[str, Any]:
    """The settings of retrieval, and the contents of its files."""
    asked: RetrievalSettings = settings.retrieval
    if settings.data and "tasks" not in asked.identity():  # the job would take an audit's default for the user's wish
        asked = RetrievalSettings.parse({key: value for key, value in asked.resolved().items() if key != "tasks"})
    return {"retrieval": asked, **contents_of(settings, "audit")}


def contents_of(settings: QuestionFiles, section: str) -> dict[str, str]:
    for role, file in settings.files.items():
        if not Path(file).is_file():
            raise LimError(f"{section}.{role}: {file}: no such file")
    return {role: remembered_digest(Path(file)) for role, file in settings.files.items()}


def reading_cost(model: str, dtype: str, tokens: float, longest: int) -> Cost:
    """From the tokens read: 45 GFLOP/s on a core, and 5 TFLOP/s on a GPU, which single prompts do not fill."""
    size = parameters(model)
    return Cost(
        cpu_seconds=8 + 2 * size * tokens / 45e9,
        gpu_seconds=30 + size / 1e8 + tokens / 2e3 + 2 * size * tokens / 5e12 if size > 1e7 else 0,
        **pretrained_memory(size, dtype, reading_mb(size, longest)),
    )
