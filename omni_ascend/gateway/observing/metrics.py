"""`/metrics`, for Prometheus."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from omni_ascend.engine.states import PUBLIC_NAMES
from omni_ascend.gateway.observing.die_metrics import DieMetrics
from omni_ascend.gateway.observing.request_record import RequestRecord
from omni_ascend.pool.observer import Timing
from omni_ascend.pool.pool import Pool

_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_LATENCIES = {
    "queue_wait": "From asking for an engine to getting one.",
    "first_text": "From the start of a turn to its first text.",
    "first_audio": "From the start of a turn to its first speech.",
    "turn": "From the start of a turn to its end.",
}
_CACHE_TOTALS = {
    "prompt_tokens": "Prompt tokens of finished turns, since the engine started.",
    "cached_tokens": "Those of them that the engine still held. The ratio is the hit rate.",
}


class PrometheusMetrics(Collector):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._registry = registry = CollectorRegistry()
        self._dies = DieMetrics()
        registry.register(self)
        registry.register(self._dies)
        self._histograms = {
            kind: Histogram(
                f"omni_ascend_{kind}_seconds", text, buckets=_BUCKETS, registry=registry
            )
            for kind, text in _LATENCIES.items()
        }

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(
                f"omni_ascend_{name}", text, ("route", "key", *labels), registry=registry
            )

        self._requests = counter("requests", "Requests that have ended.")
        self._errors = counter("errors", "Requests that ended in a failure.", "reason")
        self._turns = counter("turns", "Answered turns, by the kind of engine.", "kind")
        self._tokens = counter("tokens", "Tokens of answered turns.", "kind")

    def observe(self, timing: Timing, seconds: float) -> None:
        if timing in self._histograms:
            self._histograms[timing].observe(seconds)

    def count(self, record: RequestRecord) -> None:
        """Addresses are no label, since there is no end to them."""
        labels = (record.route, record.key or "")
        self._requests.labels(*labels).inc()
        if record.reason:
            self._errors.labels(*labels, record.reason).inc()
        if record.turns:
            self._turns.labels(*labels, "omni").inc(record.turns - record.text_turns)
            self._turns.labels(*labels, "text").inc(record.text_turns)
            self._tokens.labels(*labels, "prompt").inc(record.prompt_tokens)
            self._tokens.labels(*labels, "completion").inc(record.completion_tokens)

    def collect(self) -> Iterator[Metric]:
        waiting = self._pool.waiting
        yield GaugeMetricFamily("omni_ascend_queue_depth", "Clients waiting.", value=waiting)
        states = GaugeMetricFamily(
            "omni_ascend_engine_state", "1 for the state it is in.", labels=["engine", "state"]
        )
        restarts = CounterMetricFamily(
            "omni_ascend_engine_restarts", "Restarts, for any reason.", labels=["engine"]
        )
        cache = {
            name: CounterMetricFamily(f"omni_ascend_{name}", text, labels=["engine"])
            for name, text in _CACHE_TOTALS.items()
        }
        for engine in self._pool.describe():
            for name, counter in cache.items() if engine["cache"] else ():
                counter.add_metric([engine["name"]], engine["cache"][name])
            restarts.add_metric([engine["name"]], engine["restarts"])
            for state in dict.fromkeys(PUBLIC_NAMES.values()):
                states.add_metric([engine["name"], state], engine["state"] == state)
        yield from (*cache.values(), states, restarts)

    async def serve(self, _: web.Request) -> web.Response:
        await self._dies.refresh()
        body = generate_latest(self._registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})
