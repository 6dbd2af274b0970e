"""The routes."""

import asyncio
from collections.abc import Callable, Coroutine
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.routing import Route

from acclimate.errors import AcclimateError, StoreError
from acclimate.runtime import Streams
from acclimate.runtime.batch import stream_id
from acclimate.runtime.health import stream_health
from acclimate.runtime.records import holdings
from acclimate.server import openapi
from acclimate.server.auth import Access
from acclimate.server.batching import Batcher
from acclimate.server.metrics import Metrics
from acclimate.server.middleware import Middleware
from acclimate.server.readiness import StoreProbe
from acclimate.server.replies import Outcomes, refusal, reply
from acclimate.server.requests import Row, Verb, batch_rows, single_row
from acclimate.server.uploads import Backlog, Upload

STREAM = "/v1/streams/{id:path}"
POSTED = "/predict", "/peek", "/learn"


def create_app(streams: Streams, access: Access, max_queue: int) -> FastAPI:
    model, store = streams.model, streams.store
    metrics, probe = Metrics(streams), StoreProbe(store)
    batcher, backlog = Batcher(streams.engine, metrics), Backlog(max_queue)
    metrics.queue.set_function(lambda: backlog.count)
    docs = openapi.operations(model)

    app = FastAPI(
        title="Acclimate",
        summary=f"Model {model.id}, which adapts to each stream from its unlabelled samples.",
        version=version("acclimate"),
        lifespan=probe.watching,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.router.route_class = _DirectRoute
    app.add_middleware(Middleware, access, metrics)

    async def answer(request: Request, parse: Callable[..., list[Row]], *given: Any) -> Any:
        with Upload(backlog, request) as upload:
            rows = parse(model, await upload.read(model.preprocessor), *given)
            upload.reserve(len(rows) * batcher.blank.nbytes)
            return await batcher.answer(rows)

    async def answer_one(request: Request, verb: Verb) -> Response:
        query = request.scope["query_string"]
        [one] = await answer(request, single_row, _stream(request), verb, query)
        return refusal(422, one.error) if one.error else reply(one)

    @app.post(f"{STREAM}/predict", openapi_extra=docs["predict"])
    async def predict(request: Request) -> Response:
        """Answer a sample and adapt its stream to it. The reply comes after the commit."""
        return await answer_one(request, "predict")

    @app.post(f"{STREAM}/peek", openapi_extra=docs["peek"])
    async def peek(request: Request) -> Response:
        """Answer a sample without adapting."""
        return await answer_one(request, "peek")

    @app.post(f"{STREAM}/learn", openapi_extra=docs["learn"])
    async def learn(request: Request) -> Response:
        """Teach a stream a sample's true label. The reply is the answer from just before."""
        return await answer_one(request, "learn")

    @app.post("/v1/predict", openapi_extra=docs["predict_many"])
    async def predict_many(request: Request) -> Response:
        """Answer many samples. An unusable one gets its own `error`, and does not stop the rest."""
        return reply(Outcomes.of(await answer(request, batch_rows)))

    @app.get(f"{STREAM}/health", openapi_extra=docs["health"])
    async def health(request: Request) -> Response:
        """A stream's recent confidence, its accuracy on the labels that it was sent, and alerts."""
        stream = _stream(request)
        found = await asyncio.to_thread(stream_health, model, store, stream)
        return reply(found) if found else refusal(404, f"the model has no state for {stream!r}")

    @app.get(STREAM, openapi_extra=docs["show"])
    async def show(request: Request) -> Response:
        """What is held on a stream."""
        stream = _stream(request)
        held = await asyncio.to_thread(holdings, store, stream)
        if held:
            return reply(held)
        # Still a 404, since an id may itself end so.
        verb = request.path_params["id"].endswith(POSTED)
        hint = "; to send a sample to this address, use POST" if verb else ""
        return refusal(404, f"nothing is held on the stream {stream!r}{hint}")

    @app.delete(STREAM, status_code=204, openapi_extra=docs["delete"])
    async def delete(request: Request) -> Response:
        """Remove all that is held on a stream, for every model."""
        if request.path_params["id"].endswith((*POSTED, "/health")):
            raise HTTPException(405)  # 204 would pass for the deletion of the stream itself
        with Upload(backlog, request):
            await batcher.delete(_stream(request))
        return Response(status_code=204)

    @app.get("/healthz")
    async def healthz(request: Request) -> Response:
        """200 if a write to the store commits, else 503."""
        await probe.check()
        return reply({"status": "ok", "model": model.id})

    @app.get("/metrics", name="metrics", response_class=Response)
    async def scrape(request: Request) -> Response:
        """Prometheus metrics."""
        await metrics.count_alerts()
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def refuse(request: Request, error: Exception) -> Response:
        match error:
            case HTTPException(status_code=404 | 405 as status):
                # Starlette would name the methods of only the first route that has this path.
                allowed = {"Allow": _methods(app, request.scope["path"])} if status == 405 else {}
                return refusal(status, f"{error.detail}; /docs lists the routes", allowed)
            case HTTPException():
                return refusal(error.status_code, error.detail)
            case StoreError():
                probe.report(error)  # the cause names the store, so it goes to the log only
                return refusal(503, "the stream store cannot be used just now; retry shortly")
        return refusal(422, str(error))

    for kind in HTTPException, AcclimateError:
        app.add_exception_handler(kind, refuse)

    generated = app.openapi
    app.openapi = lambda: generated() | {"components": openapi.components(model)}  # type: ignore[method-assign]
    return app


class _DirectRoute(APIRoute):
    """Calls its function with the request. FastAPI's argument solver costs as much as the model."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def _stream(request: Request) -> str:
    return stream_id(unquote(request.path_params["id"], errors="surrogateescape"))


def _methods(app: FastAPI, path: str) -> str:
    routes = [r for r in app.routes if isinstance(r, Route) and r.path_regex.match(path)]
    return ", ".join(sorted(m for r in routes if r.path == routes[0].path for m in r.methods or ()))
