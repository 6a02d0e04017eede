"""The real pool, queue, leases and supervisors, on fake processes and a clock that never waits."""

import asyncio
import selectors
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from omni_ascend.engine.launch import Launch
from omni_ascend.engine.readiness import Findings
from omni_ascend.engine.sleeping import SleepingEngine
from omni_ascend.engine.spare import SpareEngine
from omni_ascend.errors import EngineError, OmniError, UnavailableError
from omni_ascend.pool.pool import Pool
from omni_ascend.pool.queue import Demand
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.duplex import Call
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.plan import Capabilities, require
from omni_ascend.protocol.preparing import prepare_turn
from omni_ascend.protocol.reply import CacheTotals
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import Message, NamedVoice, Text, Turn
from omni_ascend.protocol.voices import Profile, speaking_profile
from omni_ascend.reasons import Reason
from omni_ascend.settings import load_settings
from omni_ascend.support import disk
from omni_ascend.support.clock import loop_time
from omni_ascend.usage.tally import Tally

LOAD = 20
WIND_DOWN = 0.1
SOUND = Capabilities(Vocabulary(), 8192, "A")
MUTE = SOUND.without_speech("The vocoder did not load.")
LAUNCH = Launch(("engine",), Path("model"), SOUND, 1, Path("folder"), Path("log"), {})


