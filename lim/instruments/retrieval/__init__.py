"""Retrieval accuracy by the position of the answer."""

from lim.config.audit import RetrievalSettings

Settings = RetrievalSettings

#: What tables call no remedy.
PLAIN = "none"
