"""The keys that a running server accepts. It follows the key file."""

import logging
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.caller import Caller
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.settings.keys import NamedKey, digest_of, keys_path, read_keys

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Permit:
    name: str | None = None  # only named keys have one
    read_only: bool = False
    digest: str = field(default="", repr=False, compare=False)


class Keyring:
    def __init__(self, settings: Settings, own_key: str | None) -> None:
        self._settings = settings
        self._own_key = own_key
        self._path = keys_path(settings.home)
        self._stamp: tuple[int, ...] | None = None
        # As last read. Open sessions keep their limits while the file cannot be used.
        self._by_digest: dict[str, NamedKey] = {}
        # Why the file cannot be used, if it cannot.
        self._problem = ""
        self._had_file = False
        # Never turns false again: losing the file must not open a running server.
        self.required = bool(settings.api_key)
        self.refresh()

    def refresh(self) -> bool:
        """Returns whether the keys were read anew."""
        try:
            status = self._path.stat()
        except OSError as error:
            self._stamp, self._problem = None, str(error)
            return False
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if stamp == self._stamp:
            return False
        self.required = self._had_file = True
        self._stamp = stamp
        try:
            keys = read_keys(self._settings.home)
        except OmniError as error:
            if str(error) != self._problem:  # it is tried several times a second
                logger.error("No named key is accepted. %s", error)
            self._problem = str(error)
            if isinstance(error.__cause__, OSError):
                self._stamp = None  # such as a lack of descriptors, which passes
            return False
        self._by_digest = {key.sha256: key for key in keys}
        self._problem = ""
        return True

    @property
    def warnings(self) -> tuple[str, ...]:
        """For `/status`, whose reader need not learn the host's paths."""
        if not self._problem or not self._had_file:
            return ()
        return ("keys.json is lost or damaged, so no named key is accepted. Restore it.",)

    def refusal_of(self, caller: Caller) -> RefusedError | None:
        """If its key was revoked or has expired. A lost or half-copied file revokes nothing."""
        if key := self._by_digest.get(caller.key_digest):
            return _expired(key) if key.has_expired else None
        return _revoked(caller) if caller.key_digest else None

    def tokens_per_day(self, caller: Caller) -> int | None:
        key = self._by_digest.get(caller.key_digest)
        return key.tokens_per_day if key else None

    def permit(self, offered: Iterable[bytes], *, local: bool) -> Permit | None:
        """The key of this home's own commands counts only for a `local` caller."""
        unnamed = [self._settings.api_key, self._own_key if local else None]
        for candidate in offered:
            if not self._problem and (named := self._by_digest.get(digest_of(candidate))):
                if named.has_expired:
                    raise _expired(named)
                return Permit(named.name, named.read_only, named.sha256)
            if any(key and secrets.compare_digest(candidate, key.encode()) for key in unnamed):
                return Permit()
        return None


def _revoked(caller: Caller) -> RefusedError:
    return RefusedError(
        phrase("The key {name} has been revoked.", name=caller.name),
        "Ask the server's operator for a new one.",
        reason=Reason.INVALID_API_KEY,
    )


def _expired(key: NamedKey) -> RefusedError:
    return RefusedError(
        phrase("The key {name} expired at {time}.", name=key.name, time=key.limits["expires"]),
        "Ask the server's operator to extend it.",
        reason=Reason.INVALID_API_KEY,
    )