class _Skipper(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and for nothing"
        self.now += timeout
        assert self.now < 10_000, "somebody waits for ever"
        return []


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipper = _Skipper()
        super().__init__(self._skipper)

    def time(self):
        return self._skipper.now

    def run_in_executor(self, _, work, *arguments):
        async def at_once():
            return work(*arguments)

        return self.create_task(at_once())


def crashed():
    return EngineError("The engine exited.", reason=Reason.ENGINE_CRASHED)


class FakeProgram:
    def __init__(self, capabilities=SOUND):
        self.capabilities = capabilities
        self.disk_is_full = False
        self.memory_is_taken = False
        self.run = None
        self.loads = []
        # For each step of a run, an exception that it raises once.
        self.surprises = {}

    def reach(self, step):
        if step in self.surprises:
            raise self.surprises.pop(step)

    def lack_of_room(self):
        self.reach("room")
        return disk.disk_full(Path("home")) if self.disk_is_full else None

    def lack_of_memory(self):
        if self.memory_is_taken:
            return UnavailableError("Taken.", reason=Reason.NPU_MEMORY_TAKEN)
        return None

    def has_files_for(self, profile):
        return profile.voice != "removed"

    @asynccontextmanager
    async def start(self, profile):
        self.reach("start")
        self.loads.append(profile)
        self.run = run = FakeRun(self)
        try:
            yield run
        finally:
            run.crash()
            await asyncio.sleep(0.01)


class FakeRun:
    """Also its own driver. The voice `bad` leaves it mute, and `lethal` crashes its load."""

    pid = 1
    caller = leak = context_of = None
    skips_speech_wait = is_working = False

    def __init__(self, program):
        self.program, self.driver = program, self
        self.capabilities = program.capabilities
        self.cache_totals = CacheTotals()
        self._dead = asyncio.get_running_loop().create_future()

    def crash(self):
        if not self._dead.done():
            self._dead.set_result(None)

    async def _live(self, seconds=None, unless=None):
        others = [asyncio.ensure_future(unless)] if unless else []
        try:
            await asyncio.wait(
                [self._dead, *others], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            for other in others:
                other.cancel()
        if self._dead.done():
            raise crashed()

    async def load(self, profile):
        await self._live(LOAD)
        self.program.reach("load")
        self.profile = profile
        if profile.voice == "lethal":
            raise crashed()
        if profile.voice == "bad":
            self.capabilities = MUTE
        return Findings(speech_problem=self.capabilities.speech_problem)

    async def until(self, ended):
        try:
            self.program.reach("until")
        except BaseException:
            ended.close()
            raise
        await self._live(unless=ended)

    async def explain(self, fault):
        return fault

    async def check_health(self):
        self.program.reach("health")

    async def reason_to_recycle(self):
        self.program.reach("growth")
        return self.leak

    def continues(self, caller, prepared):
        self.program.reach("continues")
        return caller == self.context_of

    async def work(self, wanted, seconds, leave):
        assert not self.is_working, "an engine has one session"
        assert self.profile.serves(wanted)
        self.is_working = True
        try:
            await self._live(seconds, leave.wait())
        finally:
            self.is_working = False

    async def answer(self, turn, emit, leave):
        require(self.capabilities, speech=turn.speak, vision=False)
        wanted = speaking_profile("turn_based", turn.voice) if turn.speak else Profile()
        await self.work(wanted, float(turn.system), leave)
        self.context_of = self.caller
        return None if leave.is_set() else Done("Yes.")

    async def wind_down(self):
        self.program.reach("wind_down")
        await self._live(WIND_DOWN)


async def hold_fake_call(driver, call, on_open, next_chunk, emit, leave):
    await driver.work(speaking_profile("full_duplex", call.voice), float(call.system), leave)


@cache
def _prepared():
    return prepare_turn(Turn((Message("user", (Text("Hello"),)),)), [SOUND])


@cache
def _settings(**given):
    return load_settings(given)


@dataclass(eq=False)
class Request:
    """Its times count from the end of the first load. It is also its own lease's observer."""

    at: float
    who: str
    # A call, or a turn.
    is_call: bool = False
    # None for a written reply, and "" for the default voice.
    voice: str | None = None
    seconds: float = 1
    leaves_after: float | None = None
    # It takes an engine before it says what it wants.
    is_session: bool = False
    unfit: frozenset = frozenset()
    background: bool = False
    user: str = ""
    has_history: bool = False
    # What became of it.
    told: list = field(default_factory=list)
    grants: list = field(default_factory=list)
    ended_at: float | None = None
    error: Exception | None = None

    @property
    def wait(self):
        return self.grants[0][0] - self.at

    @property
    def engine(self):
        return self.grants[-1][1]

    cost = Tally()

    @property
    def reasons(self):
        return [wait.why for _, wait in self.told]

    def timed(self, engine, timing, seconds):
        if timing == "queue_wait":
            self.grants.append((now(), engine))

    def answered(self, done):
        pass

    def admit(self):
        pass

    def used(self, tally):
        self.cost += tally

    def on_wait(self, wait):
        self.told.append((now(), wait))

    async def make(self, pool):
        await asyncio.sleep(self.at - now())
        try:
            async with asyncio.timeout(self.leaves_after):
                await self._ask(pool)
        except (OmniError, TimeoutError, ZeroDivisionError) as error:
            self.error = error
        self.ended_at = now()

    async def _ask(self, pool):
        voice = NamedVoice(self.voice, edition=self.voice) if self.voice else None
        turn = replace(
            _prepared().turn,
            system=str(self.seconds),
            guide=f"{self.who} {self.at}",
            speak=self.voice is not None,
            voice=voice,
            messages=_prepared().turn.messages * (1 + self.has_history),
        )
        prepared = replace(_prepared(), turn=turn, unfit=self.unfit)
        if self.is_call:
            wanted = speaking_profile("full_duplex", voice), None
        else:
            wanted = (Profile(), None) if self.is_session else (prepared.profile, prepared)
        demand = Demand(Caller(self.who), *wanted, self, self.background, self.user)
        async with pool.lease(demand, self.on_wait) as lease:
            if self.is_call:
                await lease.converse(Call(str(self.seconds), voice), None, None, None)
            else:
                await lease.answer(prepared, None)


def chat(at, who, seconds=1, **more):
    return Request(at, who, seconds=seconds, **more)


def call(at, who, seconds=1, voice="", **more):
    return Request(at, who, True, voice, seconds, **more)


def now():
    return loop_time() - LOAD


class Day:
    """`engines` has the capabilities of each. A spare engine comes last."""

    def __init__(self, engines=(SOUND,), *, spare=False, **settings):
        settings = _settings(**settings)
        self.programs = [FakeProgram(each) for each in engines]
        self.engines = [
            SleepingEngine(str(at), LAUNCH, settings, each, each.lack_of_memory)
            for at, each in enumerate(self.programs)
        ]
        if spare:
            self.programs.append(program := FakeProgram())
            self.engines.append(SpareEngine("spare", LAUNCH, settings, self._has_memory, program))
        self.pool = Pool(self.engines, settings)
        # When each engine came to each state.
        self.states = {engine.name: [(-LOAD, engine.state)] for engine in self.engines}
        self.troubles = []
        self._events = []
        for engine in self.engines:
            self._follow(engine)

    def _has_memory(self):
        self.programs[-1].reach("memory")
        return True

    def _follow(self, engine):
        tell_pool = engine.on_change

        def on_change():
            self.states[engine.name].append((now(), engine.state))
            try:
                tell_pool()
            except Exception as error:
                self.troubles.append(error)

        engine.on_change = on_change

    def at(self, when, action):
        """Returns a list that will hold the action's result."""
        result = []
        self._events.append((when, lambda: result.append(action())))
        return result

    def crash_at(self, when, engine=0):
        program = self.programs[engine]
        self.at(when, lambda: program.run and program.run.crash())

    def run(self, *requests, until=0):
        loop = _VirtualLoop()
        loop.set_exception_handler(lambda _, context: self.troubles.append(context))
        try:
            loop.run_until_complete(self._run(requests, until))
        finally:
            loop.close()
        assert not self.troubles
        return requests

    async def _run(self, requests, until):
        async with asyncio.TaskGroup() as group:
            supervising = group.create_task(self.pool.run())
            for when, action in self._events:
                asyncio.get_running_loop().call_at(when + LOAD, action)
            await asyncio.gather(*(request.make(self.pool) for request in requests))
            await asyncio.sleep(max(1, until - now()))
            self.at_the_end = self.pool.describe()
            supervising.cancel()
        await asyncio.sleep(1)

    def loads(self, engine=0):
        """After the first of an engine that is not spare."""
        return self.programs[engine].loads[not self.engines[engine].is_spare :]
