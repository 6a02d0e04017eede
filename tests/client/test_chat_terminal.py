"""The conversation on a terminal."""

from pathlib import Path

import pytest

from tests.support import chatting
from tests.support.chatting import last_prompt, on_terminal
from tests.support.environment import free_port, run_cli

module_server, served = chatting.module_server, chatting.served


@pytest.fixture
def terminal(served):
    with on_terminal("chat") as opened:
        opened.prompt()
        yield opened


def test_it_remembers_and_holds_no_engine_between_turns(served, terminal):
    terminal.enter("One")
    assert run_cli("chat", "Someone else").returncode == 0
    assert 'text "Two". 1 earlier turn.' in terminal.enter("Two")
    assert "Someone else" not in last_prompt(served)
    terminal.enter("/reset")
    assert "earlier" not in terminal.enter("Three")
    terminal.type("\x04")
    assert terminal.exit_code() == 0


def test_lines_can_be_edited_recalled_completed_and_pasted(served, terminal):
    assert 'text "你好"' in terminal.enter("你坏\x7f好")
    assert 'text "你好!"' in terminal.enter("\x1b[A!")
    assert "Attached photo.png" in terminal.enter("/im\tpho\t")
    terminal.enter("\x1b[200~first\r/reset\x1b[201~")
    assert "</image>\nfirst\n/reset<|im_end|>" in last_prompt(served)


def test_ctrl_c_stops_the_answer_and_not_the_conversation(served, terminal):
    terminal.type("endless\r")
    terminal.expect("on and")
    terminal.interrupt()
    assert "Stopped." in terminal.prompt()
    assert "1 earlier turn" in terminal.enter("Go on")
    assert "</think>\n\n[simulated] on and" in last_prompt(served)
    assert served.engines("restarts") == [0]


def test_mistakes_do_not_end_it(served, terminal):
    assert "no command /imgae" in terminal.enter("/imgae photo.png")
    assert "/image FILE" in terminal.enter("/image")
    assert "question.wav" in terminal.enter("/image question.wav").partition("Error:")[2]
    assert "not a saved conversation" in terminal.enter("/save photo.png")
    terminal.enter("/image" + " photo.png" * 130)
    assert "The attachments were dropped." in terminal.enter("")
    assert 'I received text "/reset".' in terminal.enter(" /reset")


def test_a_saved_conversation_resumes_with_its_media(served, terminal):
    Path("question.wav").rename("我的 问题.wav")
    terminal.enter("/audio 我的 问题.wav")
    terminal.enter("/image 'photo.png'")
    assert "audio 1.0 s at 440 Hz, image 64x48." in terminal.enter("")
    terminal.enter("/save 对话.json")
    Path("我的 问题.wav").unlink()
    with on_terminal("chat", "--resume", "对话.json") as resumed:
        resumed.expect("> [1 picture] [1.0 s of audio]")
        resumed.prompt()
        assert "1 earlier turn" in resumed.enter("And?")
    assert "[audio]" in last_prompt(served)


def test_a_dead_server_shows_before_anything_is_typed():
    with on_terminal("chat", "--url", f"127.0.0.1:{free_port()}") as terminal:
        terminal.expect("Cannot connect")
        assert terminal.exit_code() == 1
