"""The OpenAPI description, with examples that fit the model being served."""

from typing import Any

import msgspec
import numpy as np

from acclimate.modalities import ImagePreprocessor, TablePreprocessor
from acclimate.model import Model
from acclimate.runtime import Prediction
from acclimate.runtime.records import Holdings
from acclimate.server.replies import Outcomes, Problem
from acclimate.server.requests import Sample, Samples, StreamSample

_STATUSES = {
    401: "The bearer token is missing or wrong.",
    404: "Nothing is held on this stream.",
    413: "The body is too large.",
    422: "The request or its sample is unusable. The stream is unchanged.",
    429: "The server is overloaded. Nothing changed; retry shortly.",
    503: "The store cannot be used. Retry with the same Idempotency-Key.",
}
_ID = {
    "name": "id",
    "in": "path",
    "required": True,
    "description": "Any text, percent-encoded as UTF-8.",
    "schema": {"type": "string"},
    "example": "ana",
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A retry with the same key counts once and gets the same answer.",
    "schema": {"type": "string"},
}


def components() -> dict[str, Any]:
    kinds = Sample, StreamSample, Samples, Prediction, Outcomes, Holdings, Problem
    _, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    # Parsed one by one, so that a bad item spoils only itself.
    schemas["Samples"]["properties"]["samples"]["items"] = _ref(StreamSample)
    return {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}


def operations(model: Model) -> dict[str, dict[str, Any]]:
    """Each route's parameters, body and replies, by the name of its function."""
    sample = _example(model)
    one = _json(Sample, sample) | {"image/*": {"schema": {"type": "string", "format": "binary"}}}
    many = _json(Samples, {"samples": [{"stream": "ana", **sample}]})
    even = [1 / len(model.labels)] * len(model.labels)
    answer = Prediction.of("ana", model.labels, even, 0.9, 1)
    answered = _json(Prediction, answer)
    return {
        "predict": _operation([_ID, _KEY], one, answered, 413, 429),
        "peek": _operation([_ID], one, answered, 413, 429),
        "predict_many": _operation([_KEY], many, _json(Outcomes, Outcomes.of([answer])), 413, 429),
        "show": _operation([_ID], None, _json(Holdings), 404),
        "delete": _operation([_ID], None, None, 429),
    }


def _operation(parameters: list[Any], body: Any, reply: Any, *more: int) -> dict[str, Any]:
    responses = {"200": {"description": "Done.", "content": reply}} if reply else {}
    for status in sorted({401, 422, 503, *more}):
        responses[str(status)] = {"description": _STATUSES[status], "content": _json(Problem)}
    operation = {"parameters": parameters, "responses": responses, "security": [{"token": []}, {}]}
    return operation | ({"requestBody": {"required": True, "content": body}} if body else {})


def _json(kind: type, example: Any = None) -> dict[str, Any]:
    shown = {} if example is None else {"example": msgspec.to_builtins(example)}
    return {"application/json": {"schema": _ref(kind), **shown}}


def _ref(kind: type) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{kind.__name__}"}


def _example(model: Model) -> dict[str, Any]:
    """A sample that the model takes. It is made up, since the description needs no token."""
    match model.preprocessor:
        case TablePreprocessor() as table:
            cells = dict.fromkeys(table.numbers, 0.5) | dict.fromkeys(table.categories, "text")
            return {"features": cells}
        case ImagePreprocessor(channels, height, width):
            shape = (height, width) if channels == 1 else (height, width, channels)
            return {"x": np.zeros(shape, int).tolist()}
    return {"x": np.zeros(model.preprocessor.shape).tolist()}
