"""The servers that ours is compared with: `python rivals.py empty|plain MODEL DB`."""

import socket
import sqlite3
import sys
from threading import Lock

import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

import acclimate

ROUTE = "/v1/streams/{stream}/predict"


def empty(app, *_):
    @app.post(ROUTE)
    async def nothing():
        return {}


def plain(app, folder, path):
    """What one would write first: the same ONNX step and durability, one request at a time."""
    model, lock = acclimate.load(folder), Lock()
    db = sqlite3.connect(path, check_same_thread=False)
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE streams (id TEXT PRIMARY KEY, seen INTEGER, state BLOB)"
    )

    class Sample(BaseModel):
        x: list

    @app.post(ROUTE)
    def predict(stream: str, sample: Sample):
        x = model.embed(model.prepare(sample.x)[None])
        with lock, db:
            row = db.execute("SELECT seen, state FROM streams WHERE id = ?", (stream,)).fetchone()
            seen, state = row or (0, bytes(4 * model.state_size))
            chances, weight, state = model.step(np.frombuffer(state, np.float32)[None], x)
            db.execute("REPLACE INTO streams VALUES (?, ?, ?)", (stream, seen + 1, state.tobytes()))
        return {
            "stream": stream,
            "prediction": model.labels[chances.argmax()],
            "confidence": float(chances.max()),
            "weight": weight.item(),
            "seen": seen + 1,
            "probabilities": dict(zip(model.labels, chances[0].tolist(), strict=True)),
        }


if __name__ == "__main__":
    app = FastAPI()
    app.get("/healthz")(lambda: "ok")
    {"empty": empty, "plain": plain}[sys.argv[1]](app, *sys.argv[2:])
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
