"""Request bodies: reading them within limits, and turning them into samples."""

import asyncio
from contextlib import suppress
from math import prod
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from fastapi import Request
from msgspec import Meta, Struct
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from acclimate.errors import SampleError
from acclimate.messages import quoted
from acclimate.model import Model
from acclimate.runtime.batch import BatchBuilder

MB = 1 << 20
MAX_IMAGE, MAX_JSON = 32 * MB, 4 * MB  # parsed JSON can take 25 times its size
MAX_HELD = 128 * MB  # all the bodies that are not yet answered
MAX_SAMPLES = 1024  # of a batch request
UPLOAD_SECONDS = 60
FORMS = 'a row goes in "features": {column: value}, an array in "x" and an image file in "image"'

T = TypeVar("T")


class Sample(Struct, forbid_unknown_fields=True):
    """Exactly one of: a table's row by column name, a nested list, or an image file in base64."""

    features: dict[str, Any] | None = None
    x: list[Any] | None = None
    image: bytes | None = None

    def raw(self, images: bool) -> Any:
        given = [form for form in (self.features, self.x, self.image) if form is not None]
        if len(given) != 1:
            raise SampleError('a sample has exactly one of "features", "x" and "image"')
        for column, value in (self.features or {}).items():
            if value != value:  # JSON has null for what is missing, so NaN is a client's fault
                raise SampleError(f"column {quoted(column)} is NaN; send null for a missing value")
        return _grey_pixels(self.x) if images and self.x else given[0]


class StreamSample(Sample, kw_only=True):
    """A sample and its stream."""

    stream: str


class Samples(Struct, forbid_unknown_fields=True):
    """Samples of any streams, each stream's in order. With `adapt` false, no stream changes."""

    samples: Annotated[list[Any], Meta(min_length=1, max_length=MAX_SAMPLES)]
    adapt: bool = True


class Upload:
    """A request's body, which counts against the server's limits until it has been answered."""

    def __init__(self, uploads: "Uploads", request: Request) -> None:
        self._uploads, self._request = uploads, request
        self._images = uploads.images
        self._size = 0
        self._content = b""
        self._headers = dict(request.scope["headers"])
        self._is_json = not self._images or b"json" in self._headers.get(b"content-type", b"")
        self._key = self._headers.get(b"idempotency-key", b"").decode(errors="backslashreplace")

    def __enter__(self) -> "Upload":
        if self._uploads.count >= self._uploads.max_count:
            raise HTTPException(
                429, f"{self._uploads.count} requests are waiting already; retry shortly"
            )
        self._uploads.count += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._uploads.count -= 1
        self._uploads.size -= self._size
        self._content = b""  # a refusal's traceback may hold on to this object

    async def read(self) -> None:
        """`Request.stream` would do, but an async generator is slow to start for one piece."""
        declared = int(self._headers.get(b"content-length", 0))
        self._check_size(declared)
        pieces: list[bytes] = []
        more = True
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while more:
                    message = await self._request.receive()
                    if message["type"] != "http.request":
                        raise HTTPException(400, "the body was cut short")
                    piece, more = message.get("body", b""), message.get("more_body", False)
                    if not self._size:  # curl and others label JSON as a form unless told
                        self._is_json |= piece.lstrip()[:1] in (b"{", b"[")
                    self._size += len(piece)
                    self._uploads.size += len(piece)
                    self._check_size(max(declared, self._size))
                    if self._uploads.size > MAX_HELD:
                        raise HTTPException(429, "too much data is waiting already; retry shortly")
                    pieces.append(piece)
        except TimeoutError:
            raise HTTPException(
                408, f"the body took over {UPLOAD_SECONDS} seconds to arrive"
            ) from None
        self._content = b"".join(pieces)

    def add_one(self, gathering: BatchBuilder, stream: str, adapt: bool) -> None:
        raw = _typed(self._json(), Sample).raw(self._images) if self._is_json else self._content
        gathering.add(stream, raw, self._key or None, adapt)

    def add_many(self, gathering: BatchBuilder) -> None:
        body = _typed(self._json(), Samples)
        for position, item in enumerate(body.samples):
            key = f"{self._key}\n{position}" if self._key else None
            try:
                sample = _typed(item, StreamSample)
                gathering.add(sample.stream, sample.raw(self._images), key, body.adapt)
            except SampleError as error:
                stream = item.get("stream") if isinstance(item, dict) else None
                gathering.refuse(stream if isinstance(stream, str) else "", str(error))

    def _check_size(self, size: int) -> None:
        kind, limit = (
            ("a JSON", self._uploads.max_json) if self._is_json else ("an image", MAX_IMAGE)
        )
        if size > limit:
            raise HTTPException(413, f"{kind} body may have up to {limit:,} bytes")

    def _json(self) -> Any:
        # Unlike msgspec's, this parser takes Python's NaN, so that one spoils only its own sample.
        try:
            return from_json(self._content, allow_inf_nan=True)
        except ValueError as error:
            raise SampleError(f"the body is not valid JSON: {error}") from None


class Uploads:
    """The number and bytes of the requests that are not yet answered. For the event loop only."""

    def __init__(self, model: Model, max_count: int) -> None:
        self.count = self.size = 0
        self.max_count = max_count
        self.images = model.schema.kind == "image"
        self.max_json = max(MAX_JSON, 32 * prod(model.preprocessor.shape))


def _grey_pixels(rows: list[Any]) -> Any:
    """The commonest body as an array, six times sooner than `prepare` makes one; else as it is."""
    if set(map(type, rows)) == {list} and len(set(map(len, rows))) == 1:
        with suppress(TypeError, ValueError):  # unless all are integers from 0 to 255
            pixels = b"".join(map(bytearray, rows))
            if pixels.strip(b"\0\1"):  # `prepare` has a rule of its own for only zeros and ones
                return np.frombuffer(pixels, np.uint8).reshape(len(rows), -1)
    return rows


def _typed(value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        hint = f"; {FORMS}" if issubclass(kind, Sample) else ""
        raise SampleError(f"the JSON has the wrong form: {error}{hint}") from None
