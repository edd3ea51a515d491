"""A run's loss curve: on held-out lists too, and readable while it trains."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from accelerate import Accelerator
from accelerate.tracking import TensorBoardTracker

from lim.errors import LimError
from lim.registry import load_task
from lim.store.paths import RESULTS
from lim.store.whole import whole_file
from lim.tasks.dataset import Dataset
from lim.tasks.trials import Examples
from lim.training.state import Progress
from lim.training.step import Stepper

COLUMNS = ("step", "loss", "floor", "gap", "held_out_loss", "held_out_gap")
HELD_OUT_LISTS = 64


class Watch:
    def __init__(
        self, dataset: Dataset, stepper: Stepper, progress: Progress, scratch: Path, accelerator: Accelerator
    ) -> None:
        lists = next(dataset.test_blocks(HELD_OUT_LISTS)).lists
        self._held_out = load_task(dataset.task).examples(lists, dataset.data, np.random.default_rng(dataset.seed))
        self._stepper, self._progress, self._scratch, self._accelerator = stepper, progress, scratch, accelerator
        for point in progress.curve:  # a state that the first release saved has no held-out loss
            point += [np.nan] * (len(COLUMNS) - len(point))

    def start_tensorboard(self) -> None:
        """What a stopped attempt logged after its last save is replaced."""
        if not find_spec("tensorboard"):
            raise LimError("training.tensorboard: needs `pip install 'lim[tensorboard]'`")
        name, after = self._scratch.name.removeprefix("train-"), self._progress.step + 1
        self._accelerator.log_with = [TensorBoardTracker(name, RESULTS / "tensorboard", purge_step=after)]
        self._accelerator.init_trackers(name)

    def held_out_loss(self) -> float:
        return self._stepper.response_loss(self._held_out)

    def log(self) -> float:
        """Close a stretch of the curve, and return its gap to the floor."""
        progress, held_out = self._progress, self.held_out_loss()
        loss, floor = np.mean(progress.recent, axis=0).tolist()
        point = [progress.step, loss, floor, loss - floor, held_out, held_out - floor_of(self._held_out)]
        progress.curve.append(point)
        progress.recent.clear()
        if self._accelerator.is_main_process:
            self.write(self._scratch)
            self._accelerator.log(dict(zip(COLUMNS[1:], point[1:], strict=True)), progress.step)
        return loss - floor

    def write(self, folder: Path) -> None:
        with whole_file(folder / "loss.csv") as draft:
            np.savetxt(draft, self._progress.curve, fmt="%.10g", delimiter=",", header=",".join(COLUMNS), comments="")


def floor_of(examples: Examples) -> float:
    """The least loss that a model can expect, for each scored token."""
    return float(examples.surprisal.sum() / examples.scored.sum())
