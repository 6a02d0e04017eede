"""Turn settings back into the flags that would set them."""

from collections.abc import Iterable

from omni_ascend.settings import Settings, specs

# Past the drain, for `serve` to say goodbye and end its engines.
_SPARE_STOP_SECONDS = 15
# Before the load, for `serve` to find the toolkit and the dies.
_SPARE_START_SECONDS = 60


def flags_for(settings: Settings, names: Iterable[str]) -> list[str]:
    words = []
    for spec in (specs()[name] for name in names):
        value = getattr(settings, spec.name)
        if spec.kind is bool:
            words += [spec.flag] if value else []
        elif value is not None:
            for item in value if spec.repeats else [value]:
                text = str(item)
                words += [spec.flag, text.removesuffix(".0") if spec.kind is float else text]
    return words


def seconds_to_start(settings: Settings) -> int:
    return round(settings.start_timeout) + _SPARE_START_SECONDS


def seconds_to_stop(settings: Settings) -> int:
    return round(settings.drain_grace + settings.drain_timeout) + _SPARE_STOP_SECONDS
