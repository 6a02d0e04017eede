"""The Agents SDK and pydantic-ai at their defaults, with only a base URL and a key."""

import asyncio
import json
from functools import partial

import httpx2
import numpy as np
import pytest
from openai.types.responses import Response

from tests.gateway.openai.calls import strict
from tests.gateway.openai.test_frameworks import PLACE, WEATHER, weather
from tests.gateway.openai.test_tools import Place, call, says
from tests.gateway.responses.test_responses import EVENTS
from tests.support.environment import agent_library
from tests.support.realtime import pcm16, utterance

BOTH_WAYS = pytest.mark.parametrize("streamed", [False, True])
CHECKED = pytest.mark.usefixtures("strictly_checked")


@pytest.fixture(autouse=True)
def pointed_at_us(served, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{served.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", served.key)


@pytest.fixture
def strictly_checked(monkeypatch):
    """Hold every response and event that a library receives to the `openai` package's types."""
    send, bodies = httpx2.AsyncClient.send, []

    async def recorded(client, request, **options):
        answer = await send(client, request, **options)
        if request.url.path == "/v1/responses":
            bodies.append((await answer.aread()).decode())
        return answer

    monkeypatch.setattr(httpx2.AsyncClient, "send", recorded)
    yield
    assert bodies
    for body in bodies:
        if not body.startswith("event: "):
            strict(Response, body)
        for line in body.split("\n"):
            if line.startswith("data: "):
                EVENTS.validate_json(line.removeprefix("data: "), strict=True)


@pytest.fixture(scope="module")
def loop():
    """The Agents SDK keeps one pool of connections, which belongs to the first loop."""
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def agents():
    package = agent_library("agents")
    package.set_tracing_disabled(True)
    return package


def run_agent(agents, loop, streamed, **settings):
    async def run():
        agent = agents.Agent("Helper", instructions="Be brief", **settings)
        if not streamed:
            return await agents.Runner.run(agent, "Weather?")
        result = agents.Runner.run_streamed(agent, "Weather?")
        assert [event async for event in result.stream_events()]
        return result

    return loop.run(run()).final_output


@CHECKED
@BOTH_WAYS
def test_the_agents_sdk_gets_text_runs_a_tool_and_gets_typed_output(served, agents, loop, streamed):
    run = partial(run_agent, agents, loop, streamed)
    assert 'text "Weather?". System prompt "Be brief"' in run()
    served.script(*WEATHER)
    assert run(tools=[agents.function_tool(weather)]) == "It is sunny."
    served.script(says(PLACE))
    assert run(output_type=Place) == Place(city="Oslo")


@CHECKED
@BOTH_WAYS
def test_the_voice_pipeline_hears_a_question_runs_a_tool_and_speaks(served, agents, loop, streamed):
    from agents import voice

    reading = says("It is sunny.", "It is sunny")
    served.script(says("What is the weather?", "audio"), reading, *WEATHER)
    sound, heard = np.frombuffer(pcm16(utterance()), np.int16), []

    class Listener(voice.SingleAgentWorkflowCallbacks):
        def on_run(self, workflow, transcription):
            heard.append(transcription)

    async def run():
        agent = agents.Agent("Helper", tools=[agents.function_tool(weather)])
        pipeline = voice.VoicePipeline(
            workflow=voice.SingleAgentVoiceWorkflow(agent, Listener()),
            config=voice.VoicePipelineConfig(tracing_disabled=True),
        )
        given = voice.StreamedAudioInput() if streamed else voice.AudioInput(sound)
        result = await pipeline.run(given)
        for piece in [*np.array_split(sound, 30), None] if streamed else ():
            await given.add_audio(piece)
        events = [each async for each in result.stream()]
        return result.total_output_text, [each.data for each in events if hasattr(each, "data")]

    text, speech = loop.run(run())
    assert (heard, text) == (["What is the weather?"], "It is sunny.")
    assert len(np.concatenate(speech)) / 24_000 == pytest.approx(0.04 * len(text), abs=0.3)


@CHECKED
@BOTH_WAYS
def test_pydantic_ai_gets_text_runs_a_tool_and_gets_typed_output(served, loop, streamed):
    package = agent_library("pydantic_ai")

    async def ask(**settings):
        agent = package.Agent("openai:any", instructions="Be brief", **settings)
        if not streamed:
            return (await agent.run("Weather?")).output
        async with agent.run_stream("Weather?") as result:
            return await result.get_output()

    async def run():
        assert 'text "Weather?". System prompt "Be brief"' in await ask()
        served.script(*WEATHER)
        assert await ask(tools=[weather]) == "It is sunny."
        served.script(says(call("final_result", city="Oslo")))
        assert await ask(output_type=Place) == Place(city="Oslo")
        served.script(says(json.dumps({"city": "Rome"})))
        assert await ask(output_type=package.NativeOutput(Place)) == Place(city="Rome")

    loop.run(run())


def test_a_realtime_agent_hears_a_question_runs_a_tool_and_speaks(served, agents, loop):
    from agents import realtime

    transcript, calling = says("Weather?", "transcribe"), says(call(city="Oslo"), "audio")
    served.script(transcript, calling, says("It is sunny in Oslo.", "sunny"))
    agent = realtime.RealtimeAgent("Helper", tools=[agents.function_tool(weather)])
    runner = realtime.RealtimeRunner(agent, config={"tracing_disabled": True})
    address = {
        "url": served.url.replace("http", "ws") + "/v1/realtime",
        "headers": {"Authorization": f"Bearer {served.key}"},
    }

    async def run():
        deltas = []
        async with await runner.run(model_config=address) as session:
            await session.send_audio(pcm16(utterance()))
            async for event in session:
                assert event.type != "error", event.error
                if event.type == "audio":
                    deltas.append(event.audio.data)
                elif event.type == "audio_end":
                    break
        return deltas

    deltas = loop.run(run())
    assert len(deltas) > 3  # its example's player waits for three
    assert len(b"".join(deltas)) / 48_000 == pytest.approx(0.8, abs=0.3)
