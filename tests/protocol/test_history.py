import json
import random
import re
from dataclasses import replace

import pytest

from omni_ascend.errors import RefusedError
from omni_ascend.protocol import wire
from omni_ascend.protocol.history import (
    fit_context,
    fit_message,
    starts_of,
    video_advice,
    without_oldest,
)
from omni_ascend.protocol.plan import Capabilities, plan_turn
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.tools.offers import ToolCall, calling_message, results_message
from omni_ascend.protocol.turn import SILENT_SECOND, Clip, Message, Picture, Text, Turn

SERVER = Capabilities(Vocabulary(), 4096, "A")
PICTURE = Picture(b"jpeg", 100, 100, numbered=False)
RECIPES = pytest.mark.parametrize("recipe", ["A", "B"])


def conversation(*questions, **options):
    answer = Message("assistant", (Text("ok"),))
    messages = [each for parts in questions for each in (Message("user", tuple(parts)), answer)]
    return Turn(tuple(messages[:-1]), **options)


@RECIPES
@pytest.mark.parametrize("seed", range(20))
def test_just_enough_is_left_out_for_the_reply_to_have_room(recipe, seed):
    pick = random.Random(seed)
    parts = [PICTURE, SILENT_SECOND, Text("7" * 40), Text("7" * 600)]
    turn = conversation(*(pick.choices(parts, k=2) for _ in range(20)), max_tokens=None)
    fitted, trimmed = fit_context(turn, replace(SERVER, recipe=recipe))
    assert fitted.messages == turn.messages[2 * trimmed.exchanges :]
    assert plan_turn(fitted, replace(SERVER, recipe=recipe)).reply_limit >= 1000
    roomy = replace(SERVER, context=10**6)
    one_more = plan_turn(without_oldest(turn, trimmed.exchanges - 1), replace(roomy, recipe=recipe))
    assert one_more.prompt_tokens > 4096 - 1032


def with_tools(story):
    """A letter for each message: user, assistant, call, result. A capital is two in one."""
    call, result = ToolCall("id", "look", "{}"), [Text("seen")]
    messages = {
        "u": Message("user", (Text("<tool_response>" + "7" * 1800),)),
        "a": Message("assistant", (Text("<tool_call>"),)),
        "c": calling_message([], [call]),
        "C": calling_message([], [call, call]),
        "r": results_message([result]),
        "R": results_message([result, result]),
    }
    return Turn(tuple(messages[letter] for letter in story if letter != " "))


@pytest.mark.parametrize(
    "story",
    [
        "ucra u",
        "ua ucrcr",
        "uCRa ua u",
        "ucuara u",
        "uCrauara u",
        "uc ua u",
        "uc ucra u",
        "ua ra u",
    ],
)
def test_no_exchange_starts_between_a_call_and_its_result(story):
    lengths = [len(exchange) for exchange in story.split()]
    assert starts_of(with_tools(story)) == [sum(lengths[:at]) for at in range(len(lengths))]


def test_a_result_is_left_out_with_its_call():
    turn = with_tools("ucra ucr")
    for fitted, trimmed in fit_context(turn, SERVER), fit_message(turn, 3000):
        assert (fitted, trimmed.exchanges) == (with_tools("ucr"), 1)


@pytest.mark.parametrize("follow_ups", [1, 3])
def test_a_video_stays_while_a_short_reply_has_room(follow_ups):
    server, questions = replace(SERVER, context=8192), [[Text("Who was in it?")]] * follow_ups
    turn = conversation([PICTURE, SILENT_SECOND] * 94, *questions, max_tokens=None)
    assert fit_context(turn, server)[0] == turn
    turn = conversation([PICTURE, SILENT_SECOND] * 101, *questions, max_tokens=None)
    assert fit_context(turn, server)[1].exchanges == 1


def test_a_picture_stays_beside_a_long_question():
    turn = conversation([PICTURE], [Text("7" * 3200)], max_tokens=2048)
    assert fit_context(turn, SERVER)[0] == turn


@RECIPES
@pytest.mark.parametrize(
    ("name", "length", "make"),
    [
        ("the text", 9000, lambda n: [Text("7" * n)]),
        ("the audio", 600, lambda n: [Clip(SILENT_SECOND.pcm * 20)] * (n // 20)),
        ("the pictures", 90, lambda n: [PICTURE] * n),
    ],
)
def test_a_last_message_too_large_is_told_a_length_that_fits(recipe, name, length, make):
    with pytest.raises(RefusedError, match=rf"{name} \({length} ") as raised:
        fit_context(conversation([Text("Hi")], make(length)), replace(SERVER, recipe=recipe))
    fitting = int(re.search(r"About (\d+)", raised.value.fix)[1])
    assert (
        2000
        < plan_turn(conversation(make(fitting)), replace(SERVER, recipe=recipe)).prompt_tokens
        < 3900
    )


@pytest.mark.parametrize(
    ("parts", "reason"),
    [([Text("x" * 300_000)], "message_too_large"), ([Text(",")] * 10_000, "json_too_complex")],
    ids=["size", "values"],
)
def test_the_sender_keeps_what_the_gateway_will_read(parts, reason):
    limit = 2**20 if reason == "message_too_large" else 2**21
    fitted, trimmed = fit_message(conversation(*[parts] * 5), limit)
    assert (trimmed.exchanges, trimmed.reason) == (2, reason)
    assert len(json.dumps(wire.gateway_input(fitted))) < limit


@pytest.mark.parametrize("recipe", ["A", "B"])
@pytest.mark.parametrize("fps", [0.25, 1, 2])
@pytest.mark.parametrize("context", [2048, 4096, 8192, 16384])
def test_a_video_as_long_as_advised_is_taken(recipe, fps, context):
    seconds = int(re.search(r"About (\d+) s", video_advice(context, fps))[1])
    step = (Picture(b"", 448, 252), Clip(bytes(round(len(SILENT_SECOND.pcm) / fps))))
    turn = Turn((Message("user", (*step * int(seconds * fps), Text("What happens here?"))),))
    assert plan_turn(turn, Capabilities(Vocabulary(), context, recipe)).reply_limit >= 256
