"""Usage: python train.py FOLDER. Fits the page's model: scikit-learn's digits in made-up hands."""

import sys

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits

import acclimate

SIDE, FILL = 20, 0.8  # a digit spans that share of the image, as in pad.js


def hands(count=100, samples=60):
    """Each hand has its own slant and width, and its own bent shape of each digit."""
    digits, rng = load_digits(), np.random.default_rng(0)
    sources = [rng.permutation(digits.images[digits.target == k]) for k in range(10)]
    rows = []
    for hand in range(count):
        slant, width = rng.normal(0.1, 0.2), rng.uniform(0.8, 1.5)
        bends = rng.normal(0, 0.6, (10, 2, 4, 4))
        for k in rng.integers(10, size=samples):
            bend = rng.normal(bends[k], 0.3)
            rows.append((written(sources[k][hand], rng.normal(slant, 0.08), width, bend), k, hand))
    x, label, stream = map(np.array, zip(*rows, strict=True))
    return {"x": x, "label": label, "stream": stream}


def written(digit, slant, width, bend):
    """From 8 x 8 values of up to 16. `bend` moves a coarse grid of points, in those pixels."""
    y, x = (np.indices((SIDE, SIDE)) - (SIDE - 1) / 2) * 8 / (FILL * SIDE)
    moves = [ndimage.zoom(each, SIDE / len(each)) for each in bend]
    places = np.array([y, x / width + slant * y]) + moves + 3.5
    ink = ndimage.map_coordinates(digit, places, mode="grid-constant")
    return np.interp(ink, [4, 12], [0, 255]).astype(np.uint8)  # as sharp as a pen's stroke


if __name__ == "__main__":
    acclimate.fit(hands(), steps=150).save(sys.argv[1])
