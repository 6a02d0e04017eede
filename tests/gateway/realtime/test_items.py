from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.realtime import items as items_module
from omni_ascend.gateway.realtime.items import Content, Item, ItemList, messages_of, system_text
from omni_ascend.protocol.history import starts_of
from omni_ascend.protocol.turn import Message, Picture, Text, Turn, size_of
from omni_ascend.speech.playback import SpokenReply

IDS = count()


def said(kind, text, **fields):
    return Item(str(next(IDS)), kind, [Content("text", (Text(text),))], **fields)


def frame(width=1):
    return Item(str(next(IDS)), "user", [Content("input_image", (Picture(b"jpeg", width, 1),))])


def listed(*items, most_bytes=1000):
    conversation = ItemList(most_bytes)
    for item in items:
        conversation.add(item)
    return conversation


def texts(conversation):
    return ["+".join(part.text for part in each.parts) for each in messages_of(conversation.items)]


def test_a_reply_of_which_nothing_was_heard_leaves_one_longer_question():
    reply = said("assistant", "one two", spoken=SpokenReply("one two", 1000))
    conversation = listed(said("user", "a"), reply, said("user", "b"))
    assert reply.truncate(600) == 600 and texts(conversation) == ["a", "one", "b"]
    assert reply.truncate(5000) == 1000 and texts(conversation) == ["a", "one", "b"]
    reply.truncate(0)
    assert messages_of(conversation.items) == (Message("user", (Text("a"), Text("b"))),)


def test_results_are_read_in_the_order_of_their_calls():
    calls = [said("function_call", "{}", call_id=name, name=name) for name in "xy"]
    results = [said("function_call_output", f"from {name}", call_id=name) for name in "yx"]
    _, calling, answered = texts(listed(said("user", "a"), *calls, *results))
    assert calling.index('"x"') < calling.index('"y"')
    assert answered.index("from x") < answered.index("from y")


def test_pictures_that_a_response_has_read_stay_when_more_arrive():
    conversation = listed(*map(frame, range(6)))
    asked = conversation.ask()
    for width in range(6, 12):
        conversation.add(frame(width))
    conversation.add(said("assistant", "Nice"), conversation.place_after(asked))
    before, _, after = messages_of(conversation.items)
    assert [part.width for part in (*before.parts, *after.parts)] == [2, 3, 4, 5, 8, 9, 10, 11]
    assert (conversation.take_losses(), conversation.take_losses()) == ({"pictures": 4}, {})


def test_a_refused_message_stays_for_a_retry_and_gives_way_to_the_next():
    conversation = listed(said("user", "a"), said("assistant", "b"), said("user", "too much"))
    conversation.note_refusal(conversation.ask())
    assert texts(conversation) == ["a", "b", "too much"]
    conversation.add(said("user", "less"))
    assert texts(conversation) == ["a", "b", "less"]


def test_answered_exchanges_give_way_but_unanswered_items_and_the_system_never_do():
    first = said("user", "aaaa")
    conversation = listed(said("system", "s"), first, said("assistant", "bb"), most_bytes=10)
    conversation.add(said("user", "ccccc"))
    assert texts(conversation) == ["ccccc"] and conversation.find(first.id) is first
    with pytest.raises(RefusedError) as caught:
        conversation.add(said("user", "ddddd"))
    assert caught.value.reason == "conversation_full"
    assert texts(conversation) == ["ccccc"] and system_text("i", conversation.items) == "i\ns"


def lettered(letter, size=10):
    """User, assistant, call or result."""
    kinds = {"u": "user", "a": "assistant", "c": "function_call", "r": "function_call_output"}
    fields = {"c": {"call_id": "id", "name": "look"}, "r": {"call_id": "id"}}
    return said(kinds[letter], letter * size, **fields.get(letter, {}))


def letters(conversation):
    return "".join(item.text[:1] for item in conversation.items)


@pytest.mark.parametrize("story", ["ucra u", "uccrra ua u", "uacuara ucr", "uc ua u"])
def test_a_call_and_its_result_give_way_together(story):
    exchanges = story.split()
    conversation = listed(*map(lettered, "".join(exchanges)))
    assert len(starts_of(Turn(messages_of(conversation.items)))) == len(exchanges)
    conversation.forget_exchanges(1)
    assert letters(conversation) == "".join(exchanges[1:])


