"""How release 0.3.0 made the folders beside this file. It runs under that release alone."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

import acclimate

HERE = Path(__file__).parent
random = np.random.default_rng(0)


def table(count):
    """Trees pay here, since the label depends on a threshold on both sides."""
    stream, size = np.arange(count) % 6, random.normal(size=count)
    odd = np.abs(size) + random.normal(0, 0.3, count) > 0.7
    return pd.DataFrame(
        {
            "stream": np.array(["007", "ana", "ben", "cleo", "dan", "José"])[stream],
            "label": np.where(odd, "odd", "usual"),
            "size": (size + stream / 10).round(2),
            "gappy": np.where(np.arange(count) % 7, random.normal(odd + stream).round(2), np.nan),
            "level": random.choice(["low", "high", "NA"], count),
            "p_odd": (0.4 + 0.1 * odd + random.uniform(-0.3, 0.3, count)).round(2),
            "day": pd.date_range("2024-01-05", periods=count).strftime("%d/%m/%Y"),
        }
    )


def hum(label):
    tone = 0.01 * np.sin(np.arange(400) * (0.5 + 0.2 * label))
    return (tone + random.normal(0, 0.05, 400)).round(3)


def write_sounds(folder, names):
    for k, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, hum(k % 2), 8000)
    return folder


def make(name, data, source, samples):
    folder, model = HERE / name, acclimate.fit(data)
    model.save(folder / "model")
    label = model.labels[0]
    with acclimate.Streams(model, folder / "streams.db", keep_keys=3e9) as streams:
        streams.predict_many("007", samples, labels=[label] + [None] * (len(samples) - 1))
        streams.learn("007", samples[1], label, key="first")
        health = streams.health("007")
    shutil.copy(folder / "streams.db", folder / "copy.db")
    with acclimate.Streams(model, folder / "copy.db") as streams:
        answers = [streams.predict("007", sample) for sample in samples]
    for file in {*folder.glob("copy.db*"), *folder.glob("*-lock")}:
        file.unlink()
    expected = {
        "id": model.id,
        "source": source.name,
        "stream": "007",
        "learned": {"sample": samples[1], "label": label, "key": "first"},
        "health": [health.confidence, health.accuracy],
        "next": [
            {"sample": sample, "seen": answer.seen, "probabilities": answer.probabilities}
            for sample, answer in zip(samples, answers, strict=True)
        ],
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    command = "predict", folder / "model", source, "--out", folder / "answers.csv"
    subprocess.run([sys.executable, "-m", "acclimate", *command], check=True)


if __name__ == "__main__":
    assert acclimate.__version__ == "0.3.0"
    sounds = write_sounds(HERE / "inputs" / "sounds", ["ana/1.wav", "ana/2.flac"])
    names = [f"{k % 3}/{k % 2}/{k}.wav" for k in range(60)]
    training = write_sounds(HERE / "training", names)
    hums = [{"array": hum(k).tolist(), "sampling_rate": 8000} for k in (0, 1)]
    make("sound-blend", acclimate.read(training), sounds, hums)
    shutil.rmtree(training)

    table(36).to_csv(HERE / "inputs" / "table.csv", index=False)
    rows = json.loads(table(6).drop(columns=["stream", "label", "day"]).to_json(orient="records"))
    data = acclimate.read(table(600), time="day", scores="p_")
    make("table-blend", data, HERE / "inputs" / "table.csv", rows)
