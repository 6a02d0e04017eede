"""How an error crosses the network and comes out as the same kind of error."""

from collections.abc import Mapping
from typing import Any

from omni_ascend.errors import (
    BusyError,
    DailyLimitError,
    EngineError,
    LoadingError,
    MediaError,
    OmniError,
    RefusedError,
    UnavailableError,
)
from omni_ascend.phrases import Part, Phrase
from omni_ascend.reasons import Reason

# Most specific first.
_KINDS: dict[str, type[OmniError]] = {
    "media_error": MediaError,
    "invalid_request_error": RefusedError,
    "rate_limit_error": BusyError,
    "loading_error": LoadingError,
    "unavailable_error": UnavailableError,
    "engine_error": EngineError,
    "server_error": OmniError,
}
_REASONS: dict[str, Reason] = {reason: reason for reason in Reason}
# A wording past either is left unread, and its message is plain text.
_MOST_PARTS = 200
_MOST_DEPTH = 12


def kind_of(error: OmniError) -> str:
    return next(kind for kind, family in _KINDS.items() if isinstance(error, family))


def explanation(error: OmniError) -> dict[str, Any]:
    """`message` holds both of the others, for clients that read nothing else."""
    texts = {"cause": error.cause, "fix": error.fix}
    told: dict[str, Any] = {"message": str(error), **texts}
    if wording := {key: _wording(text) for key, text in texts.items() if isinstance(text, Phrase)}:
        told["wording"] = wording
    if isinstance(error, DailyLimitError):
        told["resets_at"] = error.resets_at
    return told | {"request_id": error.request_id} if error.request_id else told


def error_body(error: OmniError) -> dict[str, Any]:
    """The shape that both the engine's clients and OpenAI's understand."""
    field = getattr(error, "field", None)
    details = {**explanation(error), "type": kind_of(error), "param": field, "code": error.reason}
    return {"error": details}


def rebuild(kind: object, reason: str, details: Mapping[str, Any]) -> OmniError:
    """`details` holds an `explanation`, or from an older server only its message."""
    family = _KINDS.get(str(kind), EngineError)
    cause = details.get("cause") or details.get("message") or reason
    wording = details.get("wording")
    wording = wording if isinstance(wording, dict) else {}
    error = family(
        _as_worded(str(cause), wording.get("cause")),
        _as_worded(str(details.get("fix") or ""), wording.get("fix")),
        reason=_REASONS.get(reason, reason),
    )
    error.request_id = str(details.get("request_id") or "") or None
    return error


def _wording(text: str) -> str | list[Any]:
    """A phrase as JSON: `["Cannot read ", {"path": "a.wav"}, "."]`."""
    if not isinstance(text, Phrase):
        return text
    return [part if isinstance(part, str) else {part[0]: _wording(part[1])} for part in text.parts]


def _as_worded(text: str, wording: object) -> str:
    """A wording counts only if it spells the text, so it can say nothing else."""
    parts_left = _MOST_PARTS

    def read(value: object, depth: int) -> str:
        nonlocal parts_left
        if isinstance(value, str):
            return value
        if not isinstance(value, list) or depth > _MOST_DEPTH or len(value) > parts_left:
            raise ValueError
        parts_left -= len(value)
        parts: list[Part] = []
        for part in value:
            if isinstance(part, dict):
                [(name, inner)] = part.items()
                parts.append((name, read(inner, depth + 1)))
            elif isinstance(part, str):
                parts.append(part)
            else:
                raise ValueError
        return Phrase.of(parts)

    try:
        worded = read(wording, 0)
    except ValueError:
        return text
    return worded if worded == text else text
