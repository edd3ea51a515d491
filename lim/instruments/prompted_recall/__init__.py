"""The memory tasks, put to a pretrained model as prompts."""

from lim.config.audit import RecallSettings

Settings = RecallSettings
