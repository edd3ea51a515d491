"""Tables as people save them: CSV with any usual separator, Parquet or xlsx."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lim.errors import LimError
from lim.formats.text import MEGABYTE, read_text

MAX_MEGABYTES = 500
MAX_ROWS = 50_000_000
MAX_SHEET_ROWS, MAX_SHEET_CELLS = 2**20, 20_000_000
#: The header may lie this far down, under titles and notes.
HEADER_ROWS = 50
_SEPARATORS = ",\t;|"


def column_name(cell: object) -> str:
    """A header as code names it: ' Trial Type' is `trial_type`."""
    return re.sub(r"[\s_-]+", "_", str(cell).strip().casefold())


def read_sheet(path: Path, *layouts: Sequence[str]) -> pd.DataFrame:
    """The table under the header that has the columns of one of the `layouts`, indexed by the file's row numbers.

    Cells of a text file stay text, `NA` and `007` included.
    """
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise LimError(f"{path}: an old or password-protected Excel file; save it as xlsx or CSV")
    reader = {b"PAR1": _read_parquet, b"PK\x03\x04": _read_xlsx}.get(magic, _read_delimited)
    return reader(path, layouts)


def _read_parquet(path: Path, layouts: Sequence[Sequence[str]]) -> pd.DataFrame:
    try:
        described = pq.read_metadata(path)
        if described.num_rows > MAX_ROWS:
            raise LimError(f"{path}: has {described.num_rows:,} rows; the limit is {MAX_ROWS:,}")
        table = pq.read_table(path).to_pandas(ignore_metadata=True, strings_to_categorical=True)
    except (pa.ArrowException, OSError) as error:
        raise LimError(f"{path}: damaged Parquet file ({error})") from None
    _find_header(path, [table.columns], layouts)
    return table.set_axis(table.index + 1)


def _read_xlsx(path: Path, layouts: Sequence[Sequence[str]]) -> pd.DataFrame:
    from openpyxl import load_workbook

    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MEGABYTES * MEGABYTE:
                raise LimError(f"{path}: unpacks to more than the limit of {MAX_MEGABYTES} MB")
            tops = {}
            for sheet in load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets:
                sheet.reset_dimensions()  # the size that a sheet states can be wrong, or stretched by one stray cell
                tops[sheet] = list(sheet.iter_rows(max_row=HEADER_ROWS, values_only=True))
            found = [sheet for sheet, rows in tops.items() if any(not _missing(row, layouts) for row in rows)]
            if len(found) > 1:
                names = f"'{found[0].title}' and '{found[1].title}'"
                raise LimError(f"{path}: the sheets {names} both hold such a table; keep one")
            top = tops[found[0]] if found else next(iter(tops.values()), [])
            header = _find_header(path, top, layouts)
            return _named_cells(path, found[0], top[header], header + 2)
    except LimError:
        raise
    except (zipfile.BadZipFile, zlib.error, LookupError, ValueError, SyntaxError, OSError) as error:
        raise LimError(f"{path}: not a readable xlsx file ({error})") from None


def _named_cells(path: Path, sheet: Any, header: Sequence[object], first_row: int) -> pd.DataFrame:
    """Only the columns with a name and the rows with a value, so that the space around the table costs nothing."""
    named = [column for column, name in enumerate(header) if name is not None]
    rows, previous = {}, None
    for number, row in enumerate(sheet.iter_rows(min_row=first_row, max_col=named[-1] + 1), first_row):
        # openpyxl gives one and the same tuple for all the rows that a file leaves out.
        if row is not previous and any(texts := [_cell_text(row[column]) for column in named]):
            rows[number] = texts
        previous = row
        if number > MAX_SHEET_ROWS or len(rows) * len(named) > MAX_SHEET_CELLS:
            limits = f"{MAX_SHEET_ROWS:,} rows or {MAX_SHEET_CELLS:,} cells"
            raise LimError(f"{path}: the table exceeds the limit of {limits}; save its columns as CSV")
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=[header[column] for column in named], dtype=str)


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # an error, such as #N/A
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _read_delimited(path: Path, layouts: Sequence[Sequence[str]]) -> pd.DataFrame:
    data = read_text(path, MAX_MEGABYTES).encode()
    lines = list(islice(io.BytesIO(data), HEADER_ROWS))
    # The header settles the separator: it is the one that splits some line into the required names.
    splits = [
        next(csv.reader([line[:10_000].decode(errors="replace")], delimiter=separator, skipinitialspace=True), [])
        for line in lines
        for separator in _SEPARATORS
    ]
    header, which = divmod(_find_header(path, splits, layouts), len(_SEPARATORS))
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
    return cells.iloc[1:].set_axis(list(cells.iloc[0]), axis="columns").set_axis(cells.index[1:] + header + 1)


def _missing(row: Iterable[object], layouts: Sequence[Sequence[str]]) -> list[str]:
    names = {column_name(cell) for cell in row if cell is not None}
    return min(([name for name in layout if name not in names] for layout in layouts), key=len)


def _find_header(path: Path, rows: Iterable[Iterable[object]], layouts: Sequence[Sequence[str]]) -> int:
    missing = [_missing(row, layouts) for row in rows]
    if [] in missing:
        return missing.index([])
    absent = min(missing, key=len, default=layouts[0])
    needed = "; or ".join(map(", ".join, layouts))
    raise LimError(f"{path}: no column named {' or '.join(absent)}; the header needs {needed}")
