"""`lim run`: Snakemake on the workflow that was installed with lim, in the current directory."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from lim.store.paths import WORKFLOW, digest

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
    readable = _with_readable_configs(words)
    os.environ["LIM_UNLOCK"] = shlex.join(["lim", "run", "--unlock", *words])
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *snakemake_arguments(readable)])


def _with_readable_configs(words: Sequence[str]) -> list[str]:
    """Snakemake reads the config before the workflow can. It drops a key given twice, or ends in a traceback."""
    from lim.formats.yaml import read_setting

    option, readable = "", []
    for word in words:
        option, equals, value = word.partition("=") if word.startswith("-") else (option, "", word)
        if value and option in ("--configfile", "--configfiles"):
            word = f"{option}={_readable(value)}" if equals else _readable(value)
        elif option in ("--config", "-C") and value.partition("=")[2].lstrip().startswith("{"):
            read_setting(value)
        readable.append(word)
    return readable


def _readable(file: str) -> str:
    """The checked file, or a copy where Snakemake would stumble: over UTF-16, or a date such as 2024-13-45."""
    import yaml

    from lim.formats.yaml import read_yaml
    from lim.store.whole import whole_file

    values = read_yaml(Path(file))
    try:
        yaml.safe_load(Path(file).read_text(encoding="utf-8"))
    except ValueError:
        text = yaml.safe_dump(values, sort_keys=False)
        file = f".snakemake/lim/config-{digest(text)}.yaml"  # it stays, because a cluster's jobs read it too
        with whole_file(Path(file)) as draft:
            draft.write_text(text, encoding="utf-8")
    return file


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
