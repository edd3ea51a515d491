"""Retrieval accuracy by the position of the answer."""

from lim.config.audit import RetrievalSettings

Settings = RetrievalSettings
