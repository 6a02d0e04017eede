"""Receive a form with one file of any length, within bounds on disk, memory and time."""

import asyncio
import tempfile
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from omni_ascend.errors import RefusedError, UnavailableError
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import Visit, visit_of
from omni_ascend.gateway.transport.request_body import (
    idle_limit,
    session_limit,
)
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.support import disk
from omni_ascend.support.validation import FieldError

_CHUNK_BYTES = 2**18
_MOST_FIELDS = 256
# For all the fields beside the file together.
_FIELD_BYTES = 2**16
# This field holds sound. Its items together may be four times 10 s of 24-bit stereo at 48 kHz.
REFERENCES = "known_speaker_references"
_REFERENCE_BYTES = 2**24

Item = TypeVar("Item")


@asynccontextmanager
async def receive_upload(request: web.Request) -> AsyncIterator["Upload"]:
    visit = visit_of(request)
    gateway, caller = visit.gateway, visit.caller
    settings, budgets = gateway.settings, gateway.budgets
    beside_the_file = 2 * _FIELD_BYTES + _REFERENCE_BYTES
    if (request.content_length or 0) > settings.max_upload_mb * 2**20 + beside_the_file:
        raise _too_large(settings)
    with _disk_errors(settings.home):
        # A file with no name is private, and goes even if the process is killed.
        file = tempfile.TemporaryFile(dir=settings.home)  # noqa: SIM115
    upload = Upload(visit, file)
    try:
        with (
            budgets.uploads.holding(upload, 1, caller),
            budgets.upload_bytes.holding(upload, 0, caller),
        ):
            await upload.read(request)
            yield upload
    finally:
        upload.drop_references()
        with suppress(OSError):  # on a full disk, the write that failed is tried again
            file.close()


async def stepwise(
    steps: Generator[Item, None, None],
    run: Callable[[Callable[[], Item | None]], Awaitable[Item | None]],
) -> AsyncGenerator[Item, None]:
    """Read an upload on `run`'s threads, a step at a time, so that others get their turn."""
    # A cancelled request leaves its step running, and the file must outlast that.
    reading = threading.Lock()

    def advance() -> Item | None:
        with reading:
            return next(steps, None)

    def close() -> None:
        with reading:
            steps.close()

    try:
        while (item := await run(advance)) is not None:
            yield item
    finally:
        await asyncio.to_thread(close)


class Upload:
    def __init__(self, visit: Visit, file: IO[bytes]) -> None:
        self.path = Path(f"/proc/self/fd/{file.fileno()}")
        self.name = ""
        # Strings; a name that ends in [] holds a list of them.
        self.fields = Fields({})
        self._file = file
        gateway, self._caller = visit.gateway, visit.caller
        self._settings = gateway.settings
        self._budget = gateway.budgets.upload_bytes
        self._kept_free = len(gateway.pool.engines) * disk.KEPT_FOR_AN_ENGINE
        self._memory = gateway.budgets.waiting_room
        self._field_bytes = self._reference_bytes = 0

    def drop_references(self) -> None:
        self.fields.values.pop(REFERENCES, None)
        self._memory.release(self)

    async def read(self, request: web.Request) -> None:
        if request.content_type != "multipart/form-data":
            raise _malformed("its type is not multipart/form-data")
        try:
            async with session_limit(self._settings):
                await self._read_parts(request)
        # aiohttp reports a broken form in all these ways.
        except (ValueError, AssertionError, RuntimeError, HttpProcessingError):
            raise _malformed("it is damaged or cut short") from None
        if not self.name:
            raise FieldError("file", "is missing.")

    async def _read_parts(self, request: web.Request) -> None:
        reader = await request.multipart()
        for _ in range(_MOST_FIELDS + 1):
            async with idle_limit(self._settings):
                part = await reader.next()
            if part is None:
                return
            if not isinstance(part, BodyPartReader) or not part.name:
                raise _malformed("a part is nested or has no name")
            await (self._read_file(part) if part.name == "file" else self._read_field(part))
        raise _malformed(f"it has more than {_MOST_FIELDS} fields")

    async def _read_file(self, part: BodyPartReader) -> None:
        if self.name:
            raise FieldError("file", "was sent twice.", "Send one recording at a time.")
        self.name = _printable(part.filename or "") or "The file"
        size = 0
        while not part.at_eof():
            chunk = await self._next_chunk(part)
            size += len(chunk)
            if size > self._settings.max_upload_mb * 2**20:
                raise _too_large(self._settings)
            self._budget.hold(self, size, self._caller)
            await asyncio.to_thread(self._write, chunk)

    async def _read_field(self, part: BodyPartReader) -> None:
        name = _printable(part.name or "")
        key = name.partition("[")[0]
        data = bytearray()
        while not part.at_eof():
            data += (chunk := await self._next_chunk(part))
            self._count(key, len(chunk))
        try:
            value: Any = data.decode()
        except UnicodeDecodeError:
            raise FieldError(key, "is not UTF-8.") from None
        values = self.fields.values
        if value and name.endswith("[]"):
            values[key] = [*self.fields.items(key), value]
        elif value:
            values[key] = value

    def _count(self, key: str, size: int) -> None:
        if key == REFERENCES:
            self._reference_bytes += size
            if self._reference_bytes > _REFERENCE_BYTES:
                problem = phrase("is larger than {most} MiB in all.", most=_REFERENCE_BYTES >> 20)
                raise FieldError(key, problem, "Send 2 to 10 s for each speaker.")
            self._memory.hold(self, self._reference_bytes, self._caller)
            return
        self._field_bytes += size
        if self._field_bytes > _FIELD_BYTES:
            raise FieldError(key, f"takes the form's text past {_FIELD_BYTES // 2**10} KiB.")

    async def _next_chunk(self, part: BodyPartReader) -> bytes:
        async with idle_limit(self._settings):
            return await part.read_chunk(_CHUNK_BYTES)

    def _write(self, chunk: bytes) -> None:
        home = self._settings.home
        if disk.lack_of_room(home, self._kept_free + len(chunk)):
            raise _not_stored(home, f"the disk's last {self._kept_free >> 20} MiB are for engines")
        with _disk_errors(home):
            self._file.write(chunk)
            self._file.flush()


@contextmanager
def _disk_errors(home: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _not_stored(home, str(error.strerror)) from None


def _not_stored(home: Path, why: str) -> UnavailableError:
    return UnavailableError(
        f"The server cannot store the upload in {home}: {why}.",
        "Free some space there.",
        reason=Reason.SPOOL_FAILED,
    )


def _printable(name: str) -> str:
    return "".join(filter(str.isprintable, name[:100]))


def _too_large(settings: Settings) -> FieldError:
    return FieldError(
        "file",
        f"is larger than {settings.max_upload_mb} MiB (--max-upload-mb).",
        "Compress it, or send it in parts.",
        reason=Reason.UPLOAD_TOO_LARGE,
    )


def _malformed(why: str) -> RefusedError:
    return RefusedError(
        f"The body is not a valid form: {why}.",
        "Send the recording in a field named `file`, as `curl -F file=@NAME` does.",
        reason=Reason.INVALID_FORM,
    )
