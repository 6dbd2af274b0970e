"""Spreadsheets."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError

from acclimate.data.cells import as_text
from acclimate.data.sources.header import find_header
from acclimate.data.table import MemoryTable, Table
from acclimate.errors import DataError
from acclimate.messages import listed, printable, quoted


def from_workbook(source: str, path: Path, key: str) -> Table:
    """The one sheet whose header names `key`."""
    try:
        with CalamineWorkbook.from_filelike(BytesIO(path.read_bytes())) as book:
            sheets = {name: _rows(book, name) for name in book.sheet_names}
    except CalamineError as error:
        raise DataError(f"{source} cannot be read as a workbook: {printable(str(error))}") from None
    headers = {name: find_header(rows, key) for name, rows in sheets.items() if rows}
    if not headers:
        raise DataError(f"{source} is empty")
    tables = [name for name, ((keyed, width), _) in headers.items() if keyed and width > 1]
    if len(tables) > 1:
        raise DataError(
            f"{source} has a column {quoted(key)} on several sheets ({listed(tables)}); "
            "put the data on one sheet, in a file of its own"
        )
    sheet = max(headers, key=lambda name: headers[name][0])
    rows, header = sheets[sheet], headers[sheet][1]
    filled = [k for k in range(header + 1, len(rows)) if any(map(as_text, rows[k]))]
    cells = np.array(rows, object)[filled]
    columns = list(zip(rows[header], cells.T, strict=True))
    return MemoryTable(source, columns, np.array(filled, np.intp) + 1)


def _rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A cell such as #DIV/0! stays as its text, as in a CSV export, and does not pass for empty."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
