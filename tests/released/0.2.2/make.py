"""How release 0.2.2 made the folders beside this file. It runs under that release alone."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import acclimate

HERE = Path(__file__).parent
random = np.random.default_rng(0)


def narrow_the_networks():
    """The formats are the same, in files a fraction of the size."""
    from acclimate.method import fast
    from acclimate.method.bodies import base, image, vector, window

    vector.HIDDEN = image.ImageBody.outputs = window.WindowBody.outputs = 8
    base.SteeredBody.scout_outputs = fast.CUE = fast.STYLE = fast.HIDDEN = 8
    fast.FastNetworks.dropout_shapes = [(8,)]
    stack, summary = image.ImageBody._stack, window.Summary
    image.ImageBody._stack = lambda self, _, *rest, **more: stack(self, (4, 4, 8), *rest, **more)
    window.Summary = lambda channels, length, _, outputs: summary(channels, length, 8, outputs)


def table(count):
    """Spellings that later releases take for missing, or for one another."""
    label = np.resize(["NA", "Yes", "yes", "1.0", "1"], count)
    level = ["NA", "null", "", "Yes", "yes", "1.0", "1", "N/A", "True"]
    return pd.DataFrame(
        {
            "stream": np.resize(["007", "NA", "7.0", "José"], count),
            "label": label,
            "size": (np.arange(count) % 5 + random.normal(size=count)).round(2),
            "gappy": np.where(np.arange(count) % 7, random.normal(size=count).round(2), np.nan),
            "level": np.resize(level, count),
            "day": pd.date_range("2024-01-05", periods=count).strftime("%d/%m/%Y")[::-1],
        }
    )


def log(count):
    label = np.arange(count) // 16 % 2
    return pd.DataFrame(
        {
            "stream": np.repeat(["ana", "ben"], count // 2),
            "label": np.array(["sit", "walk"])[label],
            "time": np.arange(count) / 50,
            "x": (random.normal(size=count) * (1 + 2 * label)).round(2),
            "y": (random.normal(size=count) + label).round(2),
        }
    )


def picture(label, white=255):
    pixels = random.uniform(0, 0.9, (12, 12))
    (pixels if label else pixels.T)[4:7] += (
        0.1  # faint, so that answers are unsure and show any change
    )
    return (pixels * white).astype(np.uint8 if white == 255 else np.uint16)


def pictures(white):
    labels = np.arange(2000) % 2
    x = [Image.fromarray(picture(label, white)) for label in labels]
    return {"x": x, "label": labels, "stream": np.arange(2000) // 500}


def write_pictures(folder):
    folder.mkdir(parents=True)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(picture(0)).save(folder / "grey.png")
    Image.fromarray(picture(1, 1023)).save(folder / "ten-bit.png")
    Image.fromarray(picture(0, 65535)).save(folder / "sixteen-bit.tif")
    Image.fromarray(picture(1).astype(np.float32) / 255).save(folder / "float.tif")
    Image.fromarray(np.dstack([picture(k % 2) for k in range(4)])).save(folder / "clear.png")
    colour = Image.fromarray(np.dstack([picture(0), picture(1), picture(1)]))
    colour.resize((400, 300), 0).save(folder / "large.jpg", quality=20, exif=turned, optimize=True)


def make(name, method, data, source, samples):
    folder = HERE / name
    model = acclimate.fit(data, method=method, steps=150)
    model.save(folder / "model")
    with acclimate.Streams(model, folder / "streams.db") as streams:
        streams.predict_many("007", samples)
    shutil.copy(folder / "streams.db", folder / "copy.db")
    with acclimate.Streams(model, folder / "copy.db") as streams:
        answers = [streams.predict("007", sample) for sample in samples]
    for file in {*folder.glob("copy.db*"), *folder.glob("*-lock")}:
        file.unlink()
    expected = {
        "id": model.id,
        "source": source.name,
        "stream": "007",
        "next": [
            {"sample": sample, "seen": answer.seen, "probabilities": answer.probabilities}
            for sample, answer in zip(samples, answers, strict=True)
        ],
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    command = "predict", folder / "model", source, "--out", folder / "answers.csv"
    subprocess.run([sys.executable, "-m", "acclimate", *command], check=True)


if __name__ == "__main__":
    assert acclimate.__version__ == "0.2.2"
    narrow_the_networks()
    inputs = HERE / "inputs"
    write_pictures(inputs / "images" / "ana")
    table(36).to_csv(inputs / "table.csv", index=False)
    log(64).to_csv(inputs / "log.csv", index=False)
    table(400).to_csv(inputs / "train-table.csv", index=False)
    levels = "NA", "null", None, "Yes", "yes", "YES", "1.0", "1", 1, True, "N/A", "NaN", "unseen"
    rows = [
        {"size": k % 5, "gappy": None if k % 3 else 0.5, "level": level}
        for k, level in enumerate(levels)
    ]
    windows = random.normal(size=(2, 2, 8)).round(2).tolist()
    for name, method in {"adaptive": "uncertainty", "static": "static"}.items():
        timed = {"time": "day"} if name == "adaptive" else {"ignore": "day"}
        data = acclimate.read(inputs / "train-table.csv", **timed)
        make(f"table-{name}", method, data, inputs / "table.csv", rows)
        data = acclimate.read(log(1600), time="time", window=8)
        make(f"window-{name}", method, data, inputs / "log.csv", windows)
        data = acclimate.read(pictures(255 if name == "adaptive" else 1023))
        make(
            f"image-{name}", method, data, inputs / "images", [picture(k).tolist() for k in (0, 1)]
        )
    (inputs / "train-table.csv").unlink()
