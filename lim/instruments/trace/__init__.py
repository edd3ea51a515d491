"""Where in depth an answer travels from its place in a long prompt to the question."""

from lim.config.audit import TraceSettings

Settings = TraceSettings

#: The parts of a prompt from the answer on.
REGIONS = ("answer", "between", "question", "last_token")
