"""Start the text engine, and have it prove itself before it takes users."""

import asyncio
from functools import partial

from omni_ascend.engine import readiness
from omni_ascend.engine.driver import TEST_QUESTION
from omni_ascend.engine.launch import Launch
from omni_ascend.engine.placement import read_placement
from omni_ascend.engine.process import EngineProcess
from omni_ascend.engine.program import Program, Run
from omni_ascend.engine.readiness import Findings
from omni_ascend.engine.text.driver import TextDriver
from omni_ascend.engine.text.launch import TextLaunch
from omni_ascend.engine.warmup import blank_picture
from omni_ascend.protocol.turn import Message, Part, Text, Turn
from omni_ascend.protocol.voices import Profile
from omni_ascend.settings import Settings

# Flash attention on CANN has given nonsense from about 768 positions on.
_LONG_PROMPT_TOKENS = 1000
_TEST_REPLY_TOKENS = 16


class TextProgram(Program):
    def __init__(self, launch: TextLaunch, settings: Settings) -> None:
        super().__init__(launch, settings)
        self._slots = launch.slots

    def _run_of(self, launch: Launch, process: EngineProcess) -> Run:
        driver = TextDriver(process.link, launch.capabilities)
        return Run(process, driver, partial(self._warm_up, driver, process))

    async def _warm_up(self, driver: TextDriver, process: EngineProcess, _: Profile) -> Findings:
        launch, fix = self._launch, readiness.likely_cause(self._launch)
        async with readiness.time_to_load(driver.link, self._settings.start_timeout):
            await driver.link.wait_for_port()
            log = process.output.text()
            found = read_placement(log)
            # This program logs its vision encoder in the words that the other has for its audio.
            placement = {"llm": found["llm"]}
            if launch.capabilities.vision:
                placement["vision"] = found["audio"]
            warnings = readiness.judge_placement(launch, placement, log, needs_proof=True)
            driver.marker = (await driver.link.get("/props")).get("media_marker", "<__media__>")
            await driver.ask_test_question(fix)
            await self._ask_all_slots(driver, fix)
            if launch.capabilities.vision:
                await driver.ask_test_question(fix, _question_after(blank_picture()))
        process.output.end_loading()
        return Findings(placement, tuple(warnings))

    async def _ask_all_slots(self, driver: TextDriver, fix: str) -> None:
        log, days = "", 0
        while driver.capabilities.vocabulary.count(log) <= _LONG_PROMPT_TOKENS:
            days += 1
            log += f"On day {days} the ship sailed {40 + days * 7 % 90} miles across the sea. "
        question = _question_after(Text(log))
        slots = map(driver.for_slot, range(self._slots))
        asked = (slot.ask_test_question(fix, question) for slot in slots)
        for failure in filter(None, await asyncio.gather(*asked, return_exceptions=True)):
            raise failure


def _question_after(part: Part) -> Turn:
    return Turn((Message("user", (part, *TEST_QUESTION.parts)),), max_tokens=_TEST_REPLY_TOKENS)
