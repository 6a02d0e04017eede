"""How an error crosses the network and comes out as the same kind of error."""

from collections.abc import Mapping
from typing import Any

from omni_ascend.errors import (
    BusyError,
    EngineError,
    LoadingError,
    MediaError,
    OmniError,
    RefusedError,
    UnavailableError,
)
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


def kind_of(error: OmniError) -> str:
    return next(kind for kind, family in _KINDS.items() if isinstance(error, family))


def explanation(error: OmniError) -> dict[str, str]:
    """`message` holds both of the others, for clients that read nothing else."""
    told = {"message": str(error), "cause": error.cause, "fix": error.fix}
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
    error = family(str(cause), str(details.get("fix") or ""), reason=_REASONS.get(reason, reason))
    error.request_id = str(details.get("request_id") or "") or None
    return error
