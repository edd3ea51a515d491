"""A laboratory for positional bias in language models.

The names in `__all__` are the public Python interface, one function for each command, and `remedy`. They are
imported on first use, so `import lim` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lim.errors import LimError

__all__ = [
    "LimError",
    "audit",
    "instrument",
    "measure",
    "profile",
    "recall",
    "remedy",
    "retrieve",
    "sinks",
    "trace",
    "tune",
]

if TYPE_CHECKING:
    from lim.api.audit import audit
    from lim.api.instrument import instrument
    from lim.api.measure import measure
    from lim.api.profile import profile
    from lim.api.recall import recall
    from lim.api.remedy import remedy
    from lim.api.retrieve import retrieve
    from lim.api.sinks import sinks
    from lim.api.trace import trace
    from lim.api.tune import tune
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            return getattr(import_module(f"lim.api.{name}"), name)
        raise AttributeError(f"module 'lim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
