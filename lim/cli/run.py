"""`lim run`: Snakemake on the workflow that was installed with lim, in the current directory."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from lim.errors import LimError
from lim.store.paths import WORKFLOW

_HELP = """\
usage: lim run [TARGET ...] [SNAKEMAKE'S OPTIONS]

Run the workflow in this directory. Results go to results/.

  lim run all                           every figure of the laptop preset, on all cores
  lim run all --config preset=smoke     another preset
  lim run all --configfile mine.yaml    your own models, texts and experiments
  lim run all --dry-run                 list the jobs, and run none
  lim run all --profile slurm           on a cluster; LIM_SITE names your account and partitions
  lim run --unlock                      go on after a run was killed

`snakemake --help` lists the other options."""


def pass_on(words: Sequence[str]) -> None:
    """Become Snakemake, so that it gets the terminal's signals and gives the exit status."""
    if {"-h", "--help"} & set(words):
        print(_HELP)
        return
    _check_config_files(words)
    os.environ["LIM_UNLOCK"] = shlex.join(["lim", "run", "--unlock", *words])
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *snakemake_arguments(words)])


def _check_config_files(words: Sequence[str]) -> None:
    """Snakemake reads these before the workflow can, and answers a mistake with a traceback."""
    from lim.formats.yaml import read_yaml

    option = ""
    for word in words:
        option, _, word = word.partition("=") if word.startswith("-") else (option, "", word)
        if word and option in ("--configfile", "--configfiles"):
            read_yaml(Path(word))
            try:
                Path(word).read_text(encoding="utf-8")
            except UnicodeDecodeError:
                raise LimError(f"{word}: Snakemake reads a config only as UTF-8; save it in that encoding") from None


def snakemake_arguments(words: Sequence[str]) -> list[str]:
    """The user's arguments, with the installed Snakefile, and with lim's profiles known by name."""
    arguments = ["--snakefile", str(WORKFLOW / "Snakefile")]
    for word in words:
        if word.startswith("--profile="):
            arguments += ["--profile", _profile(word.partition("=")[2])]
        else:
            arguments.append(_profile(word) if arguments[-1] == "--profile" else word)
    return arguments


def _profile(name: str) -> str:
    ours, theirs = WORKFLOW / "profiles" / name, Path(name)
    is_theirs = theirs.is_file() or any(theirs.glob("config*.yaml")) or any(theirs.glob("profile*.yaml"))
    return str(ours) if ours.is_dir() and not is_theirs else name
