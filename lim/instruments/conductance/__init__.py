"""How much each layer of a model draws on each position."""

from lim.config.profiles import ConductanceSettings

Settings = ConductanceSettings
