"""What the page says about a wait, a limit, a failure and the engine that answered."""

from playwright.sync_api import expect

from tests.gateway.page.browsing import ScriptedTurns


def pretend(tab, served, *engines, **fields):
    """From now on, `/status` has these engines."""
    status = served.status()
    status |= {"engines": [status["engines"][0] | engine for engine in engines], **fields}
    tab.page.route("**/status", lambda route: route.fulfill(json=status))


def test_the_line_under_a_message_has_the_current_reason(tab, served):
    turns = ScriptedTurns(tab)
    turns.begin("Hello")
    for fields, line in (
        ({"state": "busy", "position": 2}, "Waiting for an engine: number 2"),
        ({"state": "reloading", "seconds": 40}, "queue. A load usually takes 40 s"),
        ({"state": "waking"}, "The model was asleep"),
        ({"state": "unheard_of"}, "Waiting for an engine: number 1"),
        ({"type": "session.created"}, "Thinking"),
        ({"state": "restarting"}, "The engine is restarting"),
    ):
        turns.give({"type": "session.queued", "position": 1} | fields)
        expect(tab[".wait"]).to_contain_text(line)
    pretend(tab, served, {"state": "busy"}, waiting=[])
    expect(tab[".wait"]).to_have_text("Thinking")


def test_a_frozen_server_is_named_by_the_reply_until_it_thaws(tab):
    turns = ScriptedTurns(tab)
    turns.begin("Hello")
    turns.say("Half")
    tab.page.route("**/status", lambda _: None)
    expect(tab[".reply .wait"]).to_have_text("The server is not answering")
    expect(tab[".reply .wait"]).to_be_visible()
    turns.say(" more")
    expect(tab[".reply .wait"]).to_be_hidden()


def test_a_spoken_reply_that_is_cut_says_how_to_get_more(tab):
    turns = ScriptedTurns(tab)
    for count in (1, 0):
        turns.begin("Long")
        turns.finish("Cut", finish_reason="length")
        advice = tab[".reply"].last.get_by_text("Turn off Speak replies")
        expect(advice).to_have_count(count)
        tab["#speak"].click()


def test_a_failure_is_said_once(tab, served):
    pretend(tab, served, {}, draining=True)
    turns = ScriptedTurns(tab)
    turns.begin("Hello")
    message = "The server is shutting down. Try again when it is back."
    closed = {"type": "session.closed", "reason": "shutting_down"}
    turns.give(closed | {"diagnostic": {"message": message}})
    expect(tab["#problem-list"]).to_have_text(message.replace(". ", "."))


def test_the_kind_of_engine_is_shown_only_where_there_are_two(tab, served):
    turns = ScriptedTurns(tab)
    turns.begin("One")
    turns.finish("Plain", engine="omni")
    expect(tab[".reply footer > span"]).to_have_count(0)
    pretend(tab, served, {"kind": "omni", "state": "asleep"}, {"kind": "text", "state": "asleep"})
    expect(tab["#engines h3"]).to_contain_text(["Omni engine", "Text engine"])
    expect(tab["#health"]).to_have_text("Asleep")
    turns.begin("Two")
    turns.finish("Small", engine="text", warnings=[{"reason": "fewer_tiles"}])
    remarks = tab[".reply footer > span"]
    expect(remarks).to_contain_text(["in less detail", "Answered by the text engine"])
