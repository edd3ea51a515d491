"""A build hook that records the git commit in wheels and source archives, for `lim.store.provenance.git_state`."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

#: Beside the Snakefile in both.
PLACES = {"wheel": "lim/_workflow/commit.json", "sdist": "commit.json"}


def git_state(root: Path) -> str | None:
    """As JSON. Without its own `.git`, the tree may be a source archive that lies inside another repository."""
    with suppress(OSError, subprocess.CalledProcessError):
        if not (root / ".git").exists():
            return (root / PLACES["sdist"]).read_text(encoding="utf-8")
        commit, changes = (
            subprocess.check_output(["git", "--no-optional-locks", *words], cwd=root)
            for words in (["rev-parse", "HEAD"], ["status", "--porcelain"])
        )
        return json.dumps({"commit": commit.decode().strip(), "dirty": bool(changes)})
    return None


class CommitHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or not (state := git_state(Path(self.root))):  # a checkout asks git when it runs
            return
        self._folder = TemporaryDirectory()  # removed when the build lets go of the hook
        (file := Path(self._folder.name, "commit.json")).write_text(state, encoding="utf-8")
        build_data["force_include"][str(file)] = PLACES[self.target_name]
