import json
from contextlib import closing

import pytest

from omni_ascend import Audio, Client, Passage
from omni_ascend.errors import EngineError
from omni_ascend.speech.text_diff import Difference, differences
from tests.support import chatting, samples
from tests.support.serving import start_serve
from tests.support.sound_card import sound_card

# The simulator begins each reply so, and a text must too if it is to be read exactly.
MARK = "[simulated] "
ECHO = {"when": r'内容。 (?:\[simulated\] )?(.*)"', "say": r"\1"}

module_server = chatting.module_server


@pytest.fixture
def served(module_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module_server.script(ECHO)
    return module_server


def speak(served, *arguments, code=0, **options):
    result = served.cli("speak", *arguments, **options)
    assert result.returncode == code, result.stderr
    return result


def seconds_of(text):
    return pytest.approx(0.04 * len(text), abs=0.15)


@pytest.mark.parametrize(
    ("expected", "said", "found"),
    [
        ("Hello, World!", "hello world", []),
        ("你好，世界。ＡＢ", "你好 世界ab", []),
        ("Pay 3.5 now", "Pay 35 now", [("3.5", "35")]),
        ("气温-5度", "气温5度", [("-5", "5")]),
        ("气温-5度", "气温 −5 度", []),
        ("涨了50%，共¥3", "涨了50，共3", [("%", ""), ("¥", "")]),
        ("单价*数量", "单价数量", [("*", "")]),
        ("a+b=1/2", "a b = 1 2", [("+", ""), ("1/2", "1 2")]),
        ("COVID-19, 5 % - 好~", "covid 19 5% 好", []),
        ("今天天气很好", "好的，今天很好", [("", "好的"), ("天气", "")]),
    ],
)
def test_only_audible_differences_count(expected, said, found):
    assert differences(expected, said) == tuple(Difference(*pair) for pair in found)


@pytest.mark.parametrize("name", ["a.wav", "a.FLAC", "a.mp3"])
def test_an_exact_reading_is_saved_without_a_retry(served, tmp_path, name):
    text = MARK + "Hello there."
    result = speak(served, text, "-o", name, "--json")
    report = json.loads(result.stdout)
    assert (report["verbatim"], report["passages"][0]["attempts"]) == (True, 1)
    assert "Warning" not in result.stderr
    sound, rate = samples.decode_audio((tmp_path / name).read_bytes())
    assert len(sound) / rate == seconds_of(text)
    assert samples.dominant_frequency(sound, rate) == pytest.approx(300, abs=3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_a_long_file_is_read_whole_in_passages(served, tmp_path, encoding):
    text = "".join(f"{MARK}这是第{number}句话，我们把它读出来。" for number in range(8))
    (tmp_path / "稿子.txt").write_bytes(text.encode(encoding))
    passages = json.loads(speak(served, "稿子.txt", "-o", "a.wav", "--json").stdout)["passages"]
    assert len(passages) == 2
    assert "".join(passage["said"] for passage in passages) == text
    assert passages[0]["end"] == passages[1]["start"] > 0


@pytest.mark.parametrize("live", [False, True])
def test_a_wrong_reading_is_replaced_by_the_retry(served, live):
    served.script({"say": f"Certainly, {live}. I will gladly read it.", "once": True}, ECHO)
    text = MARK + "Good morning."
    deltas = []
    reading = Client(served.url).speak(text, on_audio=deltas.append if live else None)
    streamed = b"".join(delta.pcm for delta in deltas) if live else reading.pcm
    assert (reading.said, reading.differences, reading.passages[0].attempts) == (text, (), 2)
    assert streamed == reading.pcm
    assert len(streamed) / 96_000 == seconds_of(text)


def test_a_stream_gives_only_the_kept_speech_and_then_its_passage(served):
    served.script({"say": "Certainly. I will gladly read that.", "once": True}, ECHO)
    text = MARK + "Good night."
    *deltas, passage = Client(served.url).stream_speech(text, live=False)
    assert isinstance(passage, Passage) and (passage.said, passage.attempts) == (text, 2)
    assert sum(len(delta.pcm) for delta in deltas) / 96_000 == seconds_of(text)


def test_the_closer_of_two_wrong_readings_is_kept_and_reported(served):
    served.script({"say": "Good evening, all.", "once": True}, {"say": "No, I would rather not."})
    result = speak(served, "-o", "a.wav", input=MARK + "Good morning, all.")
    assert 'after a retry:\n  said "evening" for "morning"' in result.stderr


def test_a_looping_reading_loses_to_any_other(served):
    text = MARK + "Good morning."
    loop = {"say": "Good morning." + "?" * 100, "once": True}
    served.script(loop, {"say": "Good evening."})
    reading = Client(served.url).speak(text)
    assert (reading.said, reading.warnings) == (MARK + "Good evening.", ())


def test_speech_that_stays_incomplete_is_reported(served):
    served.script({"say": " ".join(map(str, range(200)))})
    result = speak(served, "Hi", "-o", "a.wav", "--json")
    (passage,) = json.loads(result.stdout)["passages"]
    assert [notice["reason"] for notice in passage["warnings"]] == ["speech_incomplete"]
    assert (passage["cut"], passage["attempts"]) == (True, 2)
    assert "The passage at 0:00:00: The speech is incomplete" in result.stderr


def test_live_speech_flows_before_the_engine_has_finished(tmp_path):
    with start_serve(tmp_path / "home", env={"OMNI_SIMULATOR_VOCODER_RTF": 0.5}) as served:
        served.script(ECHO)
        text = MARK + " ".join(f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")
        with closing(Client(served.url).stream_speech(text)) as stream:
            assert next(stream).pcm
            assert served.engines("state") == ["busy"]


def test_the_voice_and_the_style_reach_the_model(served):
    voice = Audio(samples.tone(3, 550), 16_000)
    Client(served.url).speak(MARK + "Hi", voice=voice, style="Whisper")
    last = served.journal()[-1]
    assert "Whisper" in last["prompt"]
    assert [part["hertz"] for part in last["context"] if part["kind"] == "audio"] == [550]


def test_a_reading_without_speech_is_an_error(served):
    served.script(ECHO | {"speech": "none"})
    with pytest.raises(EngineError, match=r"speech|speak"):
        Client(served.url).speak(MARK + "Hi")


def test_a_text_without_words_is_a_brief_silence_and_says_so(served, tmp_path):
    assert "no words" in speak(served, "……", "-o", "a.wav").stderr
    sound, rate = samples.decode_audio((tmp_path / "a.wav").read_bytes())
    assert (len(sound) / rate, sound.any()) == (0.2, False)


def test_hidden_words_and_a_guessed_encoding_are_named(served, tmp_path):
    text = (samples.FILES / "html.md").read_text().replace("欢迎", MARK + "欢迎")
    (tmp_path / "a.md").write_text(text, "gb18030")
    result = speak(served, "a.md", "-o", "a.wav", "--json")
    assert json.loads(result.stdout)["passages"][0]["said"] == MARK + "欢迎使用。"
    assert "Warning: a.md is not Unicode, and was read as GB18030." in result.stderr
    assert "(2 in all): '--- title: 周报 ---', '<!-- 草稿 -->'." in result.stderr


def test_it_plays_through_portaudio(served, tmp_path):
    card, text = sound_card(tmp_path), MARK + "Hello there, all."
    speak(served, text, env=card.env)
    assert len(card.played()) / 24_000 == seconds_of(text)
    assert samples.dominant_frequency(card.played(), 24_000) == pytest.approx(300, abs=3)
    stderr = speak(served, text, "--output-device", "nothing", env=card.env, code=1).stderr
    assert "--output-device" in stderr
    assert "(default)" in stderr


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["-f", "empty.txt", "-o", "a.wav"], 1, "empty.txt is empty"),
        (["gone.txt", "-o", "a.wav"], 1, "Cannot read gone.txt"),
        (["-f", "voice.wav", "-o", "a.wav"], 1, "voice.wav is not text"),
        (["", "-o", "a.wav"], 1, "no words"),
        (["Hi", "-o", "a.doc"], 2, ".flac"),
        (["Hi", "-o", "no/a.wav"], 1, "no folder"),
        (["Hi", "--voice", "voice.wav", "-o", "./voice.wav"], 2, "overwrite"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(served, tmp_path, arguments, code, words):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "voice.wav").write_bytes(samples.audio_bytes(samples.tone()))
    assert words in speak(served, *arguments, code=code).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"empty.txt", "voice.wav"}
