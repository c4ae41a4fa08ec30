"""Slows the guessing of passwords."""

import time
from collections.abc import Callable

from cachetools import TTLCache

LONGEST_WAIT_S = 900.0
MEMORY_S = 3600.0


class Throttle:
    """After the free failures of a key, each further one doubles its wait."""

    def __init__(self, free: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._free = free
        self._clock = clock
        self._failures = TTLCache[str, tuple[int, float]](100_000, MEMORY_S, clock)

    def wait_s(self, key: str) -> float:
        count, latest = self._failures.get(key, (0, 0.0))
        if count < self._free:
            return 0.0
        wait = min(15.0 * 2 ** min(count - self._free, 10), LONGEST_WAIT_S)
        return max(latest + wait - self._clock(), 0.0)

    def fail(self, key: str) -> None:
        self._failures[key] = (self._failures.get(key, (0, 0.0))[0] + 1, self._clock())

    def forget(self, key: str) -> None:
        self._failures.pop(key, None)
