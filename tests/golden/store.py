"""`python -m tests.golden.store CHECKOUT COMMIT FOLDER`: have a release compute `inputs/`, and archive its results."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import psutil
import torch
import yaml

from lim.models.toy import toy_tokenizer
from tests.support.small_causal import small_causal
from tests.support.workflow import snakemake, snakemake_command, wait_for

HERE = Path(__file__).parent


def write_models(folder):
    for name in yaml.safe_load((folder / "every_kind.yaml").read_text())["audit"]["models"][1:]:
        family, keys = Path(name).name, {"hidden_size": 8, "num_attention_heads": 2}
        keys |= {} if family == "bloom" else {"intermediate_size": 8}
        model = small_causal(family, **keys, **({"num_local_experts": 2} if family == "mixtral" else {}))
        for weight in model.parameters():  # a few distinct values compress well
            weight.copy_(torch.round(weight * 4) / 4)
        model.save_pretrained(folder / name)
        toy_tokenizer().save_pretrained(folder / name)


def stop_midway(folder, release):
    """Train the longest run again, stop it, and put the finished one back beside its saved state."""
    runs = folder.glob("results/runs/train/*/training.json")
    run = max(runs, key=lambda file: json.loads(file.read_text())["steps"]).parent
    run.rename(folder / "finished")
    command = snakemake_command(
        folder, run.relative_to(folder), "--configfile", folder / "every_kind.yaml", tree=release
    )
    with subprocess.Popen(command, cwd=release, env=os.environ | {"LIM_WARM": "0"}) as started:
        wait_for(lambda: any(folder.glob("results/runs/partial/*/resume.pt")))
        psutil.Process(started.pid).children(recursive=True)[-1].send_signal(signal.SIGTERM)
    assert not run.exists()
    (folder / "finished").rename(run)


def is_kept(path):
    """Runs, and one figure with its table. The tagger's 15 MB are fetched again."""
    if path.parts[:3] == ("results", "runs", "tagger"):
        return path.name in ("provenance.json", "meta.json", "config.cfg")
    if path.parts[0] == "results" and path.parts[1] != "runs":
        return path.stem in ("task_demands", "demand_curves") and path.suffix in (".json", ".csv", ".parquet", ".png")
    return not path.parts[0].startswith(".") and path.suffix != ".lock"


def main(release, commit, folder):
    shutil.copytree(HERE / "inputs", folder, dirs_exist_ok=True)
    write_models(folder)
    for config in sorted(folder.glob("*.yaml")):
        only_runs = ("--omit-from", "table", "audit")
        snakemake(folder, "all", *only_runs, "--scheduler=greedy", "--configfile", config, tree=release)
    snakemake(folder, "results/smoke/figures/task_demands.png", "--configfile", config, tree=release)
    stop_midway(folder, release)
    files = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    with tarfile.open(HERE / f"{commit}.tar.xz", "w:xz", format=tarfile.GNU_FORMAT) as archive:
        for file in sorted(filter(is_kept, files), key=lambda file: (file.name, file)):
            entry = tarfile.TarInfo(file.as_posix())
            entry.size = (folder / file).stat().st_size
            archive.addfile(entry, io.BytesIO((folder / file).read_bytes()))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2], Path(sys.argv[3]).absolute())
