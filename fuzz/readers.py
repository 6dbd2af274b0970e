"""Coverage-guided fuzzing of the readers: any file gives samples or an `AcclimateError`.

    pip install atheris
    python fuzz/readers.py CORPUS -max_total_time=600 -rss_limit_mb=2000 -timeout=20

CORPUS is a folder, which gets a few sound files to start from. To run one finding again, give its
file in the place of the folder. An input's first byte chooses the format, and its second the
options. For formats with a checksum, the rest is the content within the archive.
"""

import gzip
import io
import logging
import os
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import atheris
import numpy as np
import pandas as pd

with atheris.instrument_imports(include=["acclimate"]):
    from acclimate.data import read, read_for
    from acclimate.data.sources import arrow, delimited, sheets  # noqa: F401
    from acclimate.errors import AcclimateError
    from acclimate.modalities import fit_preprocessor
    from acclimate.modalities.summary import summary

ROWS = np.arange(24)
TABLE = pd.DataFrame(
    {
        "stream": ROWS // 22,
        "label": np.where(ROWS % 3, "ok", "NA"),
        "t": pd.date_range("2024-10-27 02:50", periods=len(ROWS), freq="min"),
        "v": np.sin(ROWS).round(1),
        "c": np.where(ROWS % 5, "a", "True"),
        "p_ok": 0.5,
    }
)
OPTIONS = [
    {},
    {"time": "t"},
    {"time": "t", "window": 2},
    {"time": "t,c", "missing": "-1", "decimal": ","},
    {"time": "t", "time_format": "%d/%m/%Y %H:%M", "window": 3, "gap": 90},
    {"scores": "p_", "encoding": "cp1252"},
    {"window": 2, "encoding": "utf-16"},
    {"time": "t", "time_format": "%Y-%m-%d %H:%M:%S %Z"},
]
MODELS = [(data.schema, fit_preprocessor(data)) for data in (read(TABLE, **o) for o in OPTIONS[:3])]
SHEET, ARRAY = "xl/worksheets/sheet1.xml", "x.npy"


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def members(archive):
    with ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(files):
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


WORKBOOK = members(written(lambda file: TABLE[:4].to_excel(file, index=False)))
ARRAYS = members(written(lambda file: np.savez(file, x=np.eye(2), stream=[1, 2], label=[1, 2])))
TEXTS = [
    TABLE.to_csv(index=False),
    "Title\n" + TABLE.to_csv(sep=";", decimal=",", date_format="%d.%m.%y %I:%M %p"),
    TABLE.to_csv(sep="\t", date_format="%d/%m/%Y %H:%M").replace("\n", "\n\t\t\t\tbar\t\t\n", 1),
    TABLE.to_csv(date_format="%H:%M:%S")[:-9],
    TABLE.assign(t=(TABLE.t[0] - TABLE.t) * -90).to_csv(),
    TABLE.assign(t=TABLE.t - pd.to_timedelta(np.minimum(ROWS // 10, 1), "h")).to_csv(),
    TABLE.assign(v="[1.5, 2]")[:4].to_csv(date_format="%Y%m%d%H%M%S"),
]
# A file's suffix, what makes the file of the fuzzer's bytes, and a sound example of those.
FORMATS = [
    *[(".csv", bytes, text.encode()) for text in TEXTS],
    (".csv.gz", gzip.compress, TEXTS[0].encode()),
    (".parquet", bytes, TABLE[:6].to_parquet(compression=None)),
    (".xlsx", lambda content: zipped(WORKBOOK | {SHEET: content}), WORKBOOK[SHEET]),
    (".npz", lambda content: zipped(ARRAYS | {ARRAY: content}), ARRAYS[ARRAY]),
    (".npz", bytes, zipped(ARRAYS)),
]
FOLDER = tempfile.TemporaryDirectory()


def use(data, preprocessor):
    prepared, _ = preprocessor.batch(data, np.arange(len(data)))
    assert np.isfinite(prepared).all()
    data.identity(), data.place(len(data) - 1), preprocessor.surprises(data)


def one(given):
    if len(given) < 2:
        return
    suffix, pack, _ = FORMATS[given[0] % len(FORMATS)]
    path = Path(FOLDER.name, "data" + suffix)
    path.write_bytes(pack(given[2:]))
    with suppress(AcclimateError):
        data = read(path, **OPTIONS[given[1] % len(OPTIONS)])
        summary(data)
        use(data, fit_preprocessor(data))
    schema, preprocessor = MODELS[given[1] % len(MODELS)]
    with suppress(AcclimateError):
        use(read_for(schema, path, labelled=False), preprocessor)


def main():
    if not (corpus := Path(sys.argv[1])).is_file():
        corpus.mkdir(exist_ok=True)
        for k, (_, _, example) in enumerate(FORMATS):
            for options in range(len(OPTIONS)):
                (corpus / f"sound-{k}-{options}").write_bytes(bytes([k, options]) + example)
    logging.disable()
    warnings.simplefilter("error")  # a user would see each of them
    sys.unraisablehook = lambda failure: (sys.__unraisablehook__(failure), os.abort())
    atheris.Setup(sys.argv, one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
