"""The home's named keys. Only their digests are stored."""

import hashlib
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict, Unpack

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.support import files

_FORMAT = 2
# Older releases read this one and would pass over a limit, so only a file without any gets it.
_FORMAT_WITHOUT_LIMITS = 1
MAX_KEYS = 10_000
# A name starts with a letter and has no colon, so no caller's address can equal it.
_NAME = r"[^\W\d_][\w.@-]{0,63}"


@dataclass(frozen=True)
class NamedKey:
    name: str
    sha256: str
    created: str = ""
    read_only: bool = False
    tokens_per_day: int | None = None
    expires: datetime | None = None

    def __post_init__(self) -> None:
        if self.expires and not self.expires.tzinfo:
            raise ValueError("expires at a time that lacks its zone, such as +08:00")

    @property
    def limits(self) -> dict[str, int | str | None]:
        """As JSON."""
        expires = self.expires.isoformat() if self.expires else None
        return {"tokens_per_day": self.tokens_per_day, "expires": expires}

    @property
    def is_limited(self) -> bool:
        return self.tokens_per_day is not None or self.expires is not None

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)


class KeyLimits(TypedDict, total=False):
    """None lifts a limit."""

    tokens_per_day: int | None
    expires: datetime | None


def keys_path(home: Path) -> Path:
    """While this file exists the server asks for a key, even if none is left in it."""
    return home / "keys.json"


def new_key() -> str:
    return f"oa-{secrets.token_hex(24)}"


def digest_of(key: bytes) -> str:
    """Our keys are 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key).hexdigest()


def read_keys(home: Path) -> list[NamedKey]:
    from omni_ascend.support.validation import FieldError, validate

    path = keys_path(home)
    if not path.exists():
        return []
    stored = files.read_record(path, _FORMAT, "key file")
    try:
        return list(validate(list[NamedKey], stored.get("keys"), "keys"))
    except FieldError as error:
        raise OmniError(
            phrase("The key file {path} is damaged: {error}", path=path, error=error),
            "Restore it, or remove it and add the keys.",
        ) from None


def add_key(home: Path, name: str, *, read_only: bool = False, **limits: Unpack[KeyLimits]) -> str:
    """Return the new key, which cannot be had again."""
    if not re.fullmatch(_NAME, name):
        raise UsageError(
            phrase("{name!r} cannot name a key.", name=name),
            "Start with a letter, and use up to 64 letters, digits and the marks . _ - @.",
        )
    key = new_key()
    with _editing(home) as keys:
        if taken := _find(keys, name):
            raise OmniError(
                phrase("There is already a key named {name}.", name=taken.name), "Revoke it first."
            )
        if len(keys) >= MAX_KEYS:
            raise OmniError(
                phrase("A home holds at most {max_keys:,} keys.", max_keys=MAX_KEYS), "Revoke some."
            )
        created = datetime.now(UTC).isoformat(timespec="seconds")
        keys.append(NamedKey(name, digest_of(key.encode()), created, read_only, **limits))
    return key


def set_limits(home: Path, name: str, **limits: Unpack[KeyLimits]) -> NamedKey:
    """Those that are not given stay as they are."""
    with _editing(home) as keys:
        at = keys.index(_existing(keys, name))
        keys[at] = replace(keys[at], **limits)
    return keys[at]


def revoke_key(home: Path, name: str) -> None:
    with _editing(home) as keys:
        keys.remove(_existing(keys, name))


def _existing(keys: list[NamedKey], name: str) -> NamedKey:
    if key := _find(keys, name):
        return key
    raise OmniError(
        phrase("There is no key named {name!r}.", name=name), "See `omni-ascend keys list`."
    )


def _find(keys: list[NamedKey], name: str) -> NamedKey | None:
    return next((key for key in keys if key.name.casefold() == name.casefold()), None)


@contextmanager
def _editing(home: Path) -> Iterator[list[NamedKey]]:
    """Under a lock, or an `add` could bring back a key that is revoked meanwhile."""
    import filelock

    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with filelock.FileLock(home / "keys.lock"):
        keys = read_keys(home)
        yield keys
        version = _FORMAT if any(key.is_limited for key in keys) else _FORMAT_WITHOUT_LIMITS
        fields = {"version": version, "keys": [_as_stored(key) for key in keys]}
        files.write_record(keys_path(home), _FORMAT, fields, private=True)


def _as_stored(key: NamedKey) -> dict[str, object]:
    return {name: value for name, value in (asdict(key) | key.limits).items() if value is not None}
