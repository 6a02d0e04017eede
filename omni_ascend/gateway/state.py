"""What the routes of one server share."""

import asyncio
import secrets
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from aiohttp import web

from omni_ascend.errors import OmniError, UnavailableError
from omni_ascend.gateway.limits.budgets import Budgets
from omni_ascend.gateway.limits.decoder import Decoder
from omni_ascend.gateway.limits.held_calls import HeldCalls
from omni_ascend.gateway.limits.media_cache import TimedCache
from omni_ascend.gateway.observing.metrics import PrometheusMetrics
from omni_ascend.gateway.observing.request_record import LeaseRecorder
from omni_ascend.gateway.parsing.media_reader import DecodedMedium
from omni_ascend.gateway.transport.keyring import Keyring
from omni_ascend.pool.lease import Lease
from omni_ascend.pool.pool import Pool
from omni_ascend.pool.queue import Demand, OnWait
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.turn import Mode, NamedVoice, Voice
from omni_ascend.protocol.voices import Profile, speaking_profile
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.speakers.models import DiarizationModels
from omni_ascend.usage.ledger import Ledger
from omni_ascend.voices.served import ServedVoices

Result = TypeVar("Result")
# A large picture takes hundreds of megabytes while it is decoded.
_DECODERS = 2
# A call holds an engine and decodes one chunk at a time, so there is a thread for each.
_CALL_DECODERS = 64
_MEDIA_CACHE_SECONDS = 30 * 60


class OpenSession(Protocol):
    """One on a WebSocket, or a legacy conversation."""

    visit: "Visit"

    def end(self, error: OmniError | None) -> None:
        """There is no error if its client wished it."""

    def busy_until(self) -> float:
        """When it last had anything to do, on the monotonic clock. That is now, while it has."""


@dataclass
class Gateway:
    settings: Settings
    pool: Pool
    node: str
    simulated: bool
    assets: Path | None = None
    warnings: tuple[str, ...] = ()
    # Chip, versions and model, for reports.
    environment: Mapping[str, Any] = field(default_factory=dict)
    # That of this home's own commands.
    own_key: str | None = field(default=None, repr=False)
    # At shutdown /health fails first, and then newcomers are turned away.
    draining: bool = False
    closed_to_newcomers: bool = False
    # By their ids.
    sessions: dict[str, OpenSession] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.keys = Keyring(self.settings, self.own_key)
        self.ledger = Ledger(self.settings.home)
        self.budgets = Budgets(self.settings, len(self.pool.engines))
        self.held_calls = HeldCalls(self.settings)
        self.metrics = PrometheusMetrics(self.pool)
        self.voices = ServedVoices(self.settings, simulated=self.simulated)
        self.decoder = Decoder(_DECODERS)
        # However many ask who spoke, they share one core and take no decoder from the others.
        self.speaker_thread = Decoder(1)
        # Apart from other media, since a PDF can take seconds.
        self.document_decoder = Decoder(_DECODERS)
        self._call_decoders = ThreadPoolExecutor(_CALL_DECODERS, thread_name_prefix="call")
        self.media = TimedCache[DecodedMedium](
            self.settings.media_cache_mb * 2**20, _MEDIA_CACHE_SECONDS
        )

    @property
    def media_folder(self) -> Path:
        return self.settings.home / "media"

    @cached_property
    def speaker_models(self) -> DiarizationModels:
        """Slow the first time, so for `speaker_thread` only. A failure is not kept."""
        return DiarizationModels(self.settings)

    def new_session_id(self) -> str:
        return f"{self.node}-{secrets.token_hex(16)}"

    def admit(self) -> None:
        if self.closed_to_newcomers:
            raise shutting_down()

    async def decode_for_call(self, work: Callable[[], Result]) -> Result:
        """Decode a call's chunk at once: a call cannot wait for others' media."""
        return await asyncio.get_running_loop().run_in_executor(self._call_decoders, work)


@dataclass(frozen=True)
class Visit:
    """The gateway as one caller uses it."""

    gateway: Gateway
    caller: Caller
    # Its turns wait behind people.
    background: bool = False
    # For whom an app asks.
    user: str = ""

    def lease(
        self, prepared: Prepared, on_wait: OnWait | None = None
    ) -> AbstractAsyncContextManager[Lease]:
        """An engine for this turn. One that holds its start wins."""
        return self._lease(prepared.profile, prepared, on_wait)

    def lease_for_session(
        self, mode: Mode, voice: Voice | None, on_wait: OnWait | None = None
    ) -> AbstractAsyncContextManager[Lease]:
        """An engine for a call, or for turns that are not known yet."""
        speaks = mode == "full_duplex" or isinstance(voice, NamedVoice)
        profile = speaking_profile(mode, voice) if speaks else Profile(mode)
        return self._lease(profile, None, on_wait)

    async def decode(self, work: Callable[[], Result]) -> Result:
        """Decode one picture, clip or second of video, in this caller's turn."""
        return await self.gateway.decoder.run(self.caller, work)

    def find_medium(self, key: Hashable) -> DecodedMedium | None:
        return self.gateway.media.get(self.caller, key)

    def keep_medium(self, key: Hashable, medium: DecodedMedium) -> None:
        self.gateway.media.put(self.caller, key, medium, medium.size)

    def _check_daily_limit(self) -> None:
        if (limit := self.gateway.keys.tokens_per_day(self.caller)) is not None:
            self.gateway.ledger.check(self.caller.name, limit)

    def _lease(
        self, profile: Profile, prepared: Prepared | None, on_wait: OnWait | None
    ) -> AbstractAsyncContextManager[Lease]:
        count = partial(self.gateway.ledger.add, self.caller.key_name)
        recorder = LeaseRecorder(self.gateway.metrics.observe, self._check_daily_limit, count)
        demand = Demand(self.caller, profile, prepared, recorder, self.background, self.user)
        return self.gateway.pool.lease(demand, on_wait)


def shutting_down() -> UnavailableError:
    return UnavailableError(
        "The server is shutting down.", "Try again when it is back.", reason=Reason.SHUTTING_DOWN
    )


GATEWAY = web.AppKey("gateway", Gateway)
# Set by the guard.
CALLER = web.RequestKey("caller", Caller)
IS_BACKGROUND = web.RequestKey("background", bool)


def visit_of(request: web.Request) -> Visit:
    return Visit(request.app[GATEWAY], request[CALLER], request.get(IS_BACKGROUND, False))
