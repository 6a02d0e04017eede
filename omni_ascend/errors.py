"""Every failure that a user can meet, as a cause and a next step.

OmniError
├── UsageError      a flag, variable or config value is wrong (exit code 2)
├── RefusedError    this input cannot reach the model; sending it again will not help
│   └── MediaError  a file is empty, damaged or of the wrong kind
├── UnavailableError   the server cannot take the request now; the input was fine
│   ├── BusyError
│   ├── DailyLimitError
│   ├── LoadingError
│   └── UnreachableError
└── EngineError     the engine crashed, hung or answered nonsense
"""

from omni_ascend.phrases import joined
from omni_ascend.reasons import Reason


class OmniError(Exception):
    """`reason` names the failure for programs; `cause` and `fix` explain it to people."""

    # A plain string only if it came from an engine or a server.
    reason: str = Reason.FAILED
    # The request that it ended, as a server's log names it.
    request_id: str | None = None

    def __init__(self, cause: str, fix: str = "", *, reason: str | None = None) -> None:
        super().__init__(joined(" ", [str(cause), str(fix)]).strip())
        self.cause = cause
        self.fix = fix
        if reason:
            self.reason = reason

    @property
    def known_reason(self) -> Reason:
        """For a reason that we did not give ourselves, that of the error's class."""
        return self.reason if isinstance(self.reason, Reason) else Reason[type(self).reason.upper()]


class UsageError(OmniError):
    reason = Reason.WRONG_USAGE


class RefusedError(OmniError):
    reason = Reason.INVALID_INPUT


class MediaError(RefusedError):
    reason = Reason.INVALID_MEDIA


class UnavailableError(OmniError):
    reason = Reason.UNAVAILABLE


class BusyError(UnavailableError):
    reason = Reason.BUSY


class DailyLimitError(UnavailableError):
    """No `BusyError`: clients wait those out, and this lasts until `resets_at`, an ISO time."""

    reason = Reason.DAILY_LIMIT_REACHED

    def __init__(self, cause: str, fix: str, *, resets_at: str) -> None:
        super().__init__(cause, fix)
        self.resets_at = resets_at


class LoadingError(UnavailableError):
    reason = Reason.LOADING


class UnreachableError(UnavailableError):
    reason = Reason.UNREACHABLE


class EngineError(OmniError):
    reason = Reason.ENGINE_FAILED
