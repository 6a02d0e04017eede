"""Each parameter is honoured, refused by name, or accepted and named in a response header."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from urllib.parse import quote

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.observing.request_record import note_user
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import Visit
from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import IGNORED_HEADER, Json
from omni_ascend.reasons import Reason
from omni_ascend.support.printable import printable
from omni_ascend.support.validation import FieldError, Unicode

_MOST_NAMES = 32
_LONGEST_NAME = 48
_WARNING_HEADER = "X-Omni-Ascend-Warning"
_MOST_WARNINGS = 16
_LONGEST_METADATA = 10_000
_USER_FIELDS = ("safety_identifier", "user")
_LONGEST_USER = 128
_EXPOSE_HEADER = "Access-Control-Expose-Headers"


@dataclass(frozen=True)
class Unsupported:
    """A parameter that would change the meaning of the reply, unless its value is neutral."""

    why: str
    neutral: tuple[object, ...] = ()


def refuse_unsupported(fields: Fields, unsupported: Mapping[str, Unsupported]) -> None:
    for key, rule in unsupported.items():
        if key in fields and fields.raw(key) not in rule.neutral:
            raise cannot_honour(fields, key, rule.why)


def cannot_honour(fields: Fields, key: str, why: str) -> FieldError:
    return fields.refuse(
        key, f"cannot be honoured: {why}.", "Leave it out.", Reason.UNSUPPORTED_PARAMETER
    )


def listed_names(names: Iterable[str]) -> str:
    """The names are the client's own text, so they are escaped and held to a size."""
    listed = sorted(set(names))
    shown = [quote(name[:_LONGEST_NAME], "[]", errors="replace") for name in listed[:_MOST_NAMES]]
    shown = [name[:_LONGEST_NAME] for name in shown]
    if len(listed) > _MOST_NAMES:
        shown.append("...")
    return ", ".join(shown)


def ignored_header(names: Iterable[str]) -> dict[str, str]:
    shown = listed_names(names)
    return {IGNORED_HEADER: shown, _EXPOSE_HEADER: IGNORED_HEADER} if shown else {}


def with_warnings(headers: Mapping[str, str], warnings: Sequence[str]) -> dict[str, str]:
    """`warnings` are our own sentences. Proxies refuse a long header, so only the first fit."""
    if not warnings:
        return dict(headers)
    shown = list(warnings[:_MOST_WARNINGS])
    if more := len(warnings) - len(shown):
        shown.append(f"And {more} more, which response_format=json lists.")
    exposed = ", ".join(filter(None, [headers.get(_EXPOSE_HEADER), _WARNING_HEADER]))
    return {**headers, _WARNING_HEADER: " ".join(shown), _EXPOSE_HEADER: exposed}


def for_its_user(visit: Visit, body: Fields) -> Visit:
    """An app's name for a person is never a reason to refuse: an object is only ignored."""
    names = [key for key in _USER_FIELDS if type(body.values.get(key)) in (str, int)]
    body.accept(*names)
    if not (user := next(filter(None, (str(body.values[key]) for key in names)), "")):
        return visit
    if len(user) > _LONGEST_USER:  # the digest keeps long names apart
        digest = hashlib.sha256(user.encode(errors="replace")).hexdigest()[:16]
        user = f"{user[: _LONGEST_USER - len(digest) - 1]}~{digest}"
    note_user(user := printable(user))
    return replace(visit, user=user)


def read_metadata(fields: Fields) -> Json | None:
    if "metadata" not in fields:
        return None
    metadata: Json = fields.get("metadata", dict[Unicode, Unicode])
    if sum(len(key) + len(value) for key, value in metadata.items()) > _LONGEST_METADATA:
        problem = phrase("has more than {longest} characters.", longest=_LONGEST_METADATA)
        raise fields.refuse("metadata", problem, reason=Reason.STRING_ABOVE_MAX_LENGTH)
    return metadata


@contextmanager
def overflow_in_known_words(context: int) -> Iterator[None]:
    """LiteLLM knows an overflow by OpenAI's words, and LangChain by OpenAI's code."""
    try:
        yield
    except RefusedError as error:
        if error.reason != Reason.CONTEXT_EXCEEDED:
            raise
        cause = phrase(
            "This model's maximum context length is {context} tokens (context_length_exceeded). "
            "{cause}",
            context=context,
            cause=error.cause,
        )
        raise RefusedError(cause, error.fix, reason=error.reason) from None
