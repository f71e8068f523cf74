"""Reading a table from a path."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Any

import pandas as pd
from anndata import AnnData, read_h5ad

from ..._inputs.names import as_names
from ..._utils.messages import listing
from .entries import is_number, read_entries
from .header import TOP_ROWS, below_header, find_header
from .headings import FEATURE_NAMES, IDENTIFIER

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_SEPARATORS = "\t;,|"
"""By precedence: a semicolon's table may have decimal commas in every row, and a tab's may have both."""
_DECIMAL_POINT = re.compile(r"(?![+-]?[1-9]\d{0,2}\.\d{3}\s*$)[+-]?\d*\.\d+([eE][+-]?\d+)?\s*")
"""A number whose point cannot group thousands, as that of `1.234` may."""
_NO_DECIMAL_SIGN = "\a"
"""A character that no number has. Fractions then stay text, which `read_entries` judges by the whole table."""
_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"]
"""What R, Excel, Python and databases write for a missing value, outside the columns of names."""
_ZERO_PADDED = re.compile(r"0\d+")


def read_file(name: str, location: str | os.PathLike[str]) -> pd.DataFrame | AnnData:
    """Read delimited text, a workbook or an `.h5ad` file. `name` is the argument that it was given as."""
    path = Path(location).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"`{name}` must be a table or the path of one, and there is no file {str(path)!r}.")
    if path.suffix.lower() == ".h5ad":
        return read_h5ad(path)
    is_compressed = path.suffix.lower() in _OPENERS
    opener = _OPENERS.get(path.suffix.lower(), open)
    suffix = (path.with_suffix("") if is_compressed else path).suffix.lower()
    try:
        if suffix in _WORKBOOKS:
            with opener(path, "rb") as file:
                return _read_workbook(name, file.read())
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return _read_text(name, file)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path.name!r} is not UTF-8 text, a workbook or an .h5ad file. If it is a table, save it as "
            "'CSV UTF-8', or pass `pd.read_csv(path, encoding=...)`."
        ) from error
    except (csv.Error, pd.errors.ParserError, EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name!r}, given as `{name}`, is damaged or is no table: {error}") from error


def _read_workbook(name: str, content: bytes) -> pd.DataFrame:
    if not content:
        raise ValueError(f"{name!r} has no rows.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The xlrd engine is deprecated")  # by pandas
        sheets = pd.read_excel(io.BytesIO(content), sheet_name=None, header=None, dtype=object)
    tables = {title: sheet for title, sheet in sheets.items() if not sheet.empty}
    if not tables:
        raise ValueError(f"{name!r} has no rows.")
    if len(tables) > 1:  # the others may be notes
        tables = {title: sheet for title, sheet in tables.items() if _has_numbers(sheet)} or tables
    if len(tables) > 1:
        raise ValueError(
            f"The workbook of {name!r} has several tables: {listing(tables)}. "
            "Choose one, with `pd.read_excel(path, sheet_name=...)`."
        )
    return below_header(name, *tables.values())


def _has_numbers(sheet: pd.DataFrame) -> bool:
    return int(is_number(read_entries(sheet.iloc[:TOP_ROWS])[1]).any(axis=1).sum()) > 1


def _read_text(name: str, file: IO[str]) -> pd.DataFrame:
    lines = list(islice(file, TOP_ROWS))
    if not "".join(lines).strip():
        raise ValueError(f"{name!r} has no rows.")
    separator = _separator(lines)
    top = _split(lines, separator)
    position = find_header(name, pd.DataFrame(list(zip_longest(*top, fillvalue=""))).T)
    body = [row for row in top[position + 1 :] if any(row)]
    header = _full_header(top[position], body)
    columns = [[row[j] for row in body if j < len(row)] for j in range(len(header))]
    as_text = {j for j, entries in enumerate(columns) if _must_stay_text(header[j], entries)}
    has_decimal_points = any(_DECIMAL_POINT.fullmatch(entry) for row in body for entry in row)

    file.seek(0)
    for _ in islice(csv.reader(file, delimiter=separator, skipinitialspace=True), position + 1):
        pass
    table = pd.read_csv(
        file,
        sep=separator,
        header=None,
        names=range(len(header)),
        dtype=dict.fromkeys(as_text, object),
        keep_default_na=False,
        na_values={j: [""] if j in as_text else _GAPS for j in range(len(header))},
        decimal="." if has_decimal_points else _NO_DECIMAL_SIGN,
        skipinitialspace=True,
        low_memory=False,
    )
    return table.set_axis(as_names(header), axis=1)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _separator(lines: list[str]) -> str:
    """Return the separator that gives the most lines one number of fields. Spaces serve where there is no other."""
    # csv.Sniffer is misled by titles and by decimal commas.
    agreement = {}
    for separator in _SEPARATORS:
        try:
            widths = Counter(len(row) for row in _split(lines, separator) if len(row) > 1)
        except csv.Error:  # a long line, left whole, exceeds the limit on a field's size
            continue
        agreement[separator] = max(widths.values(), default=0)
    best = max(agreement, key=agreement.__getitem__, default=" ")
    return best if agreement.get(best) else " "


def _full_header(header: list[str], body: list[list[str]]) -> list[str]:
    """Give the header a field for each column. R writes none for the row names."""
    is_one_short = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    if is_one_short and not _heads_names(header[0]):
        return ["", *header]
    width = max(map(len, body), default=0)
    return header + [""] * (width - len(header))


def _must_stay_text(heading: str, entries: list[str]) -> bool:
    """Tell a column of names that pandas could change: the cell `007` to 7, or the gene `nan` to a gap."""
    is_padded = any(map(_ZERO_PADDED.fullmatch, entries))
    if not heading:  # names, unless they are saved row numbers
        return not all(entry.isdigit() for entry in entries if entry) or is_padded
    return _heads_names(heading) or is_padded


def _heads_names(heading: str) -> bool:
    return bool(IDENTIFIER.fullmatch(heading) or FEATURE_NAMES.fullmatch(heading))
