"""One store for each tenant, opened at its first use and shared by all its users."""

import threading

import memfw


class Stores:
    def __init__(self) -> None:
        self._open: dict[str | None, memfw.Store] = {}
        self._opening: dict[str | None, threading.Lock] = {}

    def of(self, tenant: str | None) -> "memfw.Store":
        """A tenant that cannot be opened keeps no other waiting, and is tried again next time."""
        with self._opening.setdefault(tenant, threading.Lock()):
            if tenant not in self._open:
                self._open[tenant] = memfw.connect(tenant=tenant)
            return self._open[tenant]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
