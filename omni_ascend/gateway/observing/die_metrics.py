"""Each die's memory and health, as npu-smi tells them at a scrape."""

import asyncio
import time
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.survey import Survey, survey_npus

_FRESH_SECONDS = 5
# A stuck npu-smi must not cost the scrape its other metrics.
_WAIT_SECONDS = 3


class DieMetrics(Collector):
    def __init__(self) -> None:
        self._survey: asyncio.Task[Survey] | None = None
        self._asked = 0.0
        self._dies: tuple[Device, ...] = ()

    async def refresh(self) -> None:
        """One npu-smi runs at a time. Until it answers, the last figures hold."""
        now = time.monotonic()
        if not self._survey or (self._survey.done() and now - self._asked > _FRESH_SECONDS):
            self._survey, self._asked = asyncio.create_task(asyncio.to_thread(survey_npus)), now
            self._survey.add_done_callback(self._keep)
        await asyncio.wait([self._survey], timeout=_WAIT_SECONDS)

    def _keep(self, survey: asyncio.Task[Survey]) -> None:
        self._dies = () if survey.cancelled() else survey.result().devices

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, text: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"omni_ascend_die_{name}", text, labels=["die"])

        used = gauge("memory_used_bytes", "Memory in use on the die, by any process.")
        total = gauge("memory_total_bytes", "All memory of the die.")
        healthy = gauge("healthy", "1 while npu-smi reports at most a warning.")
        for die in self._dies:
            label = [str(die.logical_id)]
            healthy.add_metric(label, die.healthy)
            if die.memory_total_mb:
                used.add_metric(label, die.memory_used_mb << 20)
                total.add_metric(label, die.memory_total_mb << 20)
        yield from (used, total, healthy)
