"""What a session needs of a housekeeper in its own process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from memfw._core.postgres.database import Database
from memfw_pl.ledger.encoding import Json


@dataclass
class Settled:
    """What a housekeeper in this process has committed, and so verified, in one go."""

    count: int = 0  # with those that were put off
    requests: set[str] = field(default_factory=set)
    put_off: set[str] = field(default_factory=set)
    memories: dict[str, Json | None] = field(default_factory=dict)  # None unless recallable


@dataclass(frozen=True)
class Scope:
    """What a read may return, and so which of the waiting requests it depends on."""

    memories: list[str] = field(default_factory=list)
    namespaces: list[str] = field(default_factory=list)
    prefix: bool = False  # also the namespaces that start so
    keys: list[str] | None = None  # in those namespaces, only these


EVERYTHING = Scope(namespaces=[""], prefix=True)


class LocalHousekeeper(Protocol):
    """A housekeeper in this process."""

    def catch_up(self, needed: Sequence[str] | Scope = EVERYTHING) -> Settled:
        """Settle the requests that a writer has just filed, or those that a read depends on."""

    def reweigh(self, app: Database, login: str, outcomes: Sequence[Json]) -> dict[str, Json]:
        """Apply outcomes with no queue, if that can be done. Returns each memory's summary."""

    def reembed(self) -> int:
        """Bring some memories to the policy's embedder, and say how many."""

    def checkpoint(self) -> None:
        """Sign the log as it stands."""

    def close(self) -> None: ...
