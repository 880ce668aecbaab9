"""What the benchmarks share: a result, and a way to time things."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    ours_seconds: float
    peer_seconds: float
    #: How many times faster than the peer we mean to be.
    target: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.ours_seconds


def best_of(runs: int, work: Callable[[], object]) -> float:
    """The shortest wall time of `runs` runs, in seconds: the one that the machine disturbed least."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
