"""The files that legacy callers may name: those under a media root, links resolved."""

import os
from pathlib import Path

from omni_ascend.engine.launch import ASSETS
from omni_ascend.errors import MediaError, RefusedError
from omni_ascend.gateway.state import Gateway
from omni_ascend.gateway.transport.request_body import too_large
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason


class MediaRoots:
    def __init__(self, gateway: Gateway) -> None:
        self._settings = gateway.settings
        gateway.media_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._writable = [
            root.resolve() for root in (gateway.media_folder, *gateway.settings.media_root)
        ]
        self._readable = list(self._writable)
        # The bare engine takes relative paths from the top of its source, where it is started.
        self._bases = [*self._writable, Path.cwd()]
        if gateway.assets:
            self._readable.append(gateway.assets.resolve())
            self._bases.insert(0, gateway.assets.parents[len(ASSETS.parts) - 1])

    def read(self, name: str) -> bytes:
        candidates = [_under(self._readable, base / name) for base in self._bases]
        if not any(candidates):
            raise _forbidden(name, self._readable)
        try:
            path = next(path for path in candidates if path and path.is_file())
            # Opened by its real path and not through a link, in case one was put there since.
            with os.fdopen(
                os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb"
            ) as file:
                if os.fstat(file.fileno()).st_size > self._settings.max_message_mb * 2**20:
                    raise too_large(self._settings)
                return file.read()
        except StopIteration:
            roots = ", ".join(map(str, self._readable))
            raise MediaError(
                phrase(
                    "There is no file {name} under a media root ({roots}).", name=name, roots=roots
                )
            ) from None
        except OSError as error:
            raise MediaError(
                phrase("Cannot read {name}: {strerror}.", name=name, strerror=error.strerror)
            ) from None

    def output_folder(self, name: str | Path) -> Path:
        if folder := _under(self._writable, self._writable[0] / name):
            return folder
        raise _forbidden(str(name), self._writable)


def _under(roots: list[Path], path: Path) -> Path | None:
    try:
        real = path.resolve()
    except (OSError, RuntimeError, ValueError):
        return None
    return real if any(real.is_relative_to(root) for root in roots) else None


def _forbidden(name: str, roots: list[Path]) -> RefusedError:
    return RefusedError(
        phrase(
            "{name} is not under a media root ({roots}).",
            name=name,
            roots=", ".join(map(str, roots)),
        ),
        "Put it there, or start the server with --media-root.",
        reason=Reason.FORBIDDEN_PATH,
    )
