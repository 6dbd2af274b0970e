"""The health of stored streams."""

from collections.abc import Iterable, Iterator

from msgspec import UNSET

from acclimate.errors import SettingError
from acclimate.model import Model
from acclimate.model.health import Health, health_of
from acclimate.runtime import records
from acclimate.runtime.stores import Store


def healths(model: Model, store: Store, streams: Iterable[str]) -> Iterator[tuple[str, Health]]:
    """Those of the streams that this model has a state for, each with its health."""
    if model.manifest.health is UNSET:
        raise SettingError(
            "this model keeps no health; fit it again with the default method (no --method)"
        )
    for stream, record in records.states(store, model.id, streams):
        if record and (health := health_of(model.manifest, records.unpack_state(record)[1])):
            yield stream, health


def stream_health(model: Model, store: Store, stream: str) -> Health | None:
    """The health of this id or else of its NFC form, or `None` if the model has seen neither."""
    return next((health for _, health in healths(model, store, records.spellings(stream))), None)
