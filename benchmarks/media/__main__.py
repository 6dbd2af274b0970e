"""python -m benchmarks.media FOLDER [--parts accuracy,speed] [--sets A,B] [--backbone NAME]

FOLDER holds the data sets: tables, and folders STREAM/LABEL/FILE, which may be packed as .tar.xz.
Set OMP_NUM_THREADS=1, since times are those of one thread.
"""

import argparse
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import acclimate
from benchmarks.media import accuracy, speed

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--parts", default="accuracy,speed")
parser.add_argument("--sets")
parser.add_argument("--backbone")
options = parser.parse_args()

for source in sorted(options.folder.iterdir()):
    name = source.name.partition(".")[0]
    if options.sets and name not in options.sets.split(","):
        continue
    with TemporaryDirectory() as work:
        if source.name.endswith(".tar.xz"):
            with tarfile.open(source) as archive:
                archive.extractall(work, filter="data")
            source = Path(work, name)
        data = acclimate.read(source)
        print(f"## {name}: {len(data):,} {data.schema.kind}s, {len(data.names)} streams\n")
        if "accuracy" in options.parts:
            accuracy.measure(data, options.backbone)
        if "speed" in options.parts:
            speed.measure(data, options.backbone, Path(work))
