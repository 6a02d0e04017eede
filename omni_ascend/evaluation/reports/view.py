"""What a report shows, whether in a terminal or on a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from omni_ascend.protocol.wire import Json

SIMULATED = "Simulator: no model ran. Nothing here says anything about MiniCPM-o or an NPU."
_ALWAYS_SHOWN = ("chip", "driver", "cann", "engine_commit", "model_sha256")


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    # A style of the page: "good", "bad" or "other".
    tone: str = ""
    # A second value, drawn as a tick.
    mark: float | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    bars: Sequence[Bar]
    # What each tone stands for, and under "mark" the tick.
    legend: Mapping[str, str] = field(default_factory=dict)

    @property
    def scale(self) -> float:
        return max(max(bar.value, bar.mark or 0) for bar in self.bars) or 1


@dataclass(frozen=True)
class Section:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    charts: Sequence[Chart] = ()
    note: str = ""
    page_only: bool = False


@dataclass(frozen=True)
class View:
    title: str
    simulated: bool
    sections: Sequence[Section]
    verdict: str = ""
    passed: bool = True
    warnings: Sequence[str] = field(default_factory=list)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def environments(servers: Mapping[str, Json]) -> Section:
    """One column for each server."""
    facts = [
        {"url": server["url"], "kind": server["kind"], **server["environment"]}
        for server in servers.values()
    ]
    names = dict.fromkeys(["url", "kind", *_ALWAYS_SHOWN, *(key for each in facts for key in each)])
    rows = [[name, *(_fact(each.get(name)) for each in facts)] for name in names]
    bare = any(each["kind"] != "gateway" for each in facts)
    note = "A bare engine does not tell its environment." if bare else ""
    return Section("Environment", ["", *servers], rows, note=note, page_only=True)


def _fact(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={item}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return " ".join(map(str, value)) or "none"
    return "unknown" if value in (None, "") else str(value)
