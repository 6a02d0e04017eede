"""One row of doctor's table."""

from dataclasses import dataclass
from typing import Literal

from omni_ascend.errors import OmniError

# "next" is a step that has yet to be taken. Only "error" stops the work.
Status = Literal["ok", "next", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str
    fix: str = ""


def error_if(stops: object) -> Status:
    return "error" if stops else "warning"


def from_error(check: str, error: OmniError, status: Status = "error") -> Finding:
    return Finding(check, status, error.cause, error.fix)
