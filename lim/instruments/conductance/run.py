"""Each layer's conductance in the windows of some texts."""

import warnings
from collections.abc import Iterator

import pyarrow as pa

from lim.backends.local import Pretrained
from lim.instruments.base import Work
from lim.instruments.conductance.input_path import InputPath
from lim.instruments.conductance.integrate import integrate, rule_in_use, tuned
from lim.instruments.conductance.shards import WindowedText, conductance_tables, run_in_shards, windowed_texts

NEEDS = ("internals",)
prepare = windowed_texts


def run(model: Pretrained, texts: list[WindowedText], work: Work) -> None:
    """`conductance.parquet` and `windows.parquet`."""
    rule = rule_in_use(model.model, work.settings.rule)
    if rule != work.settings.rule:
        family = model.model.config.model_type
        warnings.warn(f"{family} has no adapter, so it goes through Captum, slowly and with its rule", stacklevel=1)

    def tables(text: str, paths: list[InputPath]) -> Iterator[tuple[InputPath, dict[str, pa.Table]]]:
        for path, integral in integrate(model.model, paths, rule, work.settings.doubled):
            yield path, conductance_tables(text, path, integral, rule.tolerance)

    with tuned(model.model, rule):
        run_in_shards(model, texts, tables, "conductance", work)
    work.facts.update(rule=rule.rule, engine=rule.engine, steps=rule.intervals)
