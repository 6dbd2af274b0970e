"""Made-up recordings: a whistle that rises or falls, from each stream's own pitch."""

from io import BytesIO

import numpy as np
import soundfile

RATE = 8000


def whistle(label, pitch=600, rate=RATE, seconds=0.3):
    time = np.arange(int(seconds * rate)) / rate
    hertz = pitch * 2 ** (time / seconds * (1 if label == "up" else -1))
    return 0.5 * np.sin(2 * np.pi * hertz.cumsum() / rate) * np.hanning(len(time))


def encoded(wave, rate=RATE, format="WAV", subtype=None):
    soundfile.write(file := BytesIO(), wave, rate, subtype, format=format)
    return file.getvalue()


def record(folder, streams=4, takes=8):
    random = np.random.default_rng(0)
    for stream, take, label in np.ndindex(streams, takes, 2):
        label = ["up", "down"][label]
        pitch, seconds = 500 + 80 * stream + random.normal(0, 30), random.uniform(0.2, 0.4)
        wave = whistle(label, pitch, RATE, seconds)
        (folder / f"s{stream}" / label).mkdir(parents=True, exist_ok=True)
        file = folder / f"s{stream}" / label / f"{take}.wav"
        file.write_bytes(encoded(wave + random.normal(0, 10 ** random.uniform(-4, -2), len(wave))))
    return folder
