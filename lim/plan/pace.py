"""How much longer jobs take here than their costs assume, as `lim doctor` has measured it."""

from pydantic import Field, PositiveFloat

from lim.config.base import Settings
from lim.formats.yaml import read_yaml
from lim.store.paths import RESULTS

PACE_FILE = RESULTS / "pace.yaml"


class Pace(Settings):
    cpu: PositiveFloat = 1.0
    gpu: PositiveFloat = 1.0
    #: Where each of the two was measured.
    measured: dict[str, str] = Field(default_factory=dict)


ASSUMED = Pace()


def load_pace() -> Pace:
    return Pace.parse(read_yaml(PACE_FILE), str(PACE_FILE)) if PACE_FILE.exists() else ASSUMED
