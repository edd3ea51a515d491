"""`make equivalent`: declare released code equivalent to today's, where its golden outputs show it.

Each run in `tests/golden/` is computed again from its stored inputs. A pair of digests is declared only if every run
that has this pair comes out the same.
"""

import json
import os
import runpy
import shutil
import sys
import tarfile
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import load_file

from lim.config.load import load_config
from lim.config.profiles import RuleSettings
from lim.formats.yaml import read_yaml
from lim.plan.graph import Plan
from lim.plan.node import Node
from lim.runner.launch import sparing_collections
from lim.store.freshness import EQUIVALENT, code_for
from lim.store.job import execute
from lim.store.paths import WORKFLOW
from lim.store.provenance import FILE_NAME, read_provenance
from lim.texts.tagger import tagger_folder

RELEASES = sorted((WORKFLOW / "tests" / "golden").glob("*.tar.xz"))
#: Rounding: other vector instructions add up in another order.
RELATIVE, ABSOLUTE = 1e-4, 1e-5
_NOT_RESULTS = ("seconds", "transformers_version")
Pair = tuple[str, str]


def unpack(release: Path, folder: Path) -> Path:
    with tarfile.open(release) as archive:
        archive.extractall(folder, filter="data")
    for tagger in folder.glob("results/runs/tagger/*"):
        shutil.copytree(tagger_folder(), tagger, ignore=shutil.ignore_patterns("meta.json"), dirs_exist_ok=True)
    return folder


def golden_runs() -> dict[Path, tuple[Node, Pair]]:
    """The runs that a release stored in this directory, each with today's digest and its own."""
    plans = [Plan(load_config(read_yaml(config))) for config in sorted(Path().glob("*.yaml"))]
    nodes = {node.path: node for plan in plans for node in plan.nodes()}
    records = {path: read_provenance(path) for path in sorted(Path().glob("results/runs/*/*")) if path in nodes}
    if lost := {file.parent for file in Path().glob(f"results/runs/*/*/{FILE_NAME}")} - records.keys():
        sys.exit(f"{min(lost)} is no longer found by the config that made it")
    return {
        path: (nodes[path], (code_for(record, nodes[path].code.digests), record["code"]))
        for path, record in records.items()
    }


def differences(node: Node) -> Iterator[str]:
    """Compute a stored run again, and name each of its files that comes out otherwise."""
    again = Path("again", node.stage, node.name)
    script = runpy.run_path(str(WORKFLOW / "workflow" / "scripts" / f"{node.script}.py"))
    order = node.order() | {"folder": str(again), "scratch": f"{again}.partial"}
    if node.stage == "conductance":  # a family that went through Captum took its rule, whichever was asked for
        taken = node.settings["rule"] | {"rule": read_provenance(node.path)["rule"]}
        order["settings"] = {**node.settings, "rule": taken}
    with Path(os.devnull).open("w") as bars, redirect_stderr(bars), warnings.catch_warnings(action="ignore"):
        execute(order, script["main"])
    for file in sorted(node.path.rglob("[!.]*")):
        if file.is_file() and file.name != FILE_NAME:
            try:
                _compare(file, again / file.relative_to(node.path))
            except (AssertionError, KeyError, FileNotFoundError) as error:
                yield f"{file}: {' '.join(str(error).split())[:300]}"


def _compare(released: Path, present: Path) -> None:
    """A table or a record may have gained columns or keys."""
    if released.read_bytes() == present.read_bytes():
        return
    if released.suffix == ".safetensors":
        torch.testing.assert_close(weights(present), weights(released), rtol=RELATIVE, atol=ABSOLUTE)
    else:
        old, new = _table(released), _table(present)
        pd.testing.assert_frame_equal(new[list(old)], old, rtol=RELATIVE, atol=ABSOLUTE)


def weights(file: Path) -> dict[str, torch.Tensor]:
    """Without the biases of GPT-2's keys. Softmax ignores them, so their gradient is rounding, which Adam scales up."""
    tensors = load_file(file)
    for name in (name for name in tensors if name.endswith("c_attn.bias")):
        tensors[name].chunk(3)[1].zero_()
    return tensors


def _table(file: Path) -> pd.DataFrame:
    if file.suffix == ".json":
        table = pd.json_normalize(json.loads(file.read_text(encoding="utf-8")))
        return table.drop(columns=list(_NOT_RESULTS), errors="ignore")
    assert file.suffix in (".csv", ".parquet"), "has other contents"
    table = pd.read_csv(file) if file.suffix == ".csv" else pd.read_parquet(file)
    if {"completeness_error", "delta"} <= set(table):  # it is divided by delta, which can be as small as rounding
        table["completeness_error"] *= table["delta"].abs()
        steered = table["delta"].abs() * RuleSettings().tolerance < ABSOLUTE  # rounding then decides where to stop
        table.loc[steered, ["nodes", "converged"]] = 0, False
    return table


def shown_equivalent() -> tuple[dict[str, list[str]], list[str]]:
    """For each of today's digests the released ones that give the same results, and each difference found."""
    pairs: dict[Pair, list[str]] = {}
    for release in RELEASES:
        with tempfile.TemporaryDirectory() as folder, chdir(unpack(release, Path(folder))):
            for node, pair in golden_runs().values():
                pairs.setdefault(pair, []).extend(differences(node))
    table: dict[str, list[str]] = {}
    for present, released in sorted(pair for pair, found in pairs.items() if not found):
        table.setdefault(present, []).append(released)
    return table, [line for found in pairs.values() for line in found]


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.set_num_threads(1)
    table, found = shown_equivalent()
    if "--check" not in sys.argv:
        lines = ",\n".join(f"  {json.dumps(present)}: {json.dumps(released)}" for present, released in table.items())
        EQUIVALENT.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
    if found:
        sys.exit("\n".join([*found, "Runs like these are not declared equivalent, and users will make them again."]))
    if table != json.loads(EQUIVALENT.read_text(encoding="utf-8")):
        sys.exit("The golden outputs are unchanged, but the code is not: run `make equivalent`.")


if __name__ == "__main__":
    with sparing_collections():
        main()
