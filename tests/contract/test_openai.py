"""A few short calls of each OpenAI route, on both kinds of engine."""

import base64
import io

import pytest
import soundfile
from openai.types.audio import TranscriptionVerbose

from tests.gateway.openai.calls import ask, b64, client_of, strict
from tests.support import samples
from tests.support.serving import start_serve


@pytest.fixture(scope="module")
def served(engine_kind, tmp_path_factory):
    arguments = [*engine_kind.serve_arguments, "--context", 4096]
    with start_serve(tmp_path_factory.mktemp("openai"), *arguments) as served:
        yield served


@pytest.fixture
def client(served):
    with client_of(served) as client:
        yield client
    served.wait_for("ready")
    assert served.engines("restarts") == [0], served.engines("last_error")


def test_the_model_says_whether_it_is_simulated(served, client):
    (model,) = client.models.list()
    assert model.id.endswith("simulated") == served.status()["simulated"]


def test_a_stream_a_limit_and_a_stop_all_agree_with_the_whole_reply(client):
    create = client.chat.completions.create
    whole = create(**ask("Hi"))
    text = whole.choices[0].message.content
    assert whole.choices[0].finish_reason == "stop"
    chunks = create(**ask("Hi"), stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text

    limited = create(**ask("Hi"), max_tokens=3)
    assert (limited.choices[0].finish_reason, limited.usage.completion_tokens) == ("length", 3)
    assert text.startswith(limited.choices[0].message.content)

    stop = text[len(text) // 2 :][:6]
    stopped = create(**ask("Hi"), stop=stop)
    assert stopped.choices[0].message.content == text.partition(stop)[0]
    assert stopped.usage.prompt_tokens == whole.usage.prompt_tokens
    assert 0 < stopped.usage.completion_tokens < whole.usage.completion_tokens


def test_media_in_and_speech_out(client):
    clip = {"data": b64(samples.audio_bytes(samples.tone(1))), "format": "wav"}
    picture = {"url": "data:image/png;base64," + b64(samples.image_bytes())}
    parts = [
        {"type": "image_url", "image_url": picture},
        {"type": "input_audio", "input_audio": clip},
    ]
    reply = client.chat.completions.create(
        **ask(parts), modalities=["text", "audio"], audio={"format": "wav", "voice": "alloy"}
    )
    audio = reply.choices[0].message.audio
    sound, rate = soundfile.read(io.BytesIO(base64.b64decode(audio.data)))
    assert audio.transcript and rate == 24_000 and len(sound) > rate / 10


@pytest.mark.filterwarnings("ignore:deprecated")  # the package says so of translations
def test_a_recording_past_the_limit_of_the_engine_is_transcribed_and_translated(client):
    file = ("talk.wav", samples.audio_bytes(samples.with_pauses([20, 12])))
    create = client.audio.transcriptions.with_raw_response.create
    response = create(file=file, model="any", response_format="verbose_json")
    first, second = strict(TranscriptionVerbose, response.text).segments
    assert first.text and second.text and (first.start, second.end) == (0, 32.6)
    short = ("word.wav", samples.audio_bytes(samples.tone(1)))
    assert client.audio.translations.create(file=short, model="any").text


def test_a_text_is_read_aloud(client):
    reply = client.audio.speech.create(model="any", voice="alloy", input="Hello.")
    sound, rate = samples.decode_audio(reply.content)
    assert rate == 24_000 and len(sound) > rate / 10
