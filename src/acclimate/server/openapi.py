"""The OpenAPI description, with examples that fit the model being served."""

from collections import defaultdict
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.routing import Route

from acclimate.model import Model
from acclimate.model.health import Health
from acclimate.runtime import Prediction
from acclimate.runtime.records import Holdings
from acclimate.server.replies import Outcomes, Problem
from acclimate.server.requests import LabelledSample, Sample, Samples, StreamSample

PAGE = """<!doctype html>
<title>Acclimate</title>
<link rel="stylesheet" href="https://cdn.jsdelivr.net/npm/swagger-ui-dist@5/swagger-ui.css">
<script src="https://cdn.jsdelivr.net/npm/swagger-ui-dist@5/swagger-ui-bundle.js"></script>
<div id="routes"></div>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#routes"})</script>
"""

_DONE: dict[str, Any] = {"description": "Done."}
_STATUSES = {
    401: "The bearer token is missing or wrong.",
    404: "Nothing is held on this stream.",
    408: "The body took too long to arrive.",
    413: "The body has too many bytes, or its files decode to too much.",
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
_LABEL = {
    "name": "label",
    "in": "query",
    "description": "The true label, if the body has none, as a bare file cannot.",
    "schema": {"type": "string"},
}
_FILE = {"type": "string", "format": "binary"}


def describe(model: Model, routes: list[Route]) -> dict[str, Any]:
    operations, paths = _operations(model), defaultdict[str, dict[str, Any]](dict)
    for route in routes:
        [method] = set(route.methods or ()) - {"HEAD"}
        named = {"operationId": route.name, "description": route.endpoint.__doc__}
        paths[route.path_format][method.lower()] = named | operations[route.name]
    summary = f"Model {model.id}, which adapts to each stream from its samples."
    info = {"title": "Acclimate", "summary": summary, "version": version("acclimate")}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": _components(model)}


def _components(model: Model) -> dict[str, Any]:
    samples = Sample, LabelledSample, StreamSample
    kinds = *samples, Samples, Prediction, Outcomes, Holdings, Health, Problem
    _, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    # Parsed one by one, so that a bad item spoils only itself.
    schemas["Samples"]["properties"]["samples"]["items"] = _ref(StreamSample)
    if columns := list(_example(model).get("features", ())):
        cell = {"type": ["number", "string", "boolean", "null"]}
        row = {"properties": dict.fromkeys(columns, cell), "required": columns}
        for kind in samples:
            schemas[kind.__name__]["properties"]["features"] |= row
    return {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}


def _operations(model: Model) -> dict[str, dict[str, Any]]:
    """Each route's parameters, body and replies, by the name of its function."""
    sample = _example(model)
    one = _json(Sample, sample) | _files(model)
    labelled = _json(LabelledSample, sample | {"label": model.labels[0]})
    labelled |= _files(model, label={"type": "string"})
    many = _json(Samples, {"samples": [{"stream": "ana", **sample}]})
    even = [1 / len(model.labels)] * len(model.labels)
    answer = Prediction.of("ana", model.labels, even, 0.9, 1)
    answered = _json(Prediction, answer)
    return {
        "predict": _operation([_ID, _KEY], one, answered),
        "peek": _operation([_ID], one, answered),
        "learn": _operation([_ID, _KEY, _LABEL], labelled, answered),
        "predict_many": _operation([_KEY], many, _json(Outcomes, Outcomes.of([answer]))),
        "show": _operation([_ID], None, _json(Holdings), 404),
        "health": _operation([_ID], None, _json(Health), 404),
        "delete": _operation([_ID], None, None, 429),
        "healthz": {"responses": {"200": _DONE, "503": {"description": "The store is down."}}},
        "scrape": {"responses": {"200": _DONE, "401": {"description": _STATUSES[401]}}},
    }


def _files(model: Model, **fields: Any) -> dict[str, Any]:
    kind, media_type = model.schema.kind, model.preprocessor.media_type
    form = {"type": "object", "properties": {kind: _FILE, **fields}, "required": [kind]}
    bodies = {media_type: {"schema": _FILE}, "multipart/form-data": {"schema": form}}
    return bodies if media_type else {}


def _operation(parameters: list[Any], body: Any, reply: Any, *more: int) -> dict[str, Any]:
    responses = {"200": _DONE | {"content": reply}} if reply else {"204": _DONE}
    for status in sorted({401, 422, 503, *more, *((408, 413, 429) if body else ())}):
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
    sample = model.preprocessor.example()
    field = "features" if isinstance(sample, dict) else "text" if isinstance(sample, str) else "x"
    return {field: sample}
