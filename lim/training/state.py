"""Saving a run's state, and knowing when to."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from lim.models.scratch import SNAPSHOTS
from lim.store.paths import SET_ASIDE
from lim.store.pieces import Pieces
from lim.store.provenance import checksums
from lim.store.whole import whole_file

STATE_FILE = "resume.pt"


@dataclass
class Progress:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    #: A row of `loss.csv` for each log point.
    curve: list[list[float]] = field(default_factory=list)
    #: The (loss, floor) of each step since the last log point.
    recent: list[list[float]] = field(default_factory=list)
    #: The checksums of each snapshot so far, by step.
    snapshots: dict[str, Any] = field(default_factory=dict)


def save_state(folder: Path, model: torch.nn.Module, optimisers: list[Any], progress: Progress) -> None:
    """One piece, renamed into place: a second writer can replace it, but neither a writer nor a kill can tear it."""
    state = {
        "model": model.state_dict(),
        "optimisers": [optimiser.state_dict() for optimiser in optimisers],
        "progress": asdict(progress),
    }
    with whole_file(folder / STATE_FILE) as draft:
        torch.save(state, draft)


def load_state(folder: Path, model: torch.nn.Module, optimisers: list[Any]) -> Progress:
    """Put the saved state, if there is one, into the model and the optimisers."""
    if not (folder / STATE_FILE).exists():
        return Progress()
    # On the way to a GPU the file is mapped, so that the host need not hold a copy for each rank.
    mapped = next(model.parameters()).device.type != "cpu"
    state = torch.load(folder / STATE_FILE, map_location="cpu", weights_only=True, mmap=mapped)
    model.load_state_dict(state["model"])
    for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
        optimiser.load_state_dict(saved)
    return Progress(**state["progress"])


def check_state(folder: Path, snapshots: Sequence[int]) -> None:
    """Set a saved state aside if it is damaged, or if a snapshot from before it is: that cannot be made from it."""
    pieces = Pieces(folder, folder.parent.with_name(SET_ASIDE.name))
    if (file := pieces.find(STATE_FILE)) and snapshots:
        progress = Progress(**torch.load(file, map_location="cpu", weights_only=True, mmap=True)["progress"])
        for step in (str(step) for step in snapshots if step < progress.step):
            held = checksums(folder / SNAPSHOTS / step)
            if not held or held != progress.snapshots.get(step, held):
                pieces.reject(STATE_FILE, f"its snapshot of step {step} is damaged")
                return


class Alarm:
    """Says when to save: on a timer, on SIGURG (a scheduler's warning) and on SIGTERM, which also means stop."""

    def __init__(self, seconds: float) -> None:
        self.terminated = False
        self._seconds = seconds
        self.reset()

    @property
    def due(self) -> bool:
        return self.terminated or time.monotonic() >= self._deadline

    def reset(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def hear(self, number: int, _frame: Any) -> None:
        """Only take note: a step is never cut in two, and a second signal cannot break into a save."""
        self.terminated |= number == signal.SIGTERM
        self._deadline = 0.0


@contextmanager
def listening(handler: Any) -> Iterator[None]:
    """Send SIGURG and SIGTERM to `handler` inside this block. Only the main thread can hear signals."""
    numbers = (signal.SIGURG, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