def test_a_result_cannot_push_out_its_call():
    conversation = listed(*map(lettered, "uauc"), most_bytes=100)
    with pytest.raises(RefusedError, match="would pass"):
        conversation.add(lettered("r", 81))
    conversation.add(lettered("r", 80))
    assert letters(conversation) == "ucr"


def test_an_item_put_into_the_last_exchange_must_fit_beside_it():
    conversation = listed(*map(lettered, "ucra"), most_bytes=100)
    with pytest.raises(RefusedError, match="would pass"):
        conversation.add(lettered("u", 61), 2)


def test_a_refused_result_gives_way_to_the_next_message():
    conversation = listed(*map(lettered, "ucr"))
    conversation.note_refusal(conversation.ask())
    conversation.add(lettered("u"))
    assert letters(conversation) == "ucu"


kinds = st.sampled_from(["user", "user", "assistant", "system", "frame", "delete", "refuse"])
steps = st.lists(st.tuples(kinds, st.integers(0, 30), st.none() | st.integers(0, 20)), max_size=60)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(steps)
def test_whatever_a_client_does_the_bounds_hold_and_a_refusal_changes_nothing(steps):
    conversation = ItemList(60)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(items_module, "MOST_ITEMS", 8)
        for kind, size, index in steps:
            before = [(item, item.parts) for item in conversation.items]
            if kind == "refuse":
                conversation.note_refusal(conversation.ask())
            elif kind == "delete" and before:
                conversation.delete(before[size % len(before)][0])
            elif kind != "delete":
                item = frame() if kind == "frame" else said(kind, "x" * size)
                try:
                    conversation.add(item, index)
                except RefusedError:
                    assert [(item, item.parts) for item in conversation.items] == before
                else:
                    assert item in conversation.items
                    assert item.content or index is not None
            assert len(conversation.items) <= 8
            assert size_of(part for item in conversation.items for part in item.parts) <= 60


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=8), max_size=6))
def test_each_turn_extends_the_one_before_so_that_its_context_can_be_reused(turns):
    conversation, held = ItemList(10**6), ()
    for frames in turns:
        for is_frame in frames:
            conversation.add(frame() if is_frame else said("user", "q"))
        asked = conversation.ask()
        messages = messages_of(asked)
        assert messages[: len(held)] == held
        conversation.add(frame())
        conversation.add(said("assistant", "a"), conversation.place_after(asked))
        held = (*messages, Message("assistant", (Text("a"),)))


def test_a_full_list_makes_room_for_several_turns_at_once():
    conversation, cuts = ItemList(200), 0
    for _ in range(30):
        conversation.add(said("user", "question"))
        conversation.add(said("assistant", "ok"))
        cuts += len(conversation.take_losses())
    assert cuts == 2 and len(texts(conversation)) >= 30


@pytest.mark.parametrize("story", ["u", "ua", "ucra", "f", "fuua"])
@pytest.mark.parametrize("index", [None, 0])
def test_items_are_looked_at_in_proportion_to_their_number(story, index, monkeypatch):
    looks, is_in_dialogue = count(), Item.is_in_dialogue.fget
    counted = property(lambda item: next(looks) >= 0 and is_in_dialogue(item))
    monkeypatch.setattr(Item, "is_in_dialogue", counted)
    conversation = ItemList(10**6)
    # Where there are answered ones to give way, go on past the limit.
    total = 4000 if "a" in story and index is None else 2000
    for letter in story * (total // len(story)):
        conversation.add(
            frame() if letter == "f" else lettered(letter), None if letter == "f" else index
        )
    assert len(conversation.items) == 2000 and next(looks) < 20 * total


def test_recordings_give_way_before_anything_that_the_model_reads():
    conversation, replies = listed(), [said("assistant", "b"), said("assistant", "d")]
    for question, reply in zip("ac", replies, strict=True):
        conversation.add(said("user", question))
        conversation.add(reply)
        reply.content[0].recording = bytes(600)
        conversation.note_change(reply)
    conversation.add(said("user", "e"))
    assert texts(conversation) == list("abcde") and conversation.size == 605
    assert [reply.recording_size for reply in replies] == [0, 600]
    conversation.delete(replies[1])
    assert conversation.size == 4
