"""Attention sinks: finding them, and recall without them."""

from lim.config.attention import TextSinkSettings

Settings = TextSinkSettings
