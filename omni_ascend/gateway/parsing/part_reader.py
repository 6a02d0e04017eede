"""A request's parts, one at a time: from the caller's cache, or else through the decoder."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.media_reader import DecodedMedium, MediaReader, read_base64
from omni_ascend.gateway.state import Visit
from omni_ascend.gateway.transport.request_body import too_large
from omni_ascend.media.documents import is_pdf, medium_kind
from omni_ascend.media.parts import check_is_medium, has_video
from omni_ascend.media.sources import PICTURE_KINDS, WHOLE_VIDEO, VideoSpan, kind_of
from omni_ascend.phrases import phrase
from omni_ascend.protocol import wire
from omni_ascend.protocol.tiling import with_most_slices
from omni_ascend.protocol.turn import Notice, Part, Text
from omni_ascend.reasons import Reason

Kind = Literal["pcm", "sound_file", "picture", "video", "document", "any_file"]
_ID_LENGTHS = range(16, 129)


@dataclass(frozen=True)
class Selection:
    """What is wanted of a file. The same bytes with another selection are another medium."""

    span: VideoSpan = WHOLE_VIDEO
    filename: str = ""
    pages: str = ""


_ALL = Selection()


class MediaMissingError(RefusedError):
    reason = Reason.MEDIA_MISSING
    media_ids: Sequence[str] = ()


class PartReader:
    """A part that is only named, and is not in the cache, reads as nothing: see `check_found`."""

    def __init__(self, visit: Visit, *, max_slices: int | None = None) -> None:
        self._visit = visit
        self._settings = visit.gateway.settings
        # None slices still pictures only.
        self._max_slices = max_slices
        self._detail = bool(max_slices)
        self._totals = MediaReader(self._settings)
        self._named_characters = 0
        self._missing: dict[str, None] = {}

    def text(self, item: Fields) -> list[Part]:
        media_id = _media_id(item)
        if "text" in item or not media_id:
            item.require("text")
            text = item.text("text")
            if media_id:
                _check_digest(item, wire.media_id(text.encode()))
                self._visit.keep_medium(("text", media_id), DecodedMedium((Text(text),)))
            return [Text(text)]
        parts = self._named(("text", media_id), media_id, item.path)
        # Naming one text many times must not build more than a message could hold.
        self._named_characters += sum(len(part.text) for part in parts if isinstance(part, Text))
        if self._named_characters > self._settings.max_message_mb * 2**20:
            raise too_large(self._settings)
        return parts

    async def medium(
        self, kind: Kind, holder: Fields, key: str, name: str, selection: Selection = _ALL
    ) -> list[Part]:
        """What the base64 in `holder[key]` holds, or what `holder.media_id` stands for."""
        media_id = _media_id(holder)
        form = kind, selection, self._detail and kind in ("video", "document", "any_file")
        if media_id and key not in holder:
            return self._named((form, media_id), media_id, name)
        data, digest = await asyncio.to_thread(_read_with_digest, holder, key)
        _check_digest(holder, digest)
        medium = self._visit.find_medium((form, digest)) or await self._decode(
            kind, data, name, selection
        )
        # Bare samples cost little to read again, and a transcription sends hours of them.
        if media_id or kind != "pcm":
            self._visit.keep_medium((form, media_id or digest), medium)
        return self._add(medium, name)

    def as_frames(self, parts: list[Part]) -> list[Part]:
        """For pictures that the client took from a video."""
        return with_most_slices(parts, self._max_slices or 0, numbered=False)

    def take_notices(self) -> tuple[Notice, ...]:
        """About the files that were read since the last call."""
        notices, self._totals.notices = self._totals.notices, ()
        return notices

    def check_found(self) -> None:
        """Called at the end, so that the client hears of all that is missing at once."""
        if self._missing:
            error = MediaMissingError(
                phrase(
                    "This server no longer has the part named {missing!r}.",
                    missing=next(iter(self._missing)),
                ),
                "Send the request again, with the part's data beside its media_id.",
            )
            error.media_ids = list(self._missing)
            raise error

    def _named(self, key: Hashable, media_id: str, name: str) -> list[Part]:
        if medium := self._visit.find_medium(key):
            return self._add(medium, name)
        self._missing[media_id] = None
        return []

    def _add(self, medium: DecodedMedium, name: str) -> list[Part]:
        parts = self._totals.add(medium, name)
        return parts if self._max_slices is None else with_most_slices(parts, self._max_slices)

    async def _decode(
        self, kind: Kind, data: bytes, name: str, selection: Selection
    ) -> DecodedMedium:
        decode, alone = self._visit.decode, MediaReader(self._settings)
        parts: list[Part] = []
        if kind == "any_file" or (kind == "document" and data and medium_kind(data)):
            kind = await decode(partial(_kind_of_file, data, name))
        if kind == "document":
            read = partial(self._totals.document, data, name, selection.filename, selection.pages)
            return await self._visit.gateway.document_decoder.run(self._visit.caller, read)
        if kind == "picture":
            parts.append(await decode(partial(alone.picture, data, name)))
        elif kind == "video":
            return await self._decode_video(data, name, selection.span)
        else:
            parts += await decode(
                partial(alone.pcm if kind == "pcm" else alone.sound_file, data, name)
            )
        return DecodedMedium(tuple(parts), alone.positions, alone.seconds, alone.notices)

    async def _decode_video(self, data: bytes, name: str, span: VideoSpan) -> DecodedMedium:
        """A frame at a time, and only as far as the turn still has room."""
        before, after = self._totals, replace(self._totals, notices=())
        seconds = after.video(data, name, span, detail=self._detail)
        parts: list[Part] = []
        while second := await self._visit.decode(lambda: next(seconds, None)):
            parts += second
        return DecodedMedium(
            tuple(parts),
            after.positions - before.positions,
            after.seconds - before.seconds,
            after.notices,
        )


def _kind_of_file(data: bytes, name: str) -> Kind:
    if kind_of(data) in PICTURE_KINDS:
        return "picture"
    if data and is_pdf(data):
        return "document"
    check_is_medium(data, name)
    return "video" if has_video(data) else "sound_file"


def _media_id(fields: Fields) -> str:
    media_id = fields.text("media_id")
    if "media_id" in fields and len(media_id) not in _ID_LENGTHS:
        raise fields.refuse(
            "media_id",
            phrase(
                "must have {least} to {most} characters.",
                least=_ID_LENGTHS[0],
                most=_ID_LENGTHS[-1],
            ),
        )
    return media_id


def _read_with_digest(fields: Fields, key: str) -> tuple[bytes, str]:
    data = read_base64(fields, key)
    return data, wire.media_id(data)


def _check_digest(fields: Fields, digest: str) -> None:
    """People who share an address are one caller, and must not replace each other's media."""
    media_id = fields.text("media_id")
    if media_id.startswith(wire.DIGEST_PREFIX) and media_id != digest:
        raise fields.refuse("media_id", "is not the SHA-256 of the part's data.")
