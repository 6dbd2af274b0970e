"""What the server sends back."""

from typing import Any

import msgspec
from starlette.responses import Response

from acclimate.runtime import Prediction

_ADVICE = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Problem(msgspec.Struct):
    """Why a request was refused."""

    error: str


class Outcome(Prediction, frozen=True):
    """One answer of a batch, with the status that its sample would have had alone."""

    status: int = 200


class Outcomes(msgspec.Struct):
    """One answer for each sample, in the order sent."""

    predictions: list[Outcome]

    @classmethod
    def of(cls, answers: list[Prediction]) -> "Outcomes":
        fields = msgspec.structs.asdict
        return cls([Outcome(**fields(a), status=422 if a.error else 200) for a in answers])


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def refusal(status: int, reason: str, headers: dict[str, str] | None = None) -> Response:
    return reply(Problem(reason), status, headers or _ADVICE.get(status))
