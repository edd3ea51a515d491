"""A part of the study as it is published: its tables, their record, and the figures that are drawn from them."""

import json
import shutil
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from matplotlib.collections import QuadMesh
from PIL import Image

from lim.instruments.retrieval import length_map
from lim.plots.style import house_style, save
from lim.report.lineage import lineage
from lim.store.provenance import read_provenance, record_file
from lim.store.whole import whole_folder
from scripts.figure_faults import faults

RECORD = "provenance.json"
_LARGEST_CSV = 150_000
_TABLES = ("claims.csv", "runs*.csv", "ablation_tests.csv")


def collect(results: Path, folder: Path) -> None:
    """The verdicts, the tables that no figure shows, and those that the figures are drawn from."""
    captions, figures = read_provenance(record_file(results / "report.html"))["settings"]["captions"], {}
    with whole_folder(folder) as draft:
        (draft / "tables").mkdir()
        for name in _TABLES:
            for table in (results / "tables").glob(name):
                shutil.copy(table, draft)
        for name, caption in captions.items():
            record = read_provenance(record_file(results / "figures" / f"{name}.png"))
            tables = {role: f"tables/{Path(path).name}" for role, (path,) in record["inputs"].items()}
            for file in tables.values():
                pd.read_parquet(results / file).to_parquet(draft / file, compression="zstd")
            figures[name] = {"caption": caption, "tables": tables} | {
                key: record["settings"][key] for key in ("plot", "arguments")
            }
        records = lineage([*(results / "figures").glob("*.png"), results / "tables" / "claims.parquet"])
        runs = {
            f"{path.parent.name}/{path.name}": own["code"] for path, own in sorted(records.items()) if path.is_dir()
        }
        last = max(records.values(), key=lambda own: own["created"])
        about = {
            "created": last["created"][:10],
            "commits": sorted({own["git"]["commit"][:7] for own in records.values()}),
        }
        about |= {"packages": last["packages"], "figures": figures, "runs": runs}
        (draft / RECORD).write_text(json.dumps(about, indent=1) + "\n", encoding="utf-8")


def redraw(folder: Path) -> list[str]:
    """Write the figures with their plotted values, and a page that lists them. Return their faults."""
    record, part = json.loads((folder / RECORD).read_text(encoding="utf-8")), folder.name
    tables = ", ".join(f"[{file.name}]({file.name})" for name in _TABLES for file in sorted(folder.glob(name)))
    made = f"Made on {record['created']} at commit {', '.join(record['commits'])} ([record]({RECORD}))."
    page = [
        f"# The study's part `{part}`",
        f"{made} {record.get('note', '')}".strip(),
        f"[Findings](../../findings.md) says what it shows. Tables: {tables}.",
    ]
    found = []
    with TemporaryDirectory() as temporary, house_style():
        for name, about in record["figures"].items():
            read = {role: pd.read_parquet(folder / table) for role, table in about["tables"].items()}
            drawing = import_module(about["plot"]).draw(**read, **about["arguments"])
            save(drawing, Path(temporary), name, f"Preset study-{part}.")
            found += [f"{part}/{name}: {fault}" for fault in faults(drawing.figure)]
            picture = Image.open(Path(temporary, f"{name}.png")).convert("RGB")
            if not drawing.figure.findobj(QuadMesh):  # a third of the space, but it would band a colour scale
                picture = picture.quantize(method=Image.Quantize.FASTOCTREE)
            picture.save(folder / f"{name}.png", optimize=True)
            sources = list(about["tables"].values())
            if (values := Path(temporary, f"{name}.csv")).stat().st_size <= _LARGEST_CSV:
                sources.insert(0, Path(shutil.copy(values, folder)).name)
            links = ", ".join(f"[{Path(file).name}]({file})" for file in sources)
            page += [f"## `{name}`", f"{about['caption']} Numbers: {links}.", f"![{about['caption']}]({name}.png)"]
    (folder / "README.md").write_text("\n\n".join(page) + "\n", encoding="utf-8")
    return found


def redraw_map(table: Path) -> list[str]:
    """Write an audit's map beside its table. Return its faults."""
    with TemporaryDirectory() as temporary, house_style():
        drawing = length_map.draw(pd.read_csv(table))
        save(drawing, Path(temporary), table.stem, "")
        shutil.copy(Path(temporary, f"{table.stem}.png"), table.parent)
        return [f"{table.stem}: {fault}" for fault in faults(drawing.figure)]
