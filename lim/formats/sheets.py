"""Tables as people save them: CSV with any usual separator, Parquet or xlsx."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lim.errors import LimError
from lim.formats.text import MEGABYTE, read_text

MAX_MEGABYTES = 500
MAX_ROWS = 50_000_000
#: The header may lie this far down, under titles and notes.
HEADER_ROWS = 50
_SEPARATORS = ",\t;|"


def column_name(cell: object) -> str:
    """A header as code names it: ' Trial Type' is `trial_type`."""
    return re.sub(r"[\s_-]+", "_", str(cell).strip().casefold())


def read_sheet(path: Path, required: Sequence[str]) -> pd.DataFrame:
    """The table under the header that has the `required` columns, indexed by the file's row numbers.

    Cells of a text file stay text, `NA` and `007` included.
    """
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise LimError(f"{path}: an old or password-protected Excel file; save it as xlsx or CSV")
    reader = {b"PAR1": _read_parquet, b"PK\x03\x04": _read_xlsx}.get(magic, _read_delimited)
    return reader(path, required)


def _read_parquet(path: Path, required: Sequence[str]) -> pd.DataFrame:
    try:
        described = pq.read_metadata(path)
        if described.num_rows > MAX_ROWS:
            raise LimError(f"{path}: has {described.num_rows:,} rows; the limit is {MAX_ROWS:,}")
        table = pq.read_table(path).to_pandas(ignore_metadata=True, strings_to_categorical=True)
    except (pa.ArrowException, OSError) as error:
        raise LimError(f"{path}: damaged Parquet file ({error})") from None
    _find_header(path, [table.columns], required)
    return table.set_axis(table.index + 1)


def _read_xlsx(path: Path, required: Sequence[str]) -> pd.DataFrame:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_MEGABYTES * MEGABYTE:
            sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise LimError(f"{path}: not a readable xlsx file ({error})") from None
    if size > MAX_MEGABYTES * MEGABYTE:
        raise LimError(f"{path}: unpacks to more than the limit of {MAX_MEGABYTES} MB")
    tops = {name: sheet.head(HEADER_ROWS).to_numpy().tolist() for name, sheet in sheets.items()}
    found = [name for name, rows in tops.items() if any(not _missing(row, required) for row in rows)]
    if len(found) > 1:
        raise LimError(f"{path}: the sheets '{found[0]}' and '{found[1]}' both hold such a table; keep one")
    name = found[0] if found else next(iter(sheets))
    return _under_header(sheets[name].iloc[_find_header(path, tops[name], required) :], 1)


def _read_delimited(path: Path, required: Sequence[str]) -> pd.DataFrame:
    data = read_text(path, MAX_MEGABYTES).encode()
    lines = list(islice(io.BytesIO(data), HEADER_ROWS))
    # The header settles the separator: it is the one that splits some line into the required names.
    splits = [
        next(csv.reader([line[:10_000].decode(errors="replace")], delimiter=separator, skipinitialspace=True), [])
        for line in lines
        for separator in _SEPARATORS
    ]
    header, which = divmod(_find_header(path, splits, required), len(_SEPARATORS))
    # Titles become empty lines, so that a quotation mark in one cannot swallow the header.
    body = io.BytesIO(b"\n" * header + data[sum(map(len, lines[:header])) :])
    try:
        cells = pd.read_csv(
            body,
            sep=_SEPARATORS[which],
            skiprows=header,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise LimError(f"{path}: {str(error).rpartition('C error: ')[2]}") from None
    return _under_header(cells, header + 1)


def _under_header(cells: pd.DataFrame, first_row: int) -> pd.DataFrame:
    return cells.iloc[1:].set_axis(list(cells.iloc[0]), axis="columns").set_axis(cells.index[1:] + first_row)


def _missing(row: Iterable[object], required: Sequence[str]) -> list[str]:
    names = {column_name(cell) for cell in row}
    return [name for name in required if name not in names]


def _find_header(path: Path, rows: Iterable[Iterable[object]], required: Sequence[str]) -> int:
    missing = [_missing(row, required) for row in rows]
    if [] in missing:
        return missing.index([])
    absent = min(missing, key=len, default=required)
    raise LimError(f"{path}: no column named {' or '.join(absent)}; the header needs {', '.join(required)}")
