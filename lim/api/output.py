"""A command's `--out` folder."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lim.api.arguments import Place
from lim.errors import LimError
from lim.store.provenance import FILE_NAME, find_provenance, write_provenance
from lim.store.whole import check_writable, whole_files


class Output:
    def __init__(self, folder: Place, command: str, reads: Iterable[Place] = ()) -> None:
        """Refuse a folder that cannot be written to, or that holds anything's results but this command's."""
        self.folder, self._command, self._reads = Path(folder), command, [Path(file) for file in reads]
        check_writable(self.folder)
        self._earlier = (find_provenance(self.folder) or {}) if self.folder.is_dir() else {}
        if self._earlier and (self._earlier["stage"] != command or "code" in self._earlier):
            maker = f"{'the rule' if 'code' in self._earlier else 'lim'} {self._earlier['stage']}"
            raise LimError(f"{folder}: holds results of {maker}, whose {FILE_NAME} would be lost; choose another --out")

    @contextmanager
    def writing(self, settings: Any, **facts: Any) -> Iterator[Path]:
        """Yield an empty folder whose files move into place, with their provenance, if the block succeeds."""
        with whole_files(self.folder) as draft:
            yield draft
            write_provenance(draft, self._command, settings, **facts)
            written = {file.relative_to(draft).as_posix() for file in draft.rglob("*")}
            for target in (self.folder / name for name in written):
                if target.exists() and any(target.samefile(file) for file in self._reads if file.exists()):
                    raise LimError(f"{target}: is the input, and would be overwritten; choose another --out")
        if left := [
            name for name in self._earlier.get("outputs", ()) if name not in written and (self.folder / name).exists()
        ]:
            warnings.warn(f"{self.folder}: {', '.join(left)} are from an earlier run, not from this one", stacklevel=1)
