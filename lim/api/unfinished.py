"""Where an interrupted command keeps its finished pieces."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lim.store.paths import digest
from lim.store.provenance import package_versions

if TYPE_CHECKING:
    from lim.backends.local import Pretrained


class Unfinished:
    def __init__(self, root: Path | None) -> None:
        self._root = root
        self.used: list[Path] = []

    def folder(self, loaded: "Pretrained", *identity: Any) -> Path | None:
        """A folder that only this model with these settings finds again; None for a call without `out`."""
        if self._root is None:
            return None
        # The weights themselves, since a folder or a loaded model can change and keep its name.
        weights = [repr(float(weight.detach().flatten()[::61].float().sum())) for weight in loaded.model.parameters()]
        words = [len(loaded.tokenizer), getattr(loaded.tokenizer, "chat_template", None)]
        model = [loaded.facts(), loaded.model.config.to_json_string(), weights, words]
        self.used.append(self._root / digest([model, package_versions(), identity]))
        return self.used[-1]


@contextmanager
def unfinished(out: str | PathLike[str] | None) -> Iterator[Unfinished]:
    """Pieces lie in `out/.unfinished` until the block succeeds."""
    root = None if out is None else Path(out) / ".unfinished"
    work = Unfinished(root)
    yield work
    for folder in work.used:
        shutil.rmtree(folder, ignore_errors=True)
    if root:
        with suppress(OSError):  # another command's pieces may lie there
            root.rmdir()
