"""Python's text as an Arrow array."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa


def string_array(cells: Iterable[str]) -> pa.Array:
    """`pa.array` imports pandas where that is installed, which is a third of a short job."""
    encoded = [cell.encode(errors="backslashreplace") for cell in cells]  # a path may be no Unicode
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(encoded), *map(pa.py_buffer, (offsets, b"".join(encoded)))
    )
