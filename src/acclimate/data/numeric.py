"""One raw sample as an array of numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.errors import SampleError


def as_array(raw: Any) -> NDArray[Any]:
    if isinstance(raw, list | tuple):
        raw = _from_lists(raw)
    elif not hasattr(raw, "__array__"):
        what = "nothing" if raw is None else f"a {type(raw).__name__}"
        raise SampleError(f"expected an array of numbers, but got {what}")
    array = np.asarray(unmasked(raw))
    if array.dtype.kind == "O":
        array = _from_lists(array)
    if array.dtype.kind not in "biuf":
        raise SampleError(f"expected an array of numbers, but got one of {array.dtype}")
    return array


def unmasked(cells: Any) -> Any:
    """NumPy's functions would take the fill values of a masked array for readings."""
    if getattr(cells, "mask", None) is None or not np.ma.is_masked(cells):
        return cells
    return np.where(cells.mask, np.nan if cells.dtype.kind == "f" else None, cells.data)


def shaped(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if array.shape != shape:
        raise SampleError(f"expected shape {shape}, but got {array.shape}")
    return array


def _from_lists(lists: Any) -> NDArray[Any]:
    # As objects first: given one long string, NumPy would make every element that wide.
    try:
        cells = np.array(lists, object)
    except ValueError:
        raise SampleError("the nested lists have different lengths") from None
    types = set(map(type, cells.reshape(-1)))
    for odd in types:
        if issubclass(odd, list | tuple | np.ndarray):
            raise SampleError("the nested lists have different lengths or are nested too deeply")
        if not issubclass(odd, int | float | np.integer | np.floating | np.bool_):
            what = (
                "a missing value" if odd.__name__ in ("NoneType", "NAType") else f"a {odd.__name__}"
            )
            raise SampleError(f"expected only numbers, but found {what}")
    if types == {bool}:
        return cells.astype(bool)
    whole = not any(issubclass(kind, float | np.floating) for kind in types)
    try:
        return cells.astype(np.int64 if whole else np.float64)
    except OverflowError:
        raise SampleError("an integer is too large") from None
