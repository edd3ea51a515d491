"""The figures that users' plugins draw."""

from collections.abc import Sequence

from lim.config.schema import Config
from lim.errors import LimError, unknown
from lim.plan.grid import model_label
from lim.plan.node import Node
from lim.plan.outputs import figure
from lim.registry import FIGURES, PLUGINS, plugin_module
from lim.store.code import code, summary


def plugin_figures(config: Config, nodes: Sequence[Node]) -> list[Node]:
    """Each parameter of a plugin's `draw` names one of the tables among `nodes`, or is `palette`."""
    _check_helpers()
    tables = {node.name: node for node in nodes if node.stage == "table"}
    tables |= {"curves": tables["all_curves"]} if "all_curves" in tables else {}
    known = {"palette": [model_label(name, shape) for name, shape in config.models.items()]}
    figures = []
    for name, parameters in FIGURES.items():
        if any(node.stage == "figure" and node.name == name for node in nodes):
            raise LimError(f"plugins: there is a figure {name} already; rename {PLUGINS[name]}")
        if lacking := [wanted for wanted in parameters if wanted not in {*tables, *known}]:
            raise LimError(
                f"plugins: {PLUGINS[name]}: in this config, draw has an {unknown('table', lacking[0], tables)}"
            )
        drawn = {key: tables[key] for key in parameters if key in tables}
        arguments = {key: known[key] for key in parameters if key in known}
        module = plugin_module(name)
        figures.append(figure(config.name, name, summary(module) or name, drawn, module, **arguments))
    return figures


def _check_helpers() -> None:
    for name, path in PLUGINS.items():
        try:
            code(plugin_module(name))
        except SyntaxError as error:
            raise LimError(f"plugins: {path}: {error}") from None
