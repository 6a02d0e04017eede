"""The queue for the text engine's slots. Nobody waits in it for a load if others could answer."""

from collections.abc import Callable

from omni_ascend.engine.states import State
from omni_ascend.engine.text.slots import TextEngine
from omni_ascend.errors import OmniError, UnavailableError
from omni_ascend.pool.quarantine import Quarantine
from omni_ascend.pool.queue import Demand, EngineQueue
from omni_ascend.protocol.voices import DEFAULT_PROFILE, Profile
from omni_ascend.settings import Settings
from omni_ascend.support.clock import loop_time


class SlotsDownError(UnavailableError):
    """Sends a waiter on to the omni engines."""


class SlotQueue(EngineQueue):
    def __init__(
        self, engine: TextEngine, settings: Settings, omni_is_warm: Callable[[], bool]
    ) -> None:
        super().__init__(engine.slots, settings)
        self._engine = engine
        self._omni_is_warm = omni_is_warm
        # Its own, since a crash here also hits the innocent turns in the other slots.
        self.quarantine = Quarantine(loop_time)

    @property
    def is_open(self) -> bool:
        engine = self._engine
        sleeps = engine.state in (State.ASLEEP, State.WAKING) and not engine.blocked_by
        return bool(engine.driver or sleeps)

    def takes(self, demand: Demand) -> bool:
        """A turn for the text engine also wakes it, even if an omni engine answers meanwhile."""
        prepared = demand.prepared
        if not (self.is_open and prepared and prepared.text_plan):
            return False
        if self._engine.state is State.ASLEEP:
            self._engine.reload(DEFAULT_PROFILE)
        is_worth_the_wait = bool(self._engine.driver) or not self._omni_is_warm()
        return is_worth_the_wait and not self.quarantine.is_barred(prepared.turn)

    def may_take(self, demand: Demand) -> bool:
        """Of a session whose turns are not known yet."""
        return self.is_open and not demand.prepared and demand.profile == Profile()

    def _refusal(self) -> OmniError | None:
        is_coming = self._engine.driver or self._engine.state is State.WAKING
        return None if is_coming else SlotsDownError("The text engine is down.")
