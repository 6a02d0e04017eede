"""The queue for the text engine's slots. Nobody waits in it for a load: there is another engine."""

from omni_ascend.engine.text.slots import TextEngine
from omni_ascend.errors import OmniError, UnavailableError
from omni_ascend.pool.quarantine import Quarantine
from omni_ascend.pool.queue import Demand, EngineQueue
from omni_ascend.protocol.voices import Profile
from omni_ascend.settings import Settings
from omni_ascend.support.clock import loop_time


class SlotsDownError(UnavailableError):
    """Sends a waiter on to the omni engines."""


class SlotQueue(EngineQueue):
    def __init__(self, engine: TextEngine, settings: Settings) -> None:
        super().__init__(engine.slots, settings)
        self.engine = engine
        # Its own, since a crash here also hits the innocent turns in the other slots.
        self.quarantine = Quarantine(loop_time)

    def takes(self, demand: Demand) -> bool:
        prepared = demand.prepared
        if not (self.engine.driver and prepared and prepared.text_plan):
            return False
        return not self.quarantine.is_barred(prepared.turn)

    def may_take(self, demand: Demand) -> bool:
        """Of a session whose turns are not known yet."""
        return bool(self.engine.driver and not demand.prepared and demand.profile == Profile())

    def _refusal(self) -> OmniError | None:
        return None if self.engine.driver else SlotsDownError("The text engine is down.")
