"""How many connections to use. Once hashing is the bottleneck, more only take its CPU time."""

WIDEN_SECONDS = 0.02
NARROW_SECONDS = 0.5


class Window:
    """Starts at one connection, doubles while the hash waits for data, halves while it lags."""

    def __init__(self, most: int) -> None:
        self.size = 1
        self._most = most
        self._starved = 0.0
        self._lagged = 0.0

    def observe(self, seconds: float, *, hashing: bool) -> None:
        self._starved = max(0.0, self._starved + (-seconds if hashing else seconds))
        self._lagged = self._lagged + seconds if hashing else 0.0
        if self._starved >= WIDEN_SECONDS:
            self.size, self._starved = min(self._most, self.size * 2), 0.0
        elif self._lagged >= NARROW_SECONDS:
            self.size, self._lagged = max(1, self.size // 2), 0.0
