"""Every failure that a user can meet, as a cause and a next step.

OmniError
├── UsageError      a flag, variable or config value is wrong (exit code 2)
├── RefusedError    this input cannot reach the model; sending it again will not help
│   └── MediaError  a file is empty, damaged or of the wrong kind
├── UnavailableError   the server cannot take the request now; the input was fine
│   ├── BusyError
│   ├── LoadingError
│   └── UnreachableError
└── EngineError     the engine crashed, hung or answered nonsense
"""


class OmniError(Exception):
    """`reason` names the failure for programs; `cause` and `fix` explain it to people."""

    reason = "failed"

    def __init__(self, cause: str, fix: str = "", *, reason: str | None = None) -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix
        if reason:
            self.reason = reason


class UsageError(OmniError):
    reason = "wrong_usage"


class RefusedError(OmniError):
    reason = "invalid_input"


class MediaError(RefusedError):
    reason = "invalid_media"


class UnavailableError(OmniError):
    reason = "unavailable"


class BusyError(UnavailableError):
    reason = "busy"


class LoadingError(UnavailableError):
    reason = "loading"


class UnreachableError(UnavailableError):
    reason = "unreachable"


class EngineError(OmniError):
    reason = "engine_failed"
