"""The nodes that tune the models of `tuning.models`."""

from dataclasses import replace

from lim.config.schema import Config
from lim.config.tuning import TuningSettings
from lim.plan.audit import contents_of, reading_cost, trace_figure, trace_node
from lim.plan.footprint import pretrained_memory, tracing_mb
from lim.plan.node import Cost, Node, run_node
from lim.plan.outputs import Study, figure, table
from lim.plan.pretrained import distinct_labels, model_node, parameters
from lim.plan.texts import planned_texts

_TABLES = "lim.studies.tuning"
_CAPTION = "Retrieval by position before and after tuning on each demand, on what was not trained on."


def tuning_study(config: Config) -> Study:
    settings, preset = config.tuning, config.name
    runs: dict[str, list[Node]] = {"untuned": [], "tune": []}
    traces = []
    for model, name in zip(settings.models, distinct_labels(settings.models), strict=True):
        weights = model_node(model)
        inputs = {"model": weights} | {f"text_{n}": text.node for n, text in enumerate(planned_texts(config), 1)}
        title, keys = weights.name.rpartition("-")[0], {"dtype": settings.dtype, **contents_of(settings, "tuning")}
        tests = keys | {"tests": settings.held_out()}
        plain = run_node("untuned", title, tests, inputs, files=settings.files, cost=_cost(model, settings, 0))
        runs["untuned"].append(plain.labelled(model=name))
        for demand, curve in settings.named_demands.items():
            for seed in config.seeds:
                own, cost = keys | {"tune": settings.of(curve, seed)}, _cost(model, settings, settings.steps)
                adapter = run_node("tune", f"{title}-seed{seed}", own, inputs, files=settings.files, cost=cost)
                runs["tune"].append(adapter.labelled(model=name, demand=demand, seed=seed))
                if (demand, seed) == (settings.traced, config.seeds[0]):
                    for source, label in ((weights, name), (adapter, f"{name} after the demand '{demand}'")):
                        node = trace_node(model, source, settings.trace(), settings, _length(settings))
                        traces.append(node.labelled(model=label))
    claims = [table(preset, "tuning_claims", f"{_TABLES}.claims:tuning_claims_table", runs)]
    if not settings.models:
        return Study(claims=claims)
    curves = table(preset, "tuning", f"{_TABLES}.tables:tuning_table", runs)
    figures = [figure(preset, "tuning", _CAPTION, {"tuning": curves}, "lim.instruments.tuning.figure")]
    figures += [trace_figure(preset, "tuning_", traces)] if traces else []
    return Study(figures, claims, [table(preset, "runs_tuning", f"{_TABLES}.tables:runs_table", runs)])


def _length(settings: TuningSettings) -> int:
    return max(settings.stated_lengths(32_768) or [10 * items for items in settings.items or ()] or [1024])


def _cost(model: str, settings: TuningSettings, steps: int) -> Cost:
    """The three tests read four times the length, and a step's way forward and back three times."""
    length, size = _length(settings), parameters(model)
    reads, contexts = (0.6 * settings.positions, 4) if settings.data else (1, 1)
    tokens = settings.trials * (4 * reads * length + 150 * settings.positions)
    tokens += 3 * steps * (settings.batch_size or contexts) * (length + 20 * settings.questions)
    cost = reading_cost(model, settings.dtype, tokens, 2500 + 2 * length)
    if not steps:
        return cost
    return replace(cost, disk_mb=20, **pretrained_memory(size, settings.dtype, tracing_mb(size, int(1.3 * length))))
