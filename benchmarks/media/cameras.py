"""python -m benchmarks.media.cameras PHOTOS OUT

Deals the photos in PHOTOS/LABEL/IMAGE to six simulated cameras, as OUT/CAMERA/LABEL/IMAGE. Each
camera has its own tilt, blur, gamma, tint and noise, and no photo is used twice.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

CAMERAS = 6

source, out = map(Path, sys.argv[1:])
random = np.random.default_rng(0)
cameras = random.uniform(-1, 1, (CAMERAS, 7))
files = [
    file
    for label in sorted(source.glob("*/"))
    for file in random.permutation(sorted(label.iterdir()))
]
for k, file in enumerate(files):
    tilt, blur, gamma, noise, *tint = cameras[k % CAMERAS]
    image = Image.open(file).convert("RGB").rotate(12 * tilt, Image.Resampling.BICUBIC)
    values = np.asarray(image.filter(ImageFilter.GaussianBlur(float(0.7 + 0.7 * blur)))) / 255
    values = values ** np.exp(0.5 * gamma) * (1 + 0.2 * np.array(tint))
    values += random.normal(0, 0.02 * (1 + noise), values.shape)
    (folder := out / f"camera {k % CAMERAS}" / file.parent.name).mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * values.clip(0, 1)).astype(np.uint8)).save(folder / f"{file.stem}.jpg")
