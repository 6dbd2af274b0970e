"""The forms that a request's samples may take, and turning a body into rows for the model."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qs

import msgspec
import numpy as np
from msgspec import Meta, Struct
from pydantic_core import from_json
from python_multipart.multipart import Field, File, create_form_parser

from acclimate.errors import SampleError
from acclimate.messages import quoted
from acclimate.model import Model
from acclimate.runtime.batch import label_index, stream_id
from acclimate.server.uploads import Body

MAX_SAMPLES = 1024  # of a batch request
MAX_FIELDS = 100  # of a form
FORMS = (
    'a row goes in "features": {column: value}, an array in "x", a text in "text", '
    'and a file in "image" or "sound"'
)

T = TypeVar("T")
Verb = Literal["predict", "peek", "learn"]
Base64 = Annotated[str, Meta(description="Base64, or a base64 data URI.")]


@dataclass(slots=True)
class Row:
    """One sample on its way to the model."""

    stream: str
    sample: Any = None  # raw at first, then prepared
    key: str | None = None
    adapt: bool = True
    label: int = -1  # its place among the model's, if it has one
    error: str | None = None


class Sample(Struct, forbid_unknown_fields=True):
    """Exactly one of: a table's row by column name, a nested list, a text, or a file in base64."""

    features: dict[str, Any] | None = None
    x: list[Any] | None = None
    text: str | None = None
    image: Base64 | None = None
    sound: Base64 | None = None

    def raw(self, model: Model) -> Any:
        if [self.features, self.x, self.text, self.image, self.sound].count(None) != 4:
            raise SampleError(f"a sample has exactly one field: {FORMS}")
        if self.text is not None:
            return self.text
        if self.features is None and self.x is None:
            if not model.preprocessor.suffixes:
                raise SampleError(f"the model takes no files; {FORMS}")
            return _typed(re.sub(r"^data:[^,]*;base64,", "", self.image or self.sound or ""), bytes)
        if self.features is None:
            deep = getattr(model.preprocessor, "pixel_range", None)
            takes_8_bits = model.schema.kind == "image" and not deep
            return _grey_pixels(self.x) if self.x and takes_8_bits else self.x
        for column, value in self.features.items():
            if value != value:  # JSON has null for what is missing, so NaN is a client's fault
                raise SampleError(f"column {quoted(column)} is NaN; send null for a missing value")
        return self.features


class LabelledSample(Sample):
    """A sample and its true label."""

    label: str | int | float | bool | None = None


class StreamSample(LabelledSample, kw_only=True):
    """A sample and its stream. A label, if it has one, is learned after its answer."""

    stream: str


class Samples(Struct, forbid_unknown_fields=True):
    """Samples of any streams, each stream's in order. With `adapt` false, only labels count."""

    samples: Annotated[list[Any], Meta(min_length=1, max_length=MAX_SAMPLES)]
    adapt: bool = True


def single_row(model: Model, body: Body, stream: str, verb: Verb, query: bytes) -> list[Row]:
    raw, label = body.content, None
    if body.is_json:
        sample = _from_json(body, LabelledSample if verb == "learn" else Sample)
        raw, label = sample.raw(model), getattr(sample, "label", None)
    elif body.content_type.lower().startswith(b"multipart/form-data"):
        raw, label = _from_form(body)
    row = Row(stream, raw, None if verb == "peek" else body.key, adapt=verb == "predict")
    labels = parse_qs(query.decode(errors="replace")).get("label", []) if query else []
    labels += [] if label is None else [label]
    if verb == "learn":
        if len(labels) != 1 and model.learns:
            raise SampleError('send one label: as "label" in the JSON or the form, or as ?label=')
        row.label = label_index(model, labels[0] if labels else None)
    elif labels:
        raise SampleError(f"/{verb} takes no label; send it with its sample to /learn")
    return [row]


def batch_rows(model: Model, body: Body) -> list[Row]:
    batch, rows = _from_json(body, Samples), []
    for position, item in enumerate(batch.samples):
        try:
            sample = _typed(item, StreamSample)
            row = Row(stream_id(sample.stream), sample.raw(model), adapt=batch.adapt)
            if sample.label is not None:
                row.label = label_index(model, sample.label, optional=True)
            if body.key and (row.adapt or row.label >= 0):
                row.key = f"{body.key}\n{position}"
        except SampleError as error:
            stream = item.get("stream") if isinstance(item, dict) else None
            row = Row(stream if isinstance(stream, str) else "", error=str(error))
        rows.append(row)
    return rows


def _from_json(body: Body, kind: type[T]) -> T:
    # Unlike msgspec's, this parser takes Python's NaN, so that one spoils only its own sample.
    try:
        parsed = from_json(body.content, allow_inf_nan=True)
    except ValueError as error:
        raise SampleError(f"the body is not valid JSON: {error}") from None
    return _typed(parsed, kind)


def _from_form(body: Body) -> tuple[bytes, str | None]:
    """The one file of a multipart form, under whatever name, and its field `label`."""
    files: list[bytes] = []
    fields: list[tuple[bytes, bytes]] = []

    def keep(part: Field | File) -> None:
        if isinstance(part, File):
            part.file_object.seek(0)
            files.append(part.file_object.read())
        else:
            fields.append((part.field_name or b"", part.value or b""))
        if len(files) > 1 or len(fields) > MAX_FIELDS:
            raise ValueError("it has too many parts")

    try:
        in_memory = {"MAX_MEMORY_FILE_SIZE": len(body.content)}
        parser = create_form_parser({"Content-Type": body.content_type}, keep, keep, in_memory)
        parser.write(body.content)
        if not files:
            raise ValueError("it holds no file")
    except ValueError as error:
        cause = quoted(str(error))
        raise SampleError(f"expected a form with one file, and cannot use this: {cause}") from None
    label = dict(fields).get(b"label")
    return files[0], label.decode(errors="replace") if label else None


def _grey_pixels(rows: list[Any]) -> Any:
    """The commonest body as an array, else as it is. Without this, a request takes 40% longer."""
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
