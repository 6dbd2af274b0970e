"""What a store must do. It holds named bytes for each stream, and knows nothing of models."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from secrets import token_hex

Key = tuple[str, str]
"""A stream, and the name of one of its entries."""

Change = tuple[Key, bytes | None, bytes, float | None]
"""A key, the value that it must still hold, its new value, and the seconds until that expires."""

RESERVED = ""  # for entries that belong to no stream, since none has an empty id
PATIENCE = 5.0  # seconds to wait for a lock or a reply


class Store(ABC):
    """Safe to share between threads. A method that fails raises `StoreError`.

    Writers read, compute without holding a lock, and `swap`. One that lost a race, to another
    writer or to a delete, is told so and starts again.
    """

    place: str  # for messages; never holds a password

    @abstractmethod
    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        """The values at one instant, with `None` for those that are absent or expired."""

    @abstractmethod
    def swap(self, changes: Sequence[Change], expire: float | None = None) -> bool:
        """Commit all the changes, or none if any key no longer holds the value expected.

        `expire` sets how many seconds the changed streams last without a swap, after which all
        their entries go together. Each keeps its setting until it is given another, or `inf`.
        """

    @abstractmethod
    def entries(self, stream: str) -> dict[str, bytes]:
        """All that is held on a stream, by name."""

    @abstractmethod
    def streams(self) -> Iterator[str]:
        """Each stream that has an entry, in no set order."""

    @abstractmethod
    def delete(self, stream: str) -> bool:
        """Remove all that is held on a stream, and say whether there was anything."""

    @abstractmethod
    def close(self) -> None: ...

    def check(self) -> None:
        """Raise `StoreError` unless a write commits: a full disk still answers reads."""
        self.swap([((RESERVED, token_hex(8)), None, b"ok", 0.001)])
