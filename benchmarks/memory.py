"""`python -m benchmarks.memory [traced] [resident]` sets the plan's estimates of memory beside measured peaks.

`resident` runs jobs on the processor, each in a process of its own. `traced` adds up the live tensors of the
`paper` preset's training steps without computing them, which is as near as a machine without a GPU gets to a card.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from unittest.mock import MagicMock

import psutil

from lim.config.load import load_config
from lim.formats.yaml import read_yaml
from lim.plan.graph import Plan
from lim.plan.grid import Cell, cells
from lim.plan.node import Node
from lim.plan.training_cost import step_mb

Row = tuple[str, float, float]
_WITHOUT_A_MODEL = ("dataset", "mask", "weights", "text")


def resident() -> Iterator[Row]:
    config = load_config(read_yaml(Path(__file__).with_suffix(".yaml")))
    with TemporaryDirectory() as folder, chdir(folder):
        for node in (node for node in Plan(config).nodes() if not node.suffixes):
            peak = _peak_mb(node)
            if node.stage not in _WITHOUT_A_MODEL:
                yield f"`{node.stage}`, {node.name.rpartition('-')[0]}", node.cost.memory_mb, peak


def _peak_mb(node: Node) -> float:
    """The sum of the high-water marks of a job's processes, which Linux keeps."""
    command = [sys.executable, "-m", "lim.runner.launch", f"{node.script}.py"]
    Path("order.json").write_text(json.dumps(node.order()), encoding="utf-8")
    marks = {}
    with Path("order.json").open() as order, Path("log").open("w") as log:
        job = psutil.Popen(command, stdin=order, stdout=log, stderr=subprocess.STDOUT)
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess, OSError, IndexError):
                for process in (job, *job.children(recursive=True)):
                    marks[process.pid] = int(
                        Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                    )
            sleep(0.05)
    if job.returncode:
        sys.exit(Path("log").read_text(encoding="utf-8"))
    return sum(marks.values()) * 1024 / 1e6


def traced() -> Iterator[Row]:
    chosen = (cell for cell in cells(load_config({"preset": "paper"})) if cell.condition == "default")
    for cell in (cell for cell in chosen if cell.task == "free_recall" and cell.shape.family != "rnn"):
        yield f"A step of {cell.model}", step_mb(cell.task, cell.data, cell.shape, cell.training), traced_mb(cell)


def traced_mb(cell: Cell) -> float:
    """One rank's share of two steps, on tensors that have sizes and no values."""
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.distributed._tools.mem_tracker import MemTracker

    from lim.models.scratch.build import build_model
    from lim.tasks.dataset import Dataset
    from lim.tasks.generate import write_dataset
    from lim.training.batches import Batches
    from lim.training.step import Stepper, start_accelerator

    size = cell.training.batch_size // cell.training.processes
    training = cell.training.changed({"processes": 1, "batch_size": size})
    with TemporaryDirectory() as folder:
        write_dataset(Path(folder), cell.task, cell.data.changed({"train_lists": size, "test_lists": 1}), 1)
        dataset, accelerator, tracker = Dataset(folder), start_accelerator(training), MemTracker()
        tracker._mod_tracker = MagicMock()  # its account by module allows only one forward pass
        batch = Batches(dataset, size, 1)[0]
    with FakeTensorMode(), tracker:
        model = build_model(cell.shape, len(dataset.vocabulary.tokens), dataset.sequence_length)
        model.to = lambda _: model
        stepper = Stepper(model, training, accelerator)
        for _ in range(2):
            stepper.step(batch)
    return sum(device["Total"] for device in tracker.get_tracker_snapshot("peak").values()) / 1e6


def main() -> None:
    print("| Job | Estimate (MB) | Peak (MB) | Ratio |\n|---|---|---|---|")
    for kind in sys.argv[1:] or ("traced", "resident"):
        for name, estimate, peak in {"traced": traced, "resident": resident}[kind]():
            missed = "" if peak <= estimate <= 1.25 * peak else ", missed"
            print(f"| {name} | {estimate:,.0f} | {peak:,.0f} | {estimate / peak:.2f}{missed} |", flush=True)


if __name__ == "__main__":
    main()
