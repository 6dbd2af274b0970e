"""Spreadsheets."""

import fnmatch
import re
from contextlib import suppress
from functools import partial, reduce
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError, MergedCellsNotSupported

from acclimate.data.cells import as_text
from acclimate.data.sources.arrays import DAMAGED, ArrayTable
from acclimate.data.sources.header import SEARCHED_ROWS, find_header, unit_rows, units_note
from acclimate.data.table import Table
from acclimate.errors import DataError
from acclimate.messages import listed, printable, quoted

MOST_EMPTY_CELLS = 2_000_000  # of a sheet that is over nine tenths empty
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^>/]*>')


def from_workbook(source: str, path: Path, key: str) -> Table:
    """The one sheet whose header names `key`."""
    content = path.read_bytes()
    if stray := _stray_cell(content):
        raise DataError(
            f"{source} has cells as far out as {stray}, and almost none before; delete the strays"
        )
    try:
        with CalamineWorkbook.from_filelike(BytesIO(content)) as book:
            sheets = {name: _load(book, name) for name in book.sheet_names}
            headers = {
                name: find_header(sheet.to_python(nrows=SEARCHED_ROWS), key)
                for name, (sheet, _) in sheets.items()
                if sheet.start
            }
    except CalamineError as error:
        raise DataError(f"{source} cannot be read as a workbook: {printable(str(error))}") from None
    if not headers:
        raise DataError(f"{source} is empty")
    tables = [name for name, ((keyed, width), _) in headers.items() if keyed and width > 1]
    if len(tables) > 1:
        raise DataError(
            f"{source} has a column {quoted(key)} on several sheets ({listed(tables)}); "
            "put the data on one sheet, in a file of its own"
        )
    chosen = max(headers, key=lambda name: headers[name][0])
    return _table(source, *sheets[chosen], headers[chosen][1], key)


def _load(book: CalamineWorkbook, name: str) -> tuple[Any, Any]:
    """A sheet and its merged ranges."""
    with suppress(MergedCellsNotSupported):
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        return sheet, sheet.merged_cell_ranges
    return book.get_sheet_by_name(name, load_merged_cells=False), []


def _table(source: str, sheet: Any, merged: Any, header: int, key: str) -> Table:
    # A cell such as #DIV/0! stays as its text, as in a CSV export, and does not pass for empty.
    rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(preserve_errors=True)
    ]
    units, (top, left) = unit_rows(rows[header:], key), sheet.start
    filled = [k for k in range(header + 1 + units, len(rows)) if any(map(as_text, rows[k]))]
    cells = np.array(rows, object)
    for (first, column), (last, _) in merged:  # a merged cell counts for each of its rows
        if header < first - top < len(rows) and 0 <= column - left < cells.shape[1]:
            cells[first - top : last - top + 1, column - left] = rows[first - top][column - left]
    columns = zip(rows[header], cells[filled].T, strict=True)
    table = ArrayTable(source, columns, np.array(filled, np.intp) + top + 1)
    table.notes = [units_note(top + header + 2, units)] if units else []
    return table


def _stray_cell(content: bytes) -> str | None:
    """Calamine holds the whole rectangle of a sheet's cells, so an .xlsx is measured first."""
    with suppress(*DAMAGED), ZipFile(BytesIO(content)) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            letters, rows, count = set(), [], 0
            for piece in iter(partial(archive.open(name).read, 1 << 20), b""):
                found = _FILLED_CELL.findall(piece)
                letters |= {column for column, _ in found}
                rows += [int(row) for _, row in found[:1] + found[-1:]]
                count += len(found)
            columns = {reduce(lambda n, c: 26 * n + c - 64, each, 0): each for each in letters}
            area = count and (max(rows) - min(rows) + 1) * (max(columns) - min(columns) + 1)
            if area - count > max(MOST_EMPTY_CELLS, 9 * count):
                return f"{columns[max(columns)].decode()}{max(rows)}"
    return None
