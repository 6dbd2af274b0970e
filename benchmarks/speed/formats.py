"""Drawn samples as the files and the request bodies that a user would have."""

import json
from base64 import b64encode
from io import BytesIO

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import csv, parquet

ROWS_A_SECOND = 40


def write(kind, drawn, path):
    """The suffix names the format."""
    roles = {kind.stream_column: drawn.streams, "label": drawn.labels}
    if path.suffix == ".folder":
        _write_folder(drawn, path)
    elif path.suffix == ".npz":
        np.savez(path, x=drawn.x, **roles)
    else:
        write_table = csv.write_csv if path.suffix == ".csv" else parquet.write_table
        write_table(_table(drawn, roles), path)


def body(sample):
    if isinstance(sample, dict):
        content = {"features": sample}
    elif sample.dtype == np.uint8:
        content = {"image": b64encode(_png(sample)).decode()}
    else:
        content = {"x": sample.astype(float).round(3).tolist()}
    return json.dumps(content).encode()


def _png(image):
    file = BytesIO()
    Image.fromarray(image).save(file, "png", compress_level=1)
    return file.getvalue()


def _write_folder(drawn, path):
    for k, (image, label, stream) in enumerate(zip(*drawn, strict=True)):
        (path / stream / label).mkdir(parents=True, exist_ok=True)
        (path / stream / label / f"{k:07}.png").write_bytes(_png(image))


def _table(drawn, roles):
    if isinstance(drawn.x, pa.Table):
        return pa.table(roles | {name: drawn.x[name] for name in drawn.x.column_names})
    if drawn.x.dtype == np.uint8:
        return pa.table(roles | {"image": [_png(image) for image in drawn.x]})
    return _log(drawn, roles)


def _log(drawn, roles):
    """Each stream's windows end to end, on a clock without gaps."""
    order = np.argsort(drawn.streams, stable=True)
    rows = np.repeat(order, drawn.x.shape[2])
    columns = {name: pa.array(values).take(rows) for name, values in roles.items()}
    columns["seconds"] = np.arange(len(rows)) / ROWS_A_SECOND
    channels = drawn.x[order].swapaxes(0, 1)
    return pa.table(columns | {f"channel{k}": each.ravel() for k, each in enumerate(channels)})
