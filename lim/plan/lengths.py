"""The figure `list_lengths`: each model, tested on lists of other lengths."""

from lim.config.schema import Config
from lim.plan.grid import cells
from lim.plan.outputs import Study, figure, table
from lim.plan.trained import tested_at

_NAME = "list_lengths"


def length_study(config: Config) -> Study:
    if not (config.evaluation.list_lengths and (grid := cells(config))):
        return Study()
    tests = [
        tested_at(length, cell, seed, config).labelled(
            experiment=cell.experiment * cell.apart, trained_on=[cell.data.lengths[0], cell.data.list_length]
        )
        for cell in grid
        for length in sorted({cell.data.list_length, *config.evaluation.list_lengths})
        for seed in cell.seeds
    ]
    points = table(config.name, _NAME, "lim.studies.memory.dials:length_table", {"evaluate": tests})
    caption = "Recall, and where it begins, on test lists of each length."
    module, note = "lim.studies.memory.figures.dial", "Whether a model learned is judged on its longest training lists."
    return Study([figure(config.name, _NAME, caption, {"points": points}, module, experiment=_NAME, note=note)])
