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

# Most specific first.
_KINDS: dict[str, tuple[type[OmniError], int]] = {
    "media_error": (MediaError, 400),
    "invalid_request_error": (RefusedError, 400),
    "rate_limit_error": (BusyError, 429),
    "loading_error": (LoadingError, 503),
    "unavailable_error": (UnavailableError, 503),
    "engine_error": (EngineError, 502),
    "server_error": (OmniError, 500),
}
_STATUS_BY_REASON = {
    "invalid_api_key": 401,
    "forbidden_host": 403,
    "forbidden_origin": 403,
    "forbidden_path": 403,
    "not_found": 404,
    "model_not_found": 404,
    "method_not_allowed": 405,
    "no_conversation": 409,
    "message_too_large": 413,
    "upload_too_large": 413,
}


def kind_of(error: OmniError) -> str:
    return next(kind for kind, (family, _) in _KINDS.items() if isinstance(error, family))


def status_of(error: OmniError) -> int:
    return _STATUS_BY_REASON.get(error.reason) or _KINDS[kind_of(error)][1]


def explanation(error: OmniError) -> dict[str, str]:
    """`message` holds both of the others, for clients that read nothing else."""
    return {"message": str(error), "cause": error.cause, "fix": error.fix}


def error_body(error: OmniError) -> dict[str, Any]:
    """The shape that both the engine's clients and OpenAI's understand."""
    field = getattr(error, "field", None)
    details = {**explanation(error), "type": kind_of(error), "param": field, "code": error.reason}
    return {"error": details}


def rebuild(kind: object, reason: str, details: Mapping[str, Any]) -> OmniError:
    """`details` holds an `explanation`, or from an older server only its message."""
    family, _ = _KINDS.get(str(kind), (EngineError, 0))
    cause = details.get("cause") or details.get("message") or reason
    return family(str(cause), str(details.get("fix") or ""), reason=reason)
