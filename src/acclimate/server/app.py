"""The routes. Their docstrings describe them in `/openapi.json`."""

import asyncio
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from acclimate.errors import AcclimateError, StoreError
from acclimate.runtime import Streams, records
from acclimate.runtime.batch import stream_id
from acclimate.server import openapi
from acclimate.server.auth import Access
from acclimate.server.batcher import Batcher
from acclimate.server.metrics import Metrics
from acclimate.server.middleware import Middleware
from acclimate.server.readiness import StoreProbe
from acclimate.server.replies import Outcomes, refusal, reply
from acclimate.server.requests import Row, Verb, batch_rows, single_row
from acclimate.server.uploads import Backlog, Upload

STREAM = "/v1/streams/{id:path}"
POSTED = "/predict", "/peek", "/learn"


def create_app(streams: Streams, access: Access, max_queue: int) -> ASGIApp:
    model, store = streams.model, streams.store
    metrics, probe = Metrics(streams), StoreProbe(store)
    batcher, backlog = Batcher(streams.engine, metrics), Backlog(max_queue)
    metrics.queue.set_function(lambda: backlog.count)

    async def answer(request: Request, parse: Callable[..., list[Row]], *given: Any) -> Any:
        with Upload(backlog, request) as upload:
            rows = parse(model, await upload.read(model.preprocessor), *given)
            upload.reserve(len(rows) * batcher.blank.nbytes)
            return await batcher.answer(rows)

    async def answer_one(request: Request, verb: Verb) -> Response:
        query = request.scope["query_string"]
        [one] = await answer(request, single_row, _stream(request), verb, query)
        return refusal(422, one.error) if one.error else reply(one)

    async def predict(request: Request) -> Response:
        """Answer a sample and adapt its stream to it. The reply comes after the commit."""
        return await answer_one(request, "predict")

    async def peek(request: Request) -> Response:
        """Answer a sample without adapting."""
        return await answer_one(request, "peek")

    async def learn(request: Request) -> Response:
        """Teach a stream a sample's true label. The reply is the answer from just before."""
        return await answer_one(request, "learn")

    async def predict_many(request: Request) -> Response:
        """Answer many samples. An unusable one gets its own `error`, and does not stop the rest."""
        return reply(Outcomes.of(await answer(request, batch_rows)))

    async def health(request: Request) -> Response:
        """A stream's recent confidence, its accuracy on the labels that it was sent, and alerts."""
        stream = _stream(request)
        found = await asyncio.to_thread(records.health, store, model, stream)
        return reply(found) if found else refusal(404, f"the model has no state for {stream!r}")

    async def show(request: Request) -> Response:
        """What is held on a stream."""
        stream = _stream(request)
        if held := await asyncio.to_thread(records.holdings, store, stream):
            return reply(held)
        # Still a 404, since an id may itself end so.
        verb = request.path_params["id"].endswith(POSTED)
        hint = "; to send a sample to this address, use POST" if verb else ""
        return refusal(404, f"nothing is held on the stream {stream!r}{hint}")

    async def delete(request: Request) -> Response:
        """Remove all that is held on a stream, for every model."""
        if request.path_params["id"].endswith((*POSTED, "/health")):
            raise HTTPException(405)  # 204 would pass for the deletion of the stream itself
        with Upload(backlog, request):
            await batcher.delete(_stream(request))
        return Response(status_code=204)

    async def healthz(_: Request) -> Response:
        """200 if a write to the store commits, else 503."""
        await probe.check()
        return reply({"status": "ok", "model": model.id})

    async def scrape(_: Request) -> Response:
        """Prometheus metrics."""
        await metrics.count_alerts()
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def refuse(request: Request, error: Exception) -> Response:
        match error:
            case HTTPException(status_code=404 | 405 as status):
                allowed = {"Allow": _methods(request)} if status == 405 else {}
                return refusal(status, f"{error.detail}; /docs lists the routes", allowed)
            case HTTPException():
                return refusal(error.status_code, error.detail)
            case StoreError():
                probe.report(error)  # the cause names the store, so it goes to the log only
                return refusal(503, "the stream store cannot be used just now; retry shortly")
        return refusal(422, str(error))

    routes = [
        Route(f"{STREAM}/predict", predict, methods=["POST"]),
        Route(f"{STREAM}/peek", peek, methods=["POST"]),
        Route(f"{STREAM}/learn", learn, methods=["POST"]),
        Route("/v1/predict", predict_many, methods=["POST"]),
        Route(f"{STREAM}/health", health),
        Route(STREAM, show),
        Route(STREAM, delete, methods=["DELETE"]),
        Route("/healthz", healthz),
        Route("/metrics", scrape),
    ]
    docs = [
        Route("/openapi.json", lambda _: reply(openapi.describe(model, routes))),
        Route("/docs", lambda _: HTMLResponse(openapi.PAGE)),
    ]
    handlers = dict.fromkeys([HTTPException, AcclimateError], refuse)
    app = Starlette(routes=routes + docs, exception_handlers=handlers, lifespan=probe.watching)
    app.router.redirect_slashes = False
    return Middleware(app, access, metrics)


def _stream(request: Request) -> str:
    return stream_id(unquote(request.path_params["id"], errors="surrogateescape"))


def _methods(request: Request) -> str:
    """Starlette would name only those of the first route that has this path."""
    routes = [r for r in request.app.routes if r.path_regex.match(request.scope["path"])]
    return ", ".join(sorted(m for r in routes if r.path == routes[0].path for m in r.methods))
