"""What clients send, and look for, beyond OpenAI's own specification."""

import pytest

from tests.gateway.openai.calls import ask, b64, refused
from tests.support.samples import FILES, audio_bytes, image_bytes, tone, video_bytes

MEDIA = {
    "image/png": (image_bytes, "image 64x48"),
    "audio/wav": (lambda: audio_bytes(tone()), "audio 1.0 s at 440 Hz"),
    "video/mp4": (video_bytes, r"image \d+x\d+, audio"),
}


@pytest.mark.parametrize("as_string", [False, True])
@pytest.mark.parametrize(
    ("kind", "content_type"),
    [
        ("audio_url", "audio/wav"),
        ("video_url", "video/mp4"),
        *(("image_url", content_type) for content_type in MEDIA),
    ],
)
def test_a_data_url_reaches_the_model(served, client, kind, content_type, as_string):
    make, heard = MEDIA[content_type]
    served.script({"when": heard, "say": "Arrived."})
    url = f"data:{content_type};base64,{b64(make())}"
    reply = client.chat.completions.create(
        **ask([{"type": kind, kind: url if as_string else {"url": url}}])
    )
    assert reply.choices[0].message.content.endswith("Arrived.")


@pytest.mark.parametrize("kind", ["audio_url", "video_url"])
def test_a_sound_track_that_is_left_out_is_a_warning_also_from_the_cache(client, kind):
    url = f"data:video/x-matroska;base64,{b64((FILES / 'two-tracks.mkv').read_bytes())}"
    for _ in range(2):
        (warning,) = client.chat.completions.create(**ask([{"type": kind, kind: url}])).warnings
        assert warning["reason"] == "sound_track_left_out"
        assert "2 sound tracks of messages[0].content[0]." in warning["message"]


@pytest.mark.parametrize("kind", ["image_url", "audio_url", "video_url"])
def test_no_url_is_fetched(served, client, kind):
    part = {"type": kind, kind: f"{served.url}/health"}
    assert refused(client.chat.completions.create, **ask([part])).code == "remote_url"


def test_a_limit_of_minus_one_is_no_limit(client):
    reply = client.chat.completions.create(**ask("Hi"), max_tokens=-1)
    assert reply.choices[0].finish_reason == "stop"


@pytest.mark.parametrize("stream", [False, True])
def test_an_overflow_has_our_code_and_the_words_that_frameworks_look_for(client, stream):
    error = refused(client.chat.completions.create, **ask("word " * 5000), stream=stream)
    assert error.code == "context_exceeded"
    assert "context_length_exceeded" in str(error)
    assert "This model's maximum context length is 8192 tokens" in error.body["message"]


def test_the_model_card_gives_the_context_length(client):
    (card,) = client.models.list()
    assert card.max_model_len == card.context_length == 8192


@pytest.mark.parametrize("prefix", ["", "/v1/v1"])
def test_a_base_url_that_misses_v1_gets_a_hint(served, prefix):
    response = served.post(f"{prefix}/chat/completions", ask("Hi"))
    assert response.status_code == 404
    assert "/v1/chat/completions" in response.json()["error"]["fix"]
    assert not served.get("/nothing").json()["error"]["fix"]
