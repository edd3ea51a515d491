"""The node that makes a pretrained model available to jobs without a network."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from lim.errors import LimError
from lim.plan.node import Cost, Node, run_node
from lim.store.paths import cache_folder, digest, file_digest
from lim.store.whole import whole_file

#: The name of the tiny random model that the workflow makes itself.
TOY = "toy"
_MODEL_FILES = ("*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken", "model*.safetensors", "pytorch_model*.bin")
_KNOWN_SIZES = {"gpt2": 124e6, "distilgpt2": 82e6, "gpt2-medium": 355e6, "gpt2-large": 774e6, "gpt2-xl": 1.56e9}
_KNOWN_SIZES |= {"phi-2": 2.78e9, TOY: 4e4}


def model_node(name: str) -> Node:
    """The node for a Hugging Face name (`name@revision` pins it), a folder, or "toy".

    Scripts load it with `lim.backends.local.load_from_node`.
    """
    size = parameters(name)
    if name == TOY:
        return run_node("weights", TOY, {"toy": True}, cost=Cost(cpu_seconds=8))
    folder = Path(name).expanduser()
    if folder.is_dir():
        contents = {file.name: _remembered_digest(file) for file in _model_files(folder)}
        cost = Cost(cpu_seconds=2 + size / 5e7, disk_mb=4e-6 * size)
        return run_node("weights", "folder", {"contents": contents}, files={"folder": str(folder)}, cost=cost)
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?", name):
        raise LimError(f"model '{name}' is neither a folder nor a Hugging Face name")
    repository, _, revision = name.partition("@")
    cost = Cost(cpu_seconds=2 + size / 5e7, disk_mb=4e-6 * size)
    return run_node("weights", model_label(name), {"name": repository, "revision": revision or None}, cost=cost)


def random_twin_node(name: str, seed: int) -> Node:
    """The node for a model's architecture with random weights."""
    original, size = model_node(name), parameters(name)
    cost = Cost(cpu_seconds=8 + size / 2e7, memory_mb=2500 + 10e-6 * size, disk_mb=4e-6 * size)
    title = f"{original.name.rpartition('-')[0]}-random-seed{seed}"
    return run_node("weights", title, {"seed": seed}, {"model": original}, cost=cost)


def model_label(name: str) -> str:
    """What figures and tables call a model: the last part of its name."""
    folder = Path(name).expanduser()
    return folder.resolve().name if folder.is_dir() else name.partition("@")[0].rpartition("/")[2]


def parameters(name: str) -> float:
    """A guess at a model's size for cost estimates, from its files or its name. An unknown model counts as 1B."""
    folder = Path(name).expanduser()
    if name != TOY and folder.is_dir():
        return sum(file.stat().st_size for file in _model_files(folder)) / 3  # two or four bytes each
    label = model_label(name).lower()
    if stated := re.search(r"(?<![a-z0-9.])(\d+(?:\.\d+)?)([mb])(?![a-z])", label):
        return float(stated[1]) * {"m": 1e6, "b": 1e9}[stated[2]]
    return _KNOWN_SIZES.get(label, 1e9)


def _model_files(folder: Path) -> list[Path]:
    if not (folder / "config.json").is_file():
        raise LimError(f"{folder}: has no config.json, so it is not a Hugging Face model")
    files = {file for pattern in _MODEL_FILES for file in folder.glob(pattern) if file.is_file()}
    return sorted(files - {folder / "provenance.json", folder / "model.json"})


def _remembered_digest(file: Path) -> str:
    """Every job of a cluster run plans anew, so gigabytes of weights are read only when they have changed."""
    status = file.stat()
    return _digest_of(file.resolve(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@cache
def _digest_of(file: Path, state: tuple[int, ...]) -> str:
    if state[0] < 50e6:
        return file_digest(file)
    note = cache_folder() / "digests" / digest([str(file), state])
    if note.is_file():
        return note.read_text(encoding="ascii")
    found = file_digest(file)
    with suppress(OSError), whole_file(note) as draft:  # a read-only cache only costs time
        draft.write_text(found, encoding="ascii")
    return found
