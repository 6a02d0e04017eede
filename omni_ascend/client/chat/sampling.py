"""The options of a question that only the text engine heeds, and a warning where none did."""

from dataclasses import replace
from numbers import Real
from typing import Any, TypedDict

from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import MOST_LOGPROBS, SAMPLING_RANGES, Notice, Sampling
from omni_ascend.reasons import Reason

_RANGES = SAMPLING_RANGES | {"logprobs": (0, MOST_LOGPROBS)}


class SamplingOptions(TypedDict, total=False):
    """None leaves the server's own value."""

    temperature: float | None
    top_p: float | None
    top_k: int | None
    seed: int | None
    presence_penalty: float | None
    frequency_penalty: float | None
    repeat_penalty: float | None
    # True for each token's probability; a number for that many of the likeliest tokens too.
    logprobs: bool | int | None
    think: bool


def sampling_of(options: SamplingOptions) -> Sampling:
    chosen: dict[str, Any] = {}
    for name, value in options.items():
        if name not in SamplingOptions.__optional_keys__:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        if name == "think":
            chosen |= {name: True} if value else {}
        elif name == "logprobs" and isinstance(value, bool):
            chosen |= {name: 0} if value else {}
        elif value is not None:
            chosen[name] = _number(name, value)
    return Sampling(**chosen, asked_as=tuple(chosen))


def with_ignored_named(done: Done, sampling: Sampling) -> Done:
    """By the caller's own names, where a gateway gives the paths of its fields."""
    fields = {path.rpartition(".")[2] for path in done.ignored}
    if not (names := tuple(name for name in sampling.asked_as if name in fields)):
        return replace(done, ignored=())
    message = phrase(
        "These had no effect: {names}. They need the server's text engine, and a written reply "
        "to text and pictures.",
        names=", ".join(names),
    )
    warnings = (*done.warnings, Notice(Reason.IGNORED_PARAMETER, message))
    return replace(done, ignored=names, warnings=warnings)


def _number(name: str, value: Any) -> float:
    least, most = _RANGES[name]
    is_whole = isinstance(most, int)
    is_number = isinstance(value, Real)
    if is_number and least <= value <= most and not (is_whole and value % 1):
        return type(most)(value)
    raise UsageError(
        phrase("{name} is {value!r}.", name=name, value=value),
        phrase("It must be a whole number from {least} to {most}.", least=least, most=most)
        if is_whole
        else phrase("It must be from {least:g} to {most:g}.", least=least, most=most),
    )
